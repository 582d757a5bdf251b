"""The CTC-CRF's sums on a CPU, one chunk at a time. lattice.py defines the states and edges.

Scores are (frames, 5, states). All paths are summed as probabilities, rescaled at each frame, so that an edge costs
one exponential. A label's paths can be too unlikely for that, and are summed as logarithms.
"""

import numpy as np

from wavesmith.tasks.basecaller.kernels import compiled, exp, f32, inlined, log1p

SCORE_LIMIT = f32(25)
"""Scores are held within this, which keeps every product inside float32."""
_TINY = f32(1e-20)
_IMPOSSIBLE = f32(-1e30)
_NEGLIGIBLE = f32(1e-9)


@inlined
def limited(score: np.float32) -> np.float32:
    return -SCORE_LIMIT if score < -SCORE_LIMIT else SCORE_LIMIT if score > SCORE_LIMIT else score


@inlined
def spread(by_state: np.ndarray, by_move: np.ndarray) -> None:
    """Give each of the 4 * states moves the value of the state that it leaves."""
    for state in range(len(by_state)):
        by_move[4 * state] = by_move[4 * state + 1] = by_state[state]
        by_move[4 * state + 2] = by_move[4 * state + 3] = by_state[state]


@compiled
def posteriors(scores: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Write each edge's probability to `out`. Returns each frame's share of log Z."""
    frames, _, states = scores.shape
    flat = scores.reshape(frames, -1)
    edges = out.reshape(frames, -1)
    forward = np.full(states, f32(1 / states))
    sources = np.empty(4 * states, f32)
    inverses = np.empty((frames, states), f32)
    shares = np.empty(frames, np.float64)
    for frame in range(frames):
        row = flat[frame]
        mass = edges[frame]
        total = f32(0)
        stay = mass[:states]
        move = mass[states:]
        inverse = inverses[frame]
        for edge in range(5 * states):
            mass[edge] = exp(limited(row[edge]))
        spread(forward, sources)
        for edge in range(4 * states):
            move[edge] *= sources[edge]
        for state in range(states):
            stay[state] *= forward[state]
        arrivals = out[frame]
        for state in range(states):
            arrived = (
                arrivals[0, state] + arrivals[1, state] + arrivals[2, state] + arrivals[3, state] + arrivals[4, state]
            )
            forward[state] = arrived
            inverse[state] = f32(1) / arrived
            total += arrived
        for state in range(states):
            forward[state] = forward[state] / total + _TINY
        shares[frame] = np.log(total)
    shares[0] += np.log(states)

    # Going back, each state hands its probability to the edges that led to it, in proportion.
    for frame in range(frames - 1, -1, -1):
        inverse = inverses[frame]
        stay = edges[frame, :states]
        move = edges[frame, states:]
        for state in range(states):
            forward[state] = forward[state] * inverse[state] if forward[state] > _NEGLIGIBLE else f32(0)
        for edge in range(5):
            mass = out[frame, edge]
            for state in range(states):
                mass[state] *= forward[state]
        for state in range(states):
            leaving = move[4 * state] + move[4 * state + 1] + move[4 * state + 2] + move[4 * state + 3]
            forward[state] = stay[state] + leaving
    return shares


@compiled
def loss_and_gradient(scores: np.ndarray, stays: np.ndarray, moves: np.ndarray, gradient: np.ndarray) -> float:
    """log Z minus the label's log-sum. `stays` and `moves` index, within a frame, the edges into the label's states."""
    shares = posteriors(scores, gradient)
    frames = len(scores)
    length = len(stays)
    flat = scores.reshape(frames, -1)
    edges = gradient.reshape(frames, -1)
    forward = np.full(length + 1, _IMPOSSIBLE)  # state i is at i + 1
    by_move = np.empty((frames, length), f32)
    stayed = np.empty(length, f32)
    moved = np.empty(length, f32)
    forward[1] = 0
    for frame in range(frames):
        # The states that can be reached by now, and from which the end can still be reached.
        first = max(0, length - frames + frame)
        end = min(length, frame + 2)
        row = flat[frame]
        share = f32(shares[frame])
        label_stays = stays[first:end]
        label_moves = moves[first:end]
        before = forward[first:end]
        here = forward[first + 1 : end + 1]
        for i in range(end - first):
            stayed[i] = row[label_stays[i]]
            moved[i] = row[label_moves[i]]
        for i in range(end - first):
            stayed[i] = limited(stayed[i]) + here[i]
            moved[i] = limited(moved[i]) + before[i]
        chance = by_move[frame, first:end]
        for i in range(end - first):
            gap = abs(moved[i] - stayed[i])
            ratio = exp(-gap) if gap < f32(20) else f32(0)
            here[i] = (moved[i] if moved[i] > stayed[i] else stayed[i]) + log1p(ratio) - share
            chance[i] = (f32(1) if moved[i] > stayed[i] else ratio) / (f32(1) + ratio)

    occupancy = np.zeros(length + 1, f32)
    first = length
    last = length
    occupancy[length] = 1
    for frame in range(frames - 1, -1, -1):
        for place in range(first, last + 1):
            moving = occupancy[place] * by_move[frame, place - 1]
            occupancy[place] -= moving
            edges[frame, stays[place - 1]] -= occupancy[place]
            edges[frame, moves[place - 1]] -= moving
            occupancy[place - 1] += moving
        first = max(1, first - 1)
        last = min(last, frame + 1)
        while first < last and occupancy[first] < _NEGLIGIBLE:
            occupancy[first] = 0
            first += 1
        while last > first and occupancy[last] < _NEGLIGIBLE:
            last -= 1
    return -float(forward[length])
