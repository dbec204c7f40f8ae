"""No public name, argument or option is lost, and none is added by accident."""

import dataclasses
import inspect
from functools import reduce

import typer

import pbayes
from pbayes.cli.app import app
from pbayes.model.explanations import Contribution
from pbayes.model.patches import Draws, Patches
from pbayes.tools.validation.joint import JointComparison
from tests.oracles import FIXTURES

MODULES = [
    "",
    ".checks",
    ".conditions",
    ".patches",
    ".sampler",
    ".voting",
    ".exact",
    ".exact.voting",
]


def public_objects():
    for module in (reduce(getattr, name.split(".")[1:], pbayes) for name in MODULES):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def nested_results():
    """These are reached through the fields of public results."""
    for result in (Contribution, Draws, JointComparison, Patches):
        yield f"{result.__name__}: {', '.join(f.name for f in dataclasses.fields(result))}"


def arguments(name, function):
    """Those that must be passed by name get a star."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    parameters = [p for p in parameters if p.name[0] != "_"]
    return f"{name}({', '.join('*' * (p.kind == p.KEYWORD_ONLY) + p.name for p in parameters)})"


def python_lines():
    for name, thing in public_objects():
        if inspect.isfunction(thing):
            yield arguments(name, thing)
            result = inspect.signature(thing).return_annotation
            if dataclasses.is_dataclass(result):
                shown = [f.name for f in dataclasses.fields(result) if f.name[0] != "_"]
                yield f"{name} -> {', '.join(shown)}"
        elif inspect.isclass(thing):
            has_own = dataclasses.is_dataclass(thing) or hasattr(thing, "get_params")
            yield arguments(name, thing) if has_own else name
            for attribute, _ in inspect.getmembers(thing, lambda x: isinstance(x, property)):
                if attribute[0] != "_":
                    yield f"{name}.{attribute}"
            for method, function in inspect.getmembers(thing, inspect.isfunction):
                if method[0] != "_" and function.__module__.startswith("pbayes"):
                    yield arguments(f"{name}.{method}", function)


def command_lines(name, command):
    flags = [flag for p in command.params for flag in (*p.opts, *p.secondary_opts) if "-" in flag]
    yield " ".join([name, *sorted(flags)])
    for part, subcommand in getattr(command, "commands", {}).items():
        yield from command_lines(f"{name} {part}", subcommand)


def found():
    commands = command_lines("pbayes", typer.main.get_command(app))
    return sorted([*python_lines(), *nested_results(), *commands])


def test_what_is_public_is_what_is_listed():
    # A line may grow, at its end for arguments without a *. Nothing may ever leave it.
    assert found() == (FIXTURES / "public.txt").read_text().splitlines()


def test_every_public_name_has_a_docstring_and_is_in_the_manual():
    manual = (FIXTURES.parents[1] / "docs/api.md").read_text()
    for name, thing in public_objects():
        assert thing.__doc__, name
        assert f"`{name.rpartition('.')[2]}`" in manual or f"`{name}`" in manual, name
