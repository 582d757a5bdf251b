"""From a chunk's CRF edge probabilities, (frames, 5, states), to a path: at each frame, edge * states + state."""

import numpy as np

from wavesmith.tasks.basecaller.crf.cpu import posteriors, spread
from wavesmith.tasks.basecaller.kernels import compiled, f32

FLOOR = f32(1e-8)
_BEAM_WIDTH = 32
_BEAM_CUT = 1e-4
DORADO_POWER = 0.4


def decode(scores: np.ndarray, method: str, as_dorado: bool = False) -> np.ndarray:
    """(frames, 2): the base that each frame emits, from 1, or 0; and the confidence in the path there."""
    scores = np.ascontiguousarray(scores.reshape(len(scores), 5, -1), f32)
    edges = np.empty_like(scores)
    posteriors(scores, edges)
    if method == "greedy":
        path = edges.reshape(len(edges), -1).argmax(1)
    else:
        path = (beam if method == "beam" else viterbi)(edges)
    return (describe_as_dorado if as_dorado else describe)(edges, path)


@compiled
def viterbi(edges: np.ndarray) -> np.ndarray:
    """The path with the largest product of edge probabilities."""
    frames, _, states = edges.shape
    best = np.ones((frames + 1, states), f32)
    sources = np.empty(4 * states, f32)
    for frame in range(frames):
        before = best[frame]
        after = best[frame + 1]
        stay = edges[frame, 0]
        total = f32(0)
        spread(before, sources)
        for state in range(states):
            after[state] = before[state] * (stay[state] + FLOOR)
        for edge in range(4):
            move = edges[frame, edge + 1]
            left = sources[edge * states : (edge + 1) * states]
            for state in range(states):
                arrival = left[state] * (move[state] + FLOOR)
                after[state] = arrival if arrival > after[state] else after[state]
        for state in range(states):
            total += after[state]
        for state in range(states):
            after[state] = after[state] / total + f32(1e-28)
    path = np.empty(frames, np.int64)
    state = int(best[frames].argmax())
    for frame in range(frames - 1, -1, -1):
        chosen = 0
        origin = state
        value = best[frame, state] * (edges[frame, 0, state] + FLOOR)
        for edge in range(4):
            source = (edge * states + state) // 4
            other = best[frame, source] * (edges[frame, edge + 1, state] + FLOOR)
            if other > value:
                chosen = edge + 1
                origin = source
                value = other
        path[frame] = chosen * states + state
        state = origin
    return path


@compiled
def beam(edges: np.ndarray) -> np.ndarray:
    """A path of the likeliest sequence. Paths that spell one sequence share a place in the beam, and add up.

    A hypothesis's probability covers everything that may follow it, since the edges' are posteriors.
    """
    frames, _, states = edges.shape
    room = 5 * max(states, _BEAM_WIDTH)
    parents = np.empty((frames, _BEAM_WIDTH), np.int64)
    taken = np.empty((frames, _BEAM_WIDTH), np.int64)
    at = np.arange(states)
    names = np.arange(1, states + 1)
    shares = np.zeros(states)
    for edge in range(5 * states):
        shares[edge if edge < states else (edge - states) // 4] += edges[0, edge // states, edge % states]
    new_names = np.empty(room, np.int64)
    new_shares = np.empty(room)
    strongest = np.empty(room)
    new_parents = np.empty(room, np.int64)
    new_edges = np.empty(room, np.int64)
    choices = np.empty(5, np.int64)
    for frame in range(frames):
        row = edges[frame].ravel()
        count = 0
        cut = _BEAM_CUT * shares.max()
        for parent in range(len(at)):
            choices[0] = at[parent]
            leaving = row[at[parent]] + 5 * FLOOR
            for base in range(4):
                choices[base + 1] = states + 4 * at[parent] + base
                leaving += row[choices[base + 1]]
            for choice in range(5):
                share = shares[parent] * (row[choices[choice]] + FLOOR) / leaving
                if share < cut:
                    continue
                name = names[parent] * 1_000_000_007 + choice if choice else names[parent]
                place = 0
                while place < count and new_names[place] != name:
                    place += 1
                if place == count:
                    new_names[place] = name
                    new_shares[place] = 0.0
                    strongest[place] = -1.0
                    count = count + 1
                new_shares[place] += share
                if share > strongest[place]:
                    strongest[place] = share
                    new_parents[place] = parent
                    new_edges[place] = choices[choice]
        kept = np.argsort(-new_shares[:count])[:_BEAM_WIDTH]
        parents[frame, : len(kept)] = new_parents[kept]
        taken[frame, : len(kept)] = new_edges[kept]
        at = new_edges[kept] % states
        names = new_names[kept]
        shares = new_shares[kept] / new_shares[kept[0]]
    path = np.empty(frames, np.int64)
    place = 0
    for frame in range(frames - 1, -1, -1):
        path[frame] = taken[frame, place]
        place = parents[frame, place]
    return path


@compiled
def describe(edges: np.ndarray, path: np.ndarray) -> np.ndarray:
    """Confidence is the probability of the path's state or its neighbours, since a move's timing does not matter."""
    frames, _, states = edges.shape
    out = np.zeros((frames, 2), f32)
    visited = np.empty(frames + 3, np.int64)
    visited[:2] = path[0] % states
    count = 2
    places = np.empty(frames, np.int64)
    for frame in range(frames):
        if path[frame] >= states:
            visited[count] = path[frame] % states
            out[frame, 0] = path[frame] % 4 + 1
            count = count + 1
        places[frame] = count - 1
    visited[count] = visited[count - 1]
    for frame in range(frames):
        before = visited[places[frame] - 1]
        state = visited[places[frame]]
        after = visited[places[frame] + 1]
        for edge in range(5):
            row = edges[frame, edge]
            out[frame, 1] += (
                row[state] + row[before] * (before != state) + row[after] * (after != state and after != before)
            )
    return out


@compiled
def describe_as_dorado(edges: np.ndarray, path: np.ndarray) -> np.ndarray:
    """Confidence is a power of the probability of the path's state, and of every state one move before or after it."""
    frames, _, states = edges.shape
    out = np.zeros((frames, 2), f32)
    for frame in range(frames):
        state = path[frame] % states
        total = edges[frame, :, state].sum()
        for base in range(4):
            after = (4 * state + base) % states
            before = (base * states + state) // 4
            if after != state:
                total += edges[frame, :, after].sum()
            if before != state and before // 4 != state % (states // 4):  # or it was counted as one after
                total += edges[frame, :, before].sum()
        out[frame, 0] = path[frame] % 4 + 1 if path[frame] >= states else 0
        out[frame, 1] = min(total, f32(1)) ** DORADO_POWER
    return out
