"""Options that several commands share, and the means to declare a group of them once."""

import functools
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from pbayes.errors import InputError, listed

Command = Callable[..., None]

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from 'pbayes fit'.")]
Offset = Annotated[
    str | None,
    typer.Option("--offset", metavar="COLUMN", help="What is added to the mean or its logarithm."),
]
Exposure = Annotated[
    str | None,
    typer.Option("--exposure", metavar="COLUMN", help="What multiplies the mean, such as a time."),
]
Page = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE.html", help="Also write a page with pictures."),
]
ReasonCount = Annotated[
    int,
    typer.Option(
        "--reasons",
        metavar="N",
        min=0,
        help="Name the N columns that count most towards each decision.",
    ),
]
Threshold = Annotated[
    list[str] | None,
    typer.Option(
        "--threshold", metavar="CLASS=P", help="Predict this class where its probability exceeds P."
    ),
]
Proba = Annotated[
    list[str] | None,
    typer.Option(
        "--proba",
        metavar="CLASS=COLUMN",
        help="Where the other model's probability of a class is; repeatable. With two classes, one "
        "is enough. Default: the columns named p_CLASS, as 'pbayes predict' writes them.",
    ),
]
Seed = Annotated[
    int,
    typer.Option("--seed", metavar="N", min=0, max=2**32 - 1, help="Seeds every random choice."),
]


def optional(kind: Any, flags: str, metavar: str | None, help: str) -> Any:
    """The annotation of an option whose default is None. Spaces separate its flags."""
    return Annotated[kind | None, typer.Option(*flags.split(), metavar=metavar, help=help)]


def given(**values: Any) -> dict[str, Any]:
    """Keep the options of a group that the user has set."""
    return {name: value for name, value in values.items() if value is not None}


def read_threshold(options: list[str] | None) -> dict[str, float] | None:
    """Return what ``--threshold`` says, as `PatchModel.predict` takes it."""
    if not options:
        return None
    label, _, least = options[0].rpartition("=")  # a class may hold an equals sign
    with suppress(ValueError):
        if label and len(options) == 1:
            return {label: float(least)}
    raise InputError(
        f"--threshold takes one class and a probability, as in yes=0.2, not {listed(options)}."
    )


def option_group(
    parameter: str, build: Callable[..., Any], options: Mapping[str, Any]
) -> Callable[[Command], Command]:
    """A decorator that puts ``options`` in place of a parameter, which gets ``build(**values)``."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            values = {name: arguments.pop(name) for name in options}
            values |= {name: tuple(v) or None for name, v in values.items() if isinstance(v, list)}
            command(**arguments, **{parameter: build(**values)})

        signature = inspect.signature(command, eval_str=True)
        parameters = [p for p in signature.parameters.values() if p.name != parameter] + [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
            for name, option in options.items()
        ]
        run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in parameters}
        return run

    return decorate


def check_outputs(*outputs: Path | None, inputs: tuple[str | Path | None, ...]) -> None:
    """Before any work, refuse an output that cannot be written or would replace an input."""
    taken = [Path(name).resolve() for name in inputs if name is not None and Path(name).is_file()]
    for path in filter(None, outputs):
        if path == Path("-"):
            raise InputError("This output cannot go to standard output. Name a file to write.")
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file to write.")
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Create it.")
        if path.resolve() in taken:
            raise InputError(f"{path} is already used by this command. Write to another file.")
        taken.append(path.resolve())
