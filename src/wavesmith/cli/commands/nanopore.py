"""basecall."""

import argparse
from typing import Any

from wavesmith.cli.grammar import READS, Commands, add_command, add_decoder, given, load_for, show
from wavesmith.text import aligned


def add_commands(commands: Commands) -> None:
    summary = "Write the bases of nanopore reads, and a summary."
    parser = add_command(commands, "basecall", basecall, summary, model=True, json=True)
    parser.add_argument("reads", metavar="READS", nargs="+", help=READS)
    parser.add_argument("--out", metavar="FILE", required=True, help="ends in .fastq, .bam or .sam")
    parser.add_argument("--reference", metavar="FASTA", help="align the calls to this")
    add_decoder(parser)
    parser.add_argument("--read-ids", metavar="FILE", help="call only the reads listed here")
    parser.add_argument("--min-quality", type=float, metavar="Q", help="leave out reads of a lower mean quality")
    parser.add_argument("--no-trim", dest="trim", action="store_false", help="keep each read's stall and adaptor")
    parser.add_argument("--rna", action=argparse.BooleanOptionalAction, help="reverse the calls; default: if RNA")


def basecall(model: str, reads: list[str], device: str, as_json: bool, **options: Any) -> None:
    show(load_for("basecall", "basecaller", model, device).basecall(*reads, **given(options)), _calls_text, as_json)


def _calls_text(result: dict[str, Any]) -> str:
    causes = {"low_quality": "of low quality", "empty": "with no bases", "damaged": "damaged reads or files"}
    return aligned(
        {
            "Written": f"{result['written']:,} reads, {result['bases']:,} bases",
            "Left out": ", ".join(f"{result[key]:,} {cause}" for key, cause in causes.items() if result[key]) or "none",
            "Speed": f"{result['samples'] / result['seconds']:,.0f} samples a second",
        }
    )
