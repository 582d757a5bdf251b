"""Synthetic chunks and reads for `demo`."""

from pathlib import Path

from wavesmith.tasks.basecaller.simulation.from_table import generate_levels, write_chunks, write_reads
from wavesmith.tasks.basecaller.simulation.level_table import read_level_table
from wavesmith.tasks.spec import DemoData


def reads(folder: Path, levels: Path | None) -> DemoData:
    table = read_level_table(levels).levels if levels else generate_levels()
    training = folder / "synthetic-chunks"
    test = folder / "synthetic-reads.slow5"
    reference = folder / "synthetic-genome.fasta"
    write_chunks(training, table, range(300))
    write_reads(test, reference, table, count=20)
    return DemoData(training, test, {"reference": reference}, "Bonito-style training folder")
