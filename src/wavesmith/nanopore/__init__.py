"""Nanopore reads: their files, their scaling, and the loops that decode and align them. Nothing here imports torch."""

from wavesmith.errors import require_extra

require_extra("nanopore", "numba", "pod5", "pyslow5", "h5py", "mappy", "pysam")
