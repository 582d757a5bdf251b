"""A chunk's accuracy, as Bonito defines it: the share of matches in a Smith-Waterman alignment with its label."""

import numpy as np

from wavesmith.tasks.basecaller.kernels import compiled

_MATCH = 5
_MISMATCH = -4
_GAP_OPEN = 8
_GAP_EXTEND = 4
UNALIGNED = -1


@compiled
def align(call: np.ndarray, label: np.ndarray) -> tuple[int, int, int, np.ndarray]:
    """The score, the matches, the columns, and for each base of the call: 1 if it is wrong or a base after it is
    missing, 0 if not, or UNALIGNED."""
    shape = (len(call) + 1, len(label) + 1)
    best = np.zeros(shape, np.int32)
    inserted = np.zeros(shape, np.int32)
    deleted = np.zeros(shape, np.int32)
    top = 0
    row = 0
    column = 0
    for i in range(1, shape[0]):
        for j in range(1, shape[1]):
            inserted[i, j] = max(best[i - 1, j] - _GAP_OPEN, inserted[i - 1, j] - _GAP_EXTEND)
            deleted[i, j] = max(best[i, j - 1] - _GAP_OPEN, deleted[i, j - 1] - _GAP_EXTEND)
            paired = best[i - 1, j - 1] + (_MATCH if call[i - 1] == label[j - 1] else _MISMATCH)
            best[i, j] = max(0, paired, inserted[i, j], deleted[i, j])
            if best[i, j] > top:
                top = best[i, j]
                row = i
                column = j

    wrong = np.full(len(call), UNALIGNED, np.int8)
    matches = 0
    columns = 0
    gap = 0
    after_deletion = False
    while gap or best[row, column] > 0:
        same = call[row - 1] == label[column - 1]
        columns = columns + 1
        if not gap and best[row, column] == best[row - 1, column - 1] + (_MATCH if same else _MISMATCH):
            wrong[row - 1] = after_deletion or not same
            matches = matches + same
            after_deletion = False
            row = row - 1
            column = column - 1
        elif gap == 1 or (not gap and best[row, column] == inserted[row, column]):
            gap = 0 if inserted[row, column] == best[row - 1, column] - _GAP_OPEN else 1
            wrong[row - 1] = 1
            row = row - 1
            after_deletion = False
        else:
            gap = 0 if deleted[row, column] == best[row, column - 1] - _GAP_OPEN else 2
            column = column - 1
            after_deletion = True
    return top, matches, columns, wrong


def accuracy(call: np.ndarray, label: np.ndarray) -> tuple[float, np.ndarray]:
    """0 if the alignment is shorter than half the label. Also returns which bases are wrong."""
    _, matches, columns, wrong = align(call.astype(np.uint8), label.astype(np.uint8))
    return (matches / columns if 2 * columns >= max(len(label), 1) else 0.0), wrong
