"""Finding unmarked sounds that are like the marked events, by spectrogram correlation. It needs no trained model."""

import numpy as np
import scipy  # Its submodules load when they are first used, which a command with nothing to do never does.

from wavesmith.errors import some_of
from wavesmith.metrics.events import as_events, overlaps, within
from wavesmith.notices import Notice
from wavesmith.tasks.detector.data import EventCorpus

_FRAMES_AN_EVENT = 8
_HOP_SAMPLES = (32, 2048)
_BANDS = 32
_MOST_FRAMES = 60_000
_LONGEST_TEMPLATE = 64
_TEMPLATES = 8
_MOST_CLASSES = 30
_FEWEST_EVENTS = 3
_TYPICAL = 0.75
_LEAST_CORRELATION = 0.6
_STEADY_DB = 4
"""Steady noise seldom rises further than this above its median."""
_NOTABLE_SHARE = 0.25


def unmarked_warnings(data: EventCorpus) -> list[str]:
    """For recordings that are said to be labelled in full."""
    marked, found = lookalikes(data)
    if len(found) < max(_FEWEST_EVENTS, _NOTABLE_SHARE * marked):
        return []
    places = some_of([f"{name} at {start:.2f} s" for name, start in found], 5)
    text = (
        f"{data.corpus.source}: {len(found):,} unmarked sounds are much like the {marked:,} marked events near them: "
        f"{places}. Training takes them for background. If they are events, mark them or give --partly-labelled."
    )
    return [Notice("unmarked", text)]


def lookalikes(data: EventCorpus) -> tuple[int, list[tuple[str, float]]]:
    """The number of marked events in the audio that was searched, and each lookalike's recording and start.

    A lookalike matches a class's events as well as the best quarter of those match each other. The closest come first.
    """
    rate = data.corpus.rate
    lengths = data.all_events["end"] - data.all_events["start"]
    hop = int(np.clip(np.median(lengths) * rate / _FRAMES_AN_EVENT, *_HOP_SAMPLES))
    rows, firsts, pictures = _pictures(data, hop)
    if not rows:
        return 0, []
    picture = np.concatenate(pictures)
    offsets = np.cumsum([0, *map(len, pictures)])
    # On the joined picture, times count frames.
    marks = []
    for row, first, offset, own in zip(rows, firsts, offsets, pictures, strict=False):
        for start, end, label, _ in within(data.events[row], np.array([first, first + len(own)]) * hop / rate):
            marks.append((start * rate / hop - first + offset, end * rate / hop - first + offset, label, 1))
    events = as_events(marks)
    counts = np.bincount(events["label"])
    candidates = []
    for label in np.argsort(-counts)[:_MOST_CLASSES]:
        if counts[label] >= _FEWEST_EVENTS:
            candidates += _like(picture, events[events["label"] == label])
    alike = as_events(candidates)
    alike = alike[~overlaps(alike, events, same_label=False)]
    alike = alike[np.diff(alike["start"], prepend=-np.inf) > _FRAMES_AN_EVENT / 2]
    found = []
    for event in np.sort(alike, order="confidence")[::-1]:
        place = np.searchsorted(offsets, max(event["start"], 0), "right") - 1
        start, end = ((event[edge] - offsets[place] + firsts[place]) * hop / rate for edge in ("start", "end"))
        if len(within(as_events([(start, end, 0, 1)]), data.regions[rows[place]])):
            found.append((data.corpus.recordings[rows[place]].id, max(float(start), 0)))
    return len(events), found


def _pictures(data: EventCorpus, hop: int) -> tuple[list[int], list[int], list[np.ndarray]]:
    """Rows, first frames and spectrograms of some fully labelled recordings, from a little before their first event."""
    rows: list[int] = []
    firsts = []
    pictures = []
    left = _MOST_FRAMES
    for row in np.random.default_rng(0).permutation(len(data.corpus)).tolist():
        is_whole = data.corpus.recordings[row].id not in data.partial | data.tight
        if is_whole and left > _LONGEST_TEMPLATE and data.corpus.lengths[row] > 4 * hop:
            start = min(data.events[row]["start"], default=data.regions[row][0, 0])
            first = max(0, round(start * data.corpus.rate / hop) - _MOST_FRAMES // 16)
            rows.append(row)
            firsts.append(first)
            pictures.append(
                _picture(data.corpus.samples(row)[first * hop :][: min(left, _MOST_FRAMES // 2) * hop], hop)
            )
            left -= len(pictures[-1])
    return rows, firsts, pictures


def _picture(samples: np.ndarray, hop: int) -> np.ndarray:
    """(frames, bands): the decibels by which each band stands out from its median."""
    size = scipy.fft.next_fast_len(4 * hop, real=True)
    padded = np.pad(samples, (size // 2, size // 2))
    frames = np.lib.stride_tricks.sliding_window_view(padded, size)[::hop]
    edges = (np.linspace(0, 1, _BANDS + 1)[:-1] ** 1.5 * (size // 2 - _BANDS) + np.arange(_BANDS)).astype(int)
    window = np.hanning(size).astype(np.float32)
    parts = np.array_split(frames, 1 + frames.size // 2**22)
    power = np.concatenate([np.add.reduceat(np.abs(scipy.fft.rfft(part * window)) ** 2, edges, 1) for part in parts])
    decibels = 10 * np.log10(power + 1e-12)
    return np.maximum(decibels - np.median(decibels, 0) - _STEADY_DB, 0)


def _like(picture: np.ndarray, events: np.ndarray) -> list[tuple[float, float, int, float]]:
    """The places that match these events of one class, with their correlations."""
    length = float(np.median(events["end"] - events["start"]))
    reach = int(np.clip(0.75 * length, 2, _LONGEST_TEMPLATE // 2))
    middles = ((events["start"] + events["end"]) / 2).astype(int).clip(0, len(picture) - 1)
    chosen = middles[np.unique(np.linspace(0, len(middles) - 1, _TEMPLATES).astype(int))]
    padded = np.pad(picture, ((reach, reach), (0, 0)))
    templates = np.stack([padded[middle : middle + 2 * reach + 1] for middle in chosen], -1)
    templates = templates - templates.mean((0, 1))
    templates /= np.linalg.norm(templates, axis=(0, 1)) + 1e-6
    products = np.sum([padded[lag : lag + len(picture)] @ templates[lag] for lag in range(len(templates))], 0)
    sums, squares = (np.convolve((padded**k).sum(1, dtype=float), np.ones(len(templates)), "valid") for k in (1, 2))
    correlations = products / np.sqrt(np.maximum(squares - sums**2 / templates[..., 0].size, 1))[:, None]
    for column, middle in enumerate(chosen):  # A template must not match itself.
        correlations[max(middle - reach, 0) : middle + reach, column] = 0
    best = correlations.max(1)
    nearby = scipy.ndimage.maximum_filter1d(best, reach + 1)
    least = max(float(np.quantile(nearby[middles], _TYPICAL)), _LEAST_CORRELATION)
    peaks = np.flatnonzero((best == nearby) & (best >= least))
    return [(peak - length / 2, peak + length / 2, 0, best[peak]) for peak in peaks.tolist()]
