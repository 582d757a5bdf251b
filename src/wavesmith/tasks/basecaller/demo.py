"""The demo's synthetic data."""

from pathlib import Path
from typing import Any

from wavesmith.nanopore.simulate import generate_levels, read_levels, write_chunks, write_reads

OWN_DATA = "Bonito-style training folder"


def write(folder: Path, levels: Path | None = None) -> tuple[Path, Path, dict[str, Any]]:
    table = read_levels(levels) if levels else generate_levels()
    training, reads, reference = (folder / f"synthetic-{name}" for name in ("chunks", "reads.slow5", "genome.fasta"))
    write_chunks(training, table, range(300))
    write_reads(reads, reference, table, count=20)
    return training, reads, {"reference": reference}
