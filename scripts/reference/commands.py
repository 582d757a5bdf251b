"""docs/commands.md, from the parser. argparse's own layout changes with Python's version, so it is not used."""

import argparse

from reference.markdown import opening, table
from wavesmith.cli.jobs import JOBS
from wavesmith.cli.main import build_parser

_INTRODUCTION = """\
Every command and flag. `wavesmith COMMAND --help` prints the same. Results go to standard output, and progress and
warnings to standard error. The exit code is 0 on success, 2 for a mistake in the input or the settings, and 130 or 143
after Ctrl-C or SIGTERM. [Data](data.md) says what DATA and INPUT may be, and what `--out` may replace."""
_COLUMNS = ("Argument", "Meaning")


def page() -> str:
    parser = build_parser()
    commands = next(action for action in parser._actions if isinstance(action, argparse._SubParsersAction)).choices
    index = [(job, ", ".join(f"[`{name}`](#{name})" for name in names)) for job, names in JOBS.items()]
    parts = [
        opening("Command reference", _INTRODUCTION),
        table(("To", "Commands"), index),
        "These come before the command:\n",
        table(_COLUMNS, map(_row, _arguments(parser))),
    ]
    for name, command in commands.items():
        parts.append(f"## {name}\n\n{command.description}\n\n```text\n{_usage(name, command)}\n```\n")
        parts += _tables(command)
    return "\n".join(parts)


def _arguments(group: argparse._ActionsContainer) -> list[argparse.Action]:
    actions = group._group_actions if isinstance(group, argparse._ArgumentGroup) else group._actions
    unlisted = argparse._HelpAction | argparse._SubParsersAction
    return [action for action in actions if not isinstance(action, unlisted) and action.help != argparse.SUPPRESS]


def _tables(command: argparse.ArgumentParser) -> list[str]:
    positional, optional, *titled = command._action_groups
    general = sorted(_arguments(positional) + _arguments(optional), key=lambda action: not _is_needed(action))
    parts = [table(_COLUMNS, map(_row, general))]
    for group in titled:
        parts.append(table((f"For {group.title}", "Meaning"), map(_row, _arguments(group))))
    return parts


def _is_needed(action: argparse.Action) -> bool:
    return action.required or not action.option_strings


def _usage(name: str, command: argparse.ArgumentParser) -> str:
    arguments = sorted(_arguments(command), key=lambda action: bool(action.option_strings))
    needed = [_spelling(action) for action in arguments if _is_needed(action)]
    rest = ["[options]"] if len(needed) < len(arguments) else []
    return " ".join(["wavesmith", name, *needed, *rest])


def _spelling(action: argparse.Action) -> str:
    names = " ".join(action.metavar) if isinstance(action.metavar, tuple) else action.metavar
    value = names or "|".join(map(str, action.choices or ())) or action.dest.upper()
    forms = {0: "", "?": f"[{value}]", "+": f"{value}...", "*": f"[{value}...]"}
    return f"{', '.join(action.option_strings)} {forms.get(action.nargs, value)}".strip()


def _row(action: argparse.Action) -> tuple[str, str]:
    return f"`{_spelling(action)}`", (action.help or "") % vars(action)
