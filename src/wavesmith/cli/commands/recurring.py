"""voices."""

from pathlib import Path
from typing import Any

from wavesmith.apps.recurring.options import Changes, VoicesOptions
from wavesmith.cli.grammar import Commands, add_command, add_options, given, show
from wavesmith.text import text_table

_MOST_SHOWN = 20


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "voices", voices, "Give each person one label across an indexed archive.", json=True)
    parser.add_argument("index", metavar="INDEX", help="a folder that `index` made with a speaker model")
    parser.add_argument("--out", metavar="FILE.csv|.rttm", help="gets every turn; or a folder, with --format")
    add_options(parser, VoicesOptions)
    changes = parser.add_argument_group("changes, which the index keeps; WHO is a label or a name")
    changes.add_argument("--name", metavar=("WHO", "NAME"), nargs=2, action="append", help="give someone a name")
    changes.add_argument("--merge", metavar=("WHO", "INTO"), nargs=2, action="append", help="these two are one person")
    meaning = "in these recordings it is someone else; with none, divide WHO in two by voice"
    changes.add_argument("--split", metavar=("WHO", "RECORDING"), nargs="+", action="append", help=meaning)
    changes.add_argument("--remove", metavar="WHO", nargs="+", action="extend", help="erase their vectors and turns")


def voices(
    index: str, out: str | None, as_json: bool, name: Any, merge: Any, split: Any, remove: Any, **flags: Any
) -> None:
    from wavesmith.workflows import recurring

    changes = Changes.of([(who, places) for who, *places in split or ()], merge, name, remove)
    options: Any = given(flags)
    found = recurring.voices(Path(index), Path(out) if out else None, changes, options, keep_turns=False)
    show({"people": [person._asdict() for person in found.people], "warnings": found.warnings}, _people_text, as_json)


def _people_text(result: dict[str, Any]) -> str:
    people = result["people"]
    if not people:
        return "Nobody speaks in this index."
    rows = [("label", "name", "time", "recordings", "hear them in")]
    for person in people[:_MOST_SHOWN]:
        name = "" if person["speaker"] == person["label"] else person["speaker"]
        clip = f"{person['path']}, {_clock(person['start'])} to {_clock(person['end'])}"
        rows.append((person["label"], name, _clock(person["seconds"]), f"{person['recordings']:,}", clip))
    more = len(people) - _MOST_SHOWN
    return text_table(rows) + (f"\nAnd {more:,} more. --people FILE.csv lists them all." if more > 0 else "")


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}"
