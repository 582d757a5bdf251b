"""From CTC probabilities, (frames, 5) with the blank first, to (frames, 2): each frame's base or 0, and confidence."""

import numpy as np

from wavesmith.tasks.basecaller.kernels import compiled

_BEAM_WIDTH = 5
_LEAST_PROBABILITY = 1e-3


def decode(log_probabilities: np.ndarray, method: str) -> np.ndarray:
    """The best single path, which is what Viterbi finds, is the greedy one."""
    probabilities = np.exp(log_probabilities.astype(np.float64))
    if method == "beam":
        bases = beam(probabilities, _BEAM_WIDTH, _LEAST_PROBABILITY)
    else:
        bases = probabilities.argmax(1)
        bases[1:] *= bases[1:] != bases[:-1]
    return np.stack([bases, _confidence(probabilities, bases)], 1).astype(np.float32)


def _confidence(probabilities: np.ndarray, bases: np.ndarray) -> np.ndarray:
    """For all of a base's frames: its probability at the best of them."""
    starts = np.flatnonzero(bases)
    if not len(starts):
        return np.zeros(len(bases))
    owners = (np.cumsum(bases > 0) - 1).clip(min=0)
    return np.maximum.reduceat(probabilities[np.arange(len(bases)), bases[starts][owners]], starts)[owners]


@compiled
def beam(probabilities: np.ndarray, width: int, least: float) -> np.ndarray:
    """Prefix search. Each prefix's probability is split by whether its paths end in a blank or in its last base."""
    frames = len(probabilities)
    room = 5 * width
    parents = np.zeros((frames, width), np.int32)
    emitted = np.zeros((frames, width), np.int8)
    names = np.ones(1, np.int64)
    lasts = np.zeros(1, np.int64)
    ends = np.array([[1.0, 0.0]])
    new_names = np.empty(room, np.int64)
    new_lasts = np.empty(room, np.int64)
    new_ends = np.empty((room, 2))
    new_parents = np.empty(room, np.int32)
    new_emitted = np.empty(room, np.int8)
    strongest = np.empty(room)
    for frame in range(frames):
        row = probabilities[frame]
        count = 0
        for parent in range(len(names)):
            last = lasts[parent]
            in_blank = ends[parent, 0]
            in_base = ends[parent, 1]
            for base in range(5):
                if base and row[base] < least:
                    continue
                if base:
                    name = names[parent] * 1_000_000_007 + base
                    to_blank = 0.0
                    to_base = row[base] * (in_blank + in_base * (base != last))
                else:
                    name = names[parent]
                    to_blank = row[0] * (in_blank + in_base)
                    to_base = row[last] * in_base
                place = 0
                while place < count and new_names[place] != name:
                    place += 1
                if place == count:
                    new_names[place] = name
                    new_lasts[place] = base if base else last
                    strongest[place] = -1.0
                    new_ends[place] = 0.0
                    count = count + 1
                new_ends[place, 0] += to_blank
                new_ends[place, 1] += to_base
                if to_blank + to_base > strongest[place]:
                    strongest[place] = to_blank + to_base
                    new_parents[place] = parent
                    new_emitted[place] = base
        totals = new_ends[:count, 0] + new_ends[:count, 1]
        kept = np.argsort(-totals)[:width]
        parents[frame, : len(kept)] = new_parents[kept]
        emitted[frame, : len(kept)] = new_emitted[kept]
        names = new_names[kept]
        lasts = new_lasts[kept]
        ends = new_ends[kept] / totals[kept[0]]
    bases = np.zeros(frames, np.int64)
    place = 0
    for frame in range(frames - 1, -1, -1):
        bases[frame] = emitted[frame, place]
        place = parents[frame, place]
    return bases
