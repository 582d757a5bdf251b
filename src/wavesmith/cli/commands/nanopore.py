"""basecall."""

import argparse
import os
import sys
from contextlib import redirect_stdout
from typing import Any

from wavesmith.cli.grammar import READS, Commands, add_command, add_decoder, given, load_for, show
from wavesmith.text import aligned

_EXIT_OF_BROKEN_PIPE = 141


def add_commands(commands: Commands) -> None:
    summary = "Write the bases of nanopore reads, and a summary. The same command resumes."
    parser = add_command(commands, "basecall", basecall, summary, model=True, json=True)
    parser.add_argument("reads", metavar="READS", nargs="+", help=READS)
    parser.add_argument(
        "--out", metavar="FILE", required=True, help="ends in .fastq, .fastq.gz, .bam or .sam; - is standard output"
    )
    parser.add_argument(
        "--format", choices=("fastq", "sam", "bam"), help="of standard output; default: fastq, or sam if aligned"
    )
    parser.add_argument("--by-barcode", action="store_true", help="a file for each of MinKNOW's barcode folders")
    parser.add_argument("--reference", metavar="FASTA", help="align the calls to this")
    add_decoder(parser)
    parser.add_argument("--read-ids", metavar="FILE", help="call only the reads listed here")
    parser.add_argument("--min-quality", type=float, metavar="Q", help="leave out reads of a lower mean quality")
    parser.add_argument("--no-trim", dest="trim", action="store_false", help="keep stalls, adapters and blocked ends")
    parser.add_argument("--rna", action=argparse.BooleanOptionalAction, help="reverse the calls; default: if RNA")
    parser.add_argument("--restart", action="store_true", help="discard the calls of an interrupted command")


def basecall(model: str, reads: list[str], device: str, as_json: bool, **options: Any) -> None:
    try:
        counts = load_for("basecall", "basecaller", model, device).basecall(*reads, **given(options))
    except BrokenPipeError:  # as after `| head`. Python flushes again as it exits, which must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_EXIT_OF_BROKEN_PIPE)
    with redirect_stdout(sys.stderr if options["out"] == "-" else sys.stdout):
        show(counts, _calls_text, as_json)


def _calls_text(result: dict[str, Any]) -> str:
    causes = {"low_quality": "of low quality", "empty": "with no bases", "damaged": "damaged reads or files"}
    rows = {
        "Written": f"{result['written']:,} reads, {result['bases']:,} bases",
        "Barcodes": ", ".join(f"{barcode} ({count:,})" for barcode, count in result["barcodes"].items()),
        "Left out": ", ".join(f"{result[key]:,} {cause}" for key, cause in causes.items() if result[key]) or "none",
        "Wrong model": result["wrong_chemistry"] and f"for {result['wrong_chemistry']:,} of {result['reads']:,} reads",
        "Speed": result["samples"] and f"{result['samples'] / result['seconds']:,.0f} samples a second",
    }
    return aligned({title: text for title, text in rows.items() if text})
