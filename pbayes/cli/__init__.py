"""The command line: arguments and printing.

Commands import their machinery when they run, so that ``--help`` is quick and starts no JAX.
"""
