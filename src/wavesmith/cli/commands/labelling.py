"""label."""

from typing import Any

from wavesmith.cli.grammar import READS, Commands, add_command, given, load_for, show
from wavesmith.text import aligned


def add_commands(commands: Commands) -> None:
    summary = "Make a basecaller's training folder from reads of a known genome."
    parser = add_command(commands, "label", label, summary, model=True, json=True)
    parser.add_argument("reads", metavar="READS", nargs="+", help=READS)
    parser.add_argument("--reference", metavar="FASTA", required=True, help="the source of the labels")
    parser.add_argument("--out", metavar="DATA", required=True, help="a new folder")
    parser.add_argument("--chunk", type=int, metavar="SAMPLES", help="default: 3600")
    parser.add_argument(
        "--min-identity", type=float, metavar="SHARE", help="of a chunk's call to its label; default: 0.75"
    )


def label(model: str, reads: list[str], device: str, as_json: bool, **options: Any) -> None:
    show(load_for("label", "basecaller", model, device).label(*reads, **given(options)), _chunks_text, as_json)


def _chunks_text(result: dict[str, Any]) -> str:
    rows = {
        "Reads": f"{result['reads_used']:,} of {result['reads']:,} gave chunks",
        "Chunks": f"{result['training_chunks']:,} for training, {result['validation_chunks']:,} for validation",
    }
    return aligned(rows | {f"Dropped: {name.replace('_', ' ')}": f"{n:,}" for name, n in result["dropped"].items()})
