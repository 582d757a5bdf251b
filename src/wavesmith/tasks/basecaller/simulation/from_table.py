"""Synthetic reads, from a table of each k-mer's current."""

import math
from pathlib import Path

import numpy as np

from wavesmith.files import write_bytes
from wavesmith.tasks.basecaller.chunks.folder import ChunkWriter
from wavesmith.tasks.basecaller.reads.scaling import USUAL_SAMPLE_RATE, SignalSettings, shift_and_scale
from wavesmith.tasks.basecaller.sequences.bases import as_bases, as_letters

_MEAN_DWELL = 9
"""In samples: 4 kHz at 450 bases a second."""
_NOISE_PA = 1.5
_RAW_UNITS_A_PA = 8


def generate_levels() -> np.ndarray:
    """pA for each 5-mer, oldest base most significant. As in a real pore, the middle bases count most."""
    digits = np.arange(4**5)[:, None] // 4 ** np.arange(5)[::-1] % 4
    effects = np.array([0.3, -0.4, -1.2, 1.3])[digits] @ [0.5, 3.5, 11.0, 2.5, 0.5]
    return 90 + effects + np.random.default_rng(0).normal(0, 0.5, len(digits))


def simulate(bases: np.ndarray, levels: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The current in pA, and the base at the middle of the pore for each sample."""
    size = round(math.log(len(levels), 4))
    kmers = np.lib.stride_tricks.sliding_window_view(bases.astype(int) - 1, size) @ 4 ** np.arange(size)[::-1]
    places = np.repeat(np.arange(len(kmers)), 3 + random.gamma(2, (_MEAN_DWELL - 2.5) / 2, len(kmers)).astype(int))
    current = levels[kmers[places]] + random.normal(0, _NOISE_PA, len(places))
    return (current * random.uniform(0.9, 1.1) + random.uniform(-5, 5)).astype(np.float32), places + size // 2


def write_chunks(folder: Path, levels: np.ndarray, reads: range, chunks_a_read: int = 8, samples: int = 1000) -> None:
    with ChunkWriter(folder) as writer:
        for number in reads:
            random = np.random.default_rng([number, 0])
            bases = random.integers(1, 5, chunks_a_read * samples // 3)
            current, places = simulate(bases, levels, random)
            shift, scale = shift_and_scale(current, SignalSettings())
            for start in range(0, chunks_a_read * samples, samples):
                label = bases[places[start] : places[start + samples - 1] + 1]
                writer.add((current[start : start + samples] - shift) / scale, label, f"synthetic-{number}", start)


def write_reads(
    path: Path, reference: Path, levels: np.ndarray, count: int, bases: int = 1500, stall: int = 500
) -> None:
    """A SLOW5 file of reads from both strands of a random genome, each after a stall, and that genome as FASTA."""
    random = np.random.default_rng(1)
    genome = as_letters(random.integers(1, 5, 20 * bases))
    write_bytes(reference, f">synthetic\n{genome}\n".encode())
    lines = [
        "#slow5_version\t0.2.0\n#num_read_groups\t1\n@run_id\tsynthetic",
        "#char*\tuint32_t\tdouble\tdouble\tdouble\tdouble\tuint64_t\tint16_t*",
        "#read_id\tread_group\tdigitisation\toffset\trange\tsampling_rate\tlen_raw_signal\traw_signal",
    ]
    for number in range(count):
        start = random.integers(19 * bases)
        strand = as_bases(genome[start : start + bases])
        current, _ = simulate(5 - strand[::-1] if number % 2 else strand, levels, random)
        raw = (
            (np.append(random.normal(current.mean(), _NOISE_PA, stall), current) * _RAW_UNITS_A_PA).round().astype(int)
        )
        fields = [f"synthetic-read-{number}", 0, 8192, 0, 8192 // _RAW_UNITS_A_PA, USUAL_SAMPLE_RATE, len(raw)]
        lines.append("\t".join(map(str, [*fields, ",".join(map(str, raw))])))
    write_bytes(path, "\n".join([*lines, ""]).encode())
