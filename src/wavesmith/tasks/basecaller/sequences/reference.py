"""A reference genome, and a call's alignments to it by minimap2."""

from functools import cached_property
from pathlib import Path
from typing import Any

from wavesmith.errors import WavesmithError, require_extra

INSERTION = 1
DELETION = 2


class Reference:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise WavesmithError(f"{path}: no such file.")
        require_extra("nanopore", "mappy")
        import mappy

        self.path = path.absolute()
        self._aligner = mappy.Aligner(str(path), preset="map-ont")
        if not self._aligner or not self._aligner.n_seq:
            raise WavesmithError(f"{path}: is not a FASTA file: each sequence needs a line that starts with >.")
        names = self._aligner.seq_names
        if len(set(names)) < len(names):
            raise WavesmithError(f"{path}: two sequences have one name.")

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        """Another host builds its own index."""
        return Reference, (self.path,)

    @cached_property
    def lengths(self) -> dict[str, int]:
        return {name: len(self.sequence(name)) for name in self._aligner.seq_names}

    def sequence(self, name: str, start: int = 0, end: int = 2**31 - 1) -> str:
        return self._aligner.seq(name, start, end) or ""

    def best_hit(self, sequence: str) -> Any:
        """minimap2's first alignment, or None."""
        return next(self._aligner.map(sequence, MD=True), None) if sequence else None

    def hits(self, sequence: str) -> list[Any]:
        """The best alignment first. Others that are `is_primary` are supplementary: they place other parts of it."""
        return list(self._aligner.map(sequence, MD=True))


def alignment_counts(hit: Any) -> dict[str, int]:
    paired, insertions, deletions = (sum(n for n, operation in hit.cigar if operation == kind) for kind in range(3))
    return {"matches": hit.mlen, "substitutions": paired - hit.mlen, "insertions": insertions, "deletions": deletions}


def identity(hit: Any) -> float:
    """Matches over alignment columns. An unaligned read has 0."""
    return hit.mlen / sum(alignment_counts(hit).values()) if hit else 0.0
