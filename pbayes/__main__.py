"""Run the command line as ``python -m pbayes``."""

from pbayes.cli.app import main

if __name__ == "__main__":
    main()
