"""Whitening by the archive's own covariance, which plays down whatever is common in it.

The stored vectors stay raw, so it can be fitted again as the archive grows. A search needs only each one's length
after whitening, which is kept.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np
import safetensors.numpy

from wavesmith.apps.index.editor import Editor
from wavesmith.apps.index.snapshot import Shard, Snapshot, read_index
from wavesmith.apps.search.spectrum import PARTS

_WHITENING = "whitening"
_FITTED_TO = "whitening/fitted_to"
_LENGTHS = "whitening/lengths/"
_SHRINKAGE = 0.15
"""Of the mean variance, added in every direction, so that the faintest ones do not count as much as any other."""
_DOUBT = 3
"""This many times the vectors' size over their count is added too, since a small archive shows little."""
_EXPONENT = 0.45
"""0.5 would whiten fully, and drown a sound that is frequent in the archive."""
_MOST_ROWS = 50_000
_REFIT_CHANGE = 0.1
_BLOCK_ROWS = 1 << 13


@dataclass(frozen=True)
class Whitening:
    mean: np.ndarray
    matrix: np.ndarray

    @classmethod
    def of(cls, index: Snapshot) -> "Whitening":
        """An index whose first command has not finished has none yet."""
        stored = index.note(_WHITENING)
        return cls(**safetensors.numpy.load(stored)) if stored else cls.fit(_sample(index))

    @classmethod
    def fit(cls, rows: np.ndarray) -> "Whitening":
        mean = rows.sum(0, np.float64) / max(len(rows), 1)
        covariance = np.zeros((len(mean), len(mean)))
        for first in range(0, len(rows), _BLOCK_ROWS):
            centred = rows[first : first + _BLOCK_ROWS] - mean
            covariance += centred.T @ centred / len(rows)
        # Each part has one scale. With one for each number, bands that hold only noise would be blown up.
        parts = np.split(covariance.diagonal() + 1, np.cumsum(PARTS))
        deviation = np.sqrt(np.concatenate([np.full(len(part), part.mean()) for part in parts if len(part)]))
        variances, directions = np.linalg.eigh(covariance / np.outer(deviation, deviation))
        floor = _SHRINKAGE + _DOUBT * len(mean) / max(len(rows), 1)
        matrix = directions / (variances.clip(0) + floor) ** _EXPONENT / deviation[:, None]
        return cls(mean.astype(np.float32), np.ascontiguousarray(matrix, np.float32))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.mean) @ self.matrix

    def lengths(self, shard: Shard, known: bytes | None) -> np.ndarray:
        """Of each row once it is whitened, or NaN for silence. The first rows' may be `known` already."""
        parts = [np.frombuffer(known or b"", "<f2")]
        for rows in blocks_of(shard, len(parts[0])):
            lengths = np.linalg.norm(self(rows), axis=1).clip(1e-3, 6e4)
            parts.append(np.where(rows.any(1), lengths, np.nan).astype("<f2"))
        return np.concatenate(parts)


def known_lengths(index: Snapshot, shard: int) -> bytes | None:
    return index.note(f"{_LENGTHS}{shard}")


def blocks_of(shard: Shard, first: int = 0) -> Iterator[np.ndarray]:
    return (shard.read(row, min(_BLOCK_ROWS, shard.rows - row)) for row in range(first, shard.rows, _BLOCK_ROWS))


def keep_fitted(editor: Editor) -> None:
    """A new whitening means a pass over all vectors, so a large index gets one only when it has changed by a tenth."""
    with read_index(editor.folder.path) as index:
        if not index.shards:
            return
        rows, newest = index.table.execute("SELECT sum(rows), max(number) FROM recordings").fetchone()
        before = json.loads(index.note(_FITTED_TO) or "[0, 0]")
        is_stale = [rows, newest] != before and (
            rows <= _MOST_ROWS or abs(rows - before[0]) > _REFIT_CHANGE * before[0]
        )
        notes = {}
        if is_stale:
            whitening = Whitening.fit(_sample(index))
            notes = {
                _WHITENING: safetensors.numpy.save(asdict(whitening)),
                _FITTED_TO: json.dumps([rows, newest]).encode(),
            }
        else:
            whitening = Whitening.of(index)
        for number, shard in index.shards.items():
            known = None if is_stale else known_lengths(index, number)
            if (lengths := whitening.lengths(shard, known).tobytes()) != known:
                notes[f"{_LENGTHS}{number}"] = lengths
    with editor.transaction():
        for name, content in notes.items():
            editor.write_note(name, content)
        editor.table.execute(
            "DELETE FROM notes WHERE name GLOB ?1 || '*' AND name NOT IN (SELECT ?1 || number FROM shards)", [_LENGTHS]
        )


def _sample(index: Snapshot) -> np.ndarray:
    """Rows from all through the archive, without silence. They do not depend on the order in which it was indexed."""
    query = "SELECT shard, first, rows FROM recordings ORDER BY digest, part"
    shards, firsts, counts = np.fromiter(index.table.execute(query), (np.int64, 3)).T
    ends = np.cumsum(counts)
    places = np.linspace(0, ends[-1] - 1, min(ends[-1], _MOST_ROWS)).round().astype(np.int64)
    owners = np.searchsorted(ends, places, "right")
    rows = places - (ends - counts - firsts)[owners]
    sample = np.zeros((len(places), next(iter(index.shards.values())).size), np.int8)
    for number, shard in index.shards.items():
        is_own = shards[owners] == number
        sample[is_own] = shard.read(0, shard.rows)[rows[is_own]]
    return sample[sample.any(1)]
