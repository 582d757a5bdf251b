"""search."""

import json
from typing import Any

from wavesmith import api
from wavesmith.apps.search.options import SearchOptions
from wavesmith.cli.grammar import Commands, add_command, add_options, given
from wavesmith.inference.options import RateOptions


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "search", search, "Rank an indexed archive by its likeness to examples.", json=True)
    parser.add_argument("index", metavar="INDEX", help="a folder that `index` made")
    meaning = "a clip, a folder of clips, a manifest that may have times, or a reviewed table"
    parser.add_argument("examples", metavar="EXAMPLE", nargs="+", help=meaning)
    parser.add_argument("--out", metavar="FILE.csv", required=True, help="gets path, start, end and score, best first")
    parser.add_argument(
        "--not", dest="not_", metavar="EXAMPLE", nargs="+", action="extend", default=[], help="what is not wanted"
    )
    add_options(parser, SearchOptions)
    add_options(parser, RateOptions)


def search(index: str, examples: list[str], as_json: bool, **flags: Any) -> None:
    hits = api.search(index, *examples, **given(flags))
    if as_json:
        problems = [{"id": problem.id, "kind": problem.kind, "cause": problem.cause} for problem in hits.problems]
        print(json.dumps({"hits": [hit._asdict() for hit in hits], "warnings": hits.warnings, "problems": problems}))
