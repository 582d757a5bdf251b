"""Scoring every window of an index, and turning the best into hits."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from wavesmith.apps.index.examples import Example
from wavesmith.apps.index.records import Entry
from wavesmith.apps.index.snapshot import Shard, Snapshot
from wavesmith.apps.search.queries import direction_of, example_vectors, overlaps
from wavesmith.apps.search.whitening import Whitening, blocks_of, known_lengths
from wavesmith.console import note
from wavesmith.data.corpus import describe_problems
from wavesmith.errors import WavesmithError
from wavesmith.inference.loaded_model import LoadedModel
from wavesmith.inference.work import Findings
from wavesmith.text import amount_of
from wavesmith.timed import Annotation

DEFAULT_TOP = 100
_FILES_TO_FILL = 5
_SHOULDER = 0.7
"""A neighbouring window joins a hit if it has this share of the best window's score."""
_CACHED_ROWS = 128
"""As floats, this many rows stay in the processor's cache."""


def search_sounds(
    index: Snapshot, model: LoadedModel, examples: Sequence[Example], top: int, per_file: int | None, findings: Findings
) -> list[tuple[Entry, Annotation]]:
    """The best first. A score is the cosine of a whitened window with the direction that the examples give."""
    whitening = Whitening.of(index)
    usable = list(
        example_vectors(index, model, whitening, [own for own in examples if own.verdict != "unsure"], findings)
    )
    is_wanted = np.array([example.verdict == "yes" for example, _ in usable])
    if not is_wanted.any():
        cause = (
            describe_problems(findings.problems) if findings.problems else "Give one, or a row whose verdict is yes."
        )
        raise WavesmithError(f"There is no example to search for. {cause}")
    weights = whitening.matrix @ direction_of(np.stack([vector for _, vector in usable]), is_wanted)
    scores = {}
    for number, shard in index.shards.items():
        lengths = whitening.lengths(shard, known_lengths(index, number))
        scores[number] = np.nan_to_num(
            (_products(shard, weights) - whitening.mean @ weights) / lengths, nan=-np.inf, neginf=-np.inf
        )
    for example in examples:
        for entry in example.entries if example.is_judged else ():
            _scores_of(entry, scores)[overlaps(entry, example.recording) > 0.001] = -np.inf
    return _best_hits(index, scores, top, per_file)


def default_per_file(index: Snapshot, top: int) -> int:
    query = "SELECT count(*) FROM (SELECT DISTINCT path FROM recordings LIMIT ?)"
    return math.ceil(top / int(index.table.execute(query, [_FILES_TO_FILL]).fetchone()[0]))


def merged(scores: np.ndarray) -> Iterator[tuple[int, int, float]]:
    """The first window, the end and the score of each hit in a recording, the best first. No two hits touch."""
    left = scores.copy()
    while (best := float(left[peak := int(left.argmax())])) > -np.inf:
        least = best - (1 - _SHOULDER) * abs(best)
        first = peak
        end = peak + 1
        while first > 0 and left[first - 1] >= least:
            first -= 1
        while end < len(left) and left[end] >= least:
            end += 1
        left[max(first - 1, 0) : end + 1] = -np.inf
        yield first, end, best


def _products(shard: Shard, weights: np.ndarray) -> np.ndarray:
    products = np.empty(shard.rows, np.float32)
    floats = np.empty((_CACHED_ROWS, shard.size), np.float32)
    place = 0
    for block in blocks_of(shard):
        for first in range(0, len(block), _CACHED_ROWS):
            rows = block[first : first + _CACHED_ROWS]
            floats[: len(rows)] = rows
            np.dot(floats[: len(rows)], weights, out=products[place : place + len(rows)])
            place += len(rows)
    return products


def _scores_of(entry: Entry, scores: Mapping[int, np.ndarray]) -> np.ndarray:
    return scores[entry.shard][entry.first : entry.first + entry.rows]


def _best_hits(
    index: Snapshot, scores: Mapping[int, np.ndarray], top: int, per_file: int | None
) -> list[tuple[Entry, Annotation]]:
    most = per_file or default_per_file(index, top)
    counts: Counter[str] = Counter()
    hits = []
    full = set()
    for entry, hit in _hits_in_order(index, scores, lambda entry: entry.recording.path in full):
        if counts[entry.recording.path] == most:
            full.add(entry.recording.path)
            continue
        counts[entry.recording.path] += 1
        hits.append((entry, hit))
        if len(hits) == top:
            break
    if full and not per_file:
        note(f"{amount_of(len(full), 'files')} reached the limit of {amount_of(most, 'hits')}. --per-file sets it.")
    return hits


def _hits_in_order(
    index: Snapshot, scores: Mapping[int, np.ndarray], is_full: Callable[[Entry], bool]
) -> Iterator[tuple[Entry, Annotation]]:
    """A recording is looked into only once its best window could be next."""
    begun: list[tuple[float, int, Annotation, Entry, Iterator[Annotation]]] = []

    def advance(entry: Entry, hits: Iterator[Annotation]) -> None:
        if not is_full(entry) and (hit := next(hits, None)):
            heapq.heappush(begun, (-(hit.score or 0), entry.number, hit, entry, hits))

    for number, best in chain(_by_best_window(index, scores), [(0, -np.inf)]):
        while begun and -begun[0][0] >= best:
            *_, hit, entry, hits = heapq.heappop(begun)
            yield entry, hit
            advance(entry, hits)
        if number:
            entry = index.entry(number)
            advance(entry, _hits_in(entry, _scores_of(entry, scores)))


def _by_best_window(index: Snapshot, scores: Mapping[int, np.ndarray]) -> Iterator[tuple[int, float]]:
    """Each recording's number, with a score that none of its windows passes."""
    query = "SELECT number, shard, first FROM recordings ORDER BY shard, first"
    numbers, shards, firsts = np.fromiter(index.table.execute(query), (np.int64, 3)).T
    best = np.concatenate([np.maximum.reduceat(own, firsts[shards == shard]) for shard, own in scores.items()])
    return ((int(numbers[place]), float(best[place])) for place in np.argsort(-best, kind="stable"))


def _hits_in(entry: Entry, scores: np.ndarray) -> Iterator[Annotation]:
    recording = entry.recording
    for first, end, score in merged(scores):
        last = entry.end if end == entry.rows else entry.start + end
        yield Annotation(entry.start + first, last, None, score, recording.id, recording.channel, "search")
