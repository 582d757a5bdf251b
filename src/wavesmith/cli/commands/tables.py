"""summarise and convert."""

import json
from typing import Any

from wavesmith import api
from wavesmith.apps.exchange.options import ConvertOptions
from wavesmith.apps.summary.options import SummariseOptions
from wavesmith.cli.grammar import Commands, add_command, add_options, given
from wavesmith.text import text_table

_MOST_SHOWN = 40


def add_commands(commands: Commands) -> None:
    summary = "Count a table's events by place and time, beside the hours that were recorded."
    for spelling, meaning in (("summarise", summary), ("summarize", "The same as summarise.")):
        parser = add_command(commands, spelling, summarise, meaning, json=True)
        parser.add_argument("table", metavar="TABLE", help="hits, events, classes, anomalies, values or turns")
        parser.add_argument("--out", metavar="FILE.csv|.html", help="the counts, or a page of plots; default: print")
        add_options(parser, SummariseOptions)

    summary = "Turn a table into ELAN, Praat, Audacity or Raven files, or those into a table."
    parser = add_command(commands, "convert", convert, summary, json=True)
    parser.add_argument("source", metavar="SOURCE", help="a table or RTTM file; or a label file, or a folder of them")
    meaning = ".csv or .rttm; .eaf, .TextGrid, .txt, .selections.txt, .srt or .vtt for one recording; or a folder"
    parser.add_argument("--out", metavar="FILE", required=True, help=meaning)
    add_options(parser, ConvertOptions)


def summarise(table: str, as_json: bool, **flags: Any) -> None:
    counts = api.summarise(table, **given(flags))
    if as_json:
        print(json.dumps({"rows": counts, "precision": counts.precision, "warnings": counts.warnings}))
        return
    print(text_table(counts.statements))
    if counts and not flags["out"]:
        print("\n" + text_table([list(counts[0]), *(list(map(_cell, row.values())) for row in counts[:_MOST_SHOWN])]))
        if len(counts) > _MOST_SHOWN:
            print(f"And {len(counts) - _MOST_SHOWN:,} more rows. --out FILE.csv writes them all.")


def convert(source: str, as_json: bool, **flags: Any) -> None:
    converted = api.convert(source, **given(flags))
    if as_json:
        print(json.dumps(converted))


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else value
