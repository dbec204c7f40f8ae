"""Hold a command's JSON against fixtures/json-keys.txt, which lists the keys at each path."""

from pathlib import Path

_LINES = (Path(__file__).parent / "fixtures/json-keys.txt").read_text().splitlines()
KEYS = {path: keys.split() for path, keys in (line.split(": ") for line in _LINES)}

#: These paths may be null or empty, unless the command was given the option.
NEEDS_OPTION = {
    "fit.fidelity": "--compact",
    "sweep.comparison": "--compare",
    "validate.joint": "--joint",
}
#: These are null or empty for some inputs. Every other listed path must always hold an object.
DEPENDS_ON_INPUT = {
    "audit.findings",
    "explain.rows",
    "explain.rows.contributions",
    "validate.checks",
    "vote.accuracy",
}


def check_json_keys(output, args):
    """Fail if the command is not listed, or if its output lacks a listed path or key."""
    commands = [name for name in (" ".join(args[:2]), args[0]) if name in KEYS]
    if commands == ["vote"] and "unreliable" in output:
        commands = ["vote crowd"]
    if commands == ["evaluate"] and output["likelihood"] != "classes":
        commands = ["evaluate amounts"]
    assert commands, f"json-keys.txt does not list the command {args[0]!r}"
    _check(output, commands[0], args)


def _check(value, path, args):
    if value is None or value == []:
        not_asked_for = path in NEEDS_OPTION and NEEDS_OPTION[path] not in args
        assert not_asked_for or path in DEPENDS_ON_INPUT, f"{path} is empty"
        return
    nested = [name.rpartition(".")[2] for name in KEYS if name.rpartition(".")[0] == path]
    for item in value if isinstance(value, list) else [value]:
        assert isinstance(item, dict), f"{path} holds no object"
        lost = {*KEYS[path], *nested} - item.keys()
        assert not lost, f"{path} lost {sorted(lost)}"
        for key in nested:
            _check(item[key], f"{path}.{key}", args)
