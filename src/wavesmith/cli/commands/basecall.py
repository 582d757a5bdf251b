"""basecall."""

import sys
from contextlib import redirect_stdout
from typing import Any

from wavesmith import api
from wavesmith.cli.grammar import MODEL, READS, Commands, add_command, add_options, given, show
from wavesmith.operations.declared import BASECALL
from wavesmith.text import aligned

_LEFT_OUT = {
    "low_quality": "of low quality",
    "empty": "with no bases",
    "repeated": "copies",
    "damaged": "damaged reads or files",
}


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, BASECALL.name, basecall, BASECALL.summary, json=True)
    parser.add_argument("model", metavar="MODEL", help=MODEL)
    parser.add_argument("reads", metavar="READS", nargs="+", help=READS)
    parser.add_argument("--out", metavar=BASECALL.out.metavar, required=True, help=BASECALL.out.meaning)
    add_options(parser, BASECALL.options)


def basecall(model: str, reads: list[str], as_json: bool, **options: Any) -> None:
    counts = api.basecall(model, *reads, **given(options))
    causes = _LEFT_OUT if options["any_chemistry"] else _LEFT_OUT | {"wrong_chemistry": "of another chemistry"}
    with redirect_stdout(sys.stderr if options["out"] == "-" else sys.stdout):
        show(counts, lambda result: _calls_text(result, causes), as_json)


def _calls_text(result: dict[str, Any], causes: dict[str, str]) -> str:
    rows = {
        "Written": f"{result['written']:,} reads, {result['bases']:,} bases",
        "Barcodes": ", ".join(f"{barcode} ({count:,})" for barcode, count in result["barcodes"].items()),
        "Left out": ", ".join(f"{result[key]:,} {cause}" for key, cause in causes.items() if result[key]) or "none",
        "Wrong model": result["wrong_chemistry"] and f"for {result['wrong_chemistry']:,} of {result['reads']:,} reads",
        "Speed": result["samples"] and f"{result['samples'] / result['seconds']:,.0f} samples a second",
    }
    return aligned({title: text for title, text in rows.items() if text})
