"""label."""

import argparse
from typing import Any

from wavesmith import api
from wavesmith.cli.grammar import READS, Commands, add_command, add_device, given, show
from wavesmith.text import aligned

_SOURCES = {"reference": "the reference's bases", "calls": "the calls themselves, errors and all"}


def add_commands(commands: Commands) -> None:
    summary = "Make a basecaller's training folder, from reads and their calls."
    parser = add_command(commands, "label", label, summary, json=True)
    parser.add_argument(
        "model", metavar="CALLS.bam|MODEL", help="calls from dorado --emit-moves or basecall, or a model to make them"
    )
    add_device(parser)
    parser.add_argument("reads", metavar="READS", nargs="+", help=READS)
    parser.add_argument(
        "--reference", metavar="FASTA", help="the source of the labels; default, for CALLS.bam: its own alignments"
    )
    parser.add_argument("--out", metavar="DATA", required=True, help="a new folder")
    parser.add_argument("--chunk", type=int, metavar="SAMPLES", help="default: 3600")
    parser.add_argument(
        "--min-identity", type=float, metavar="SHARE", help="of a chunk's call to its label; default: 0.75"
    )
    parser.add_argument(
        "--aligned-only",
        action=argparse.BooleanOptionalAction,
        help="for CALLS.bam: never label a read with its own call; default: if there is any alignment or reference",
    )
    parser.add_argument(
        "--scale-for", metavar="MODEL", help="for CALLS.bam: scale the current as this model does, to fine-tune it"
    )


def label(model: str, reads: list[str], as_json: bool, **options: Any) -> None:
    show(api.label(model, *reads, **given(options)), _chunks_text, as_json)


def _chunks_text(result: dict[str, Any]) -> str:
    sources = [f"{count:,} chunks from {_SOURCES[name]}" for name, count in result["labelled_from"].items() if count]
    rows = {
        "Reads": f"{result['reads_used']:,} of {result['reads']:,} gave chunks",
        "Chunks": f"{result['training_chunks']:,} for training, {result['validation_chunks']:,} for validation",
        "Labels": "; ".join(sources),
    }
    return aligned(rows | {f"Dropped: {name.replace('_', ' ')}": f"{n:,}" for name, n in result["dropped"].items()})
