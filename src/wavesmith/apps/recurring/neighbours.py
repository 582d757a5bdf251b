"""The closest pairs among many vectors, in a time that grows about as their number does.

Up to a few thousand are compared with all. More are divided into small cells of similar vectors, several times over and
each time differently, and compared within each cell. Close pairs share a cell at least once, nearly always.
"""

from collections.abc import Iterator

import numpy as np

_MOST_COMPARED_WITH_ALL = 3000
_COSINES_AT_ONCE = 10_000_000
_CELL = 512
_MOST_BRANCHES = 32
_MOST_SHARE_OF_A_BRANCH = 0.95
_DIVISIONS = 12
_NEAREST_OF_ALL = 12


def close_pairs(units: np.ndarray, is_asked: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(pairs, 2) rows of unit vectors: each of those asked for, with a few of its nearest."""
    count = len(units)
    asked = np.flatnonzero(is_asked)
    found = [np.empty((0, 2), int)]
    if len(asked) <= _MOST_COMPARED_WITH_ALL:
        for part in np.array_split(asked, len(asked) * count // _COSINES_AT_ONCE + 1):
            cosines = units[part] @ units.T
            for _ in range(min(_NEAREST_OF_ALL, count - 1)):
                found.append(np.stack([part, _take_nearest(cosines, part)], 1))
    else:
        for _ in range(_DIVISIONS):
            for cell, own in _cells(np.arange(count), units, random):
                found.append(np.stack([cell, cell[_take_nearest(own @ own.T, np.arange(len(cell)))]], 1))
    pairs = np.sort(np.concatenate(found))
    pairs = pairs[is_asked[pairs].any(1)]
    return np.stack(np.divmod(np.unique(pairs[:, 0] * count + pairs[:, 1]), max(count, 1)), 1)


def _cells(rows: np.ndarray, units: np.ndarray, random: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each cell's rows and vectors. A vector goes with the nearest of a few drawn at random, until cells are small."""
    if len(rows) <= _CELL:
        if len(rows) > 1:
            yield rows, units
        return
    branches = min(_MOST_BRANCHES, 2 * len(rows) // _CELL + 1)
    chosen = (units @ units[random.choice(len(rows), branches, replace=False)].T).argmax(1)
    if np.bincount(chosen).max() > _MOST_SHARE_OF_A_BRANCH * len(rows):  # They are mostly copies of one vector.
        chosen = random.permutation(len(rows)) % branches
    for branch in range(branches):
        inside = np.flatnonzero(chosen == branch)
        yield from _cells(rows[inside], units[inside], random)


def _take_nearest(cosines: np.ndarray, selves: np.ndarray) -> np.ndarray:
    """Each row's best column but its own, which is then struck out."""
    rows = np.arange(len(cosines))
    cosines[rows, selves] = -np.inf
    nearest = cosines.argmax(1)
    cosines[rows, nearest] = -np.inf
    return nearest
