"""Recordings with their events and annotated regions, and holding some of them out."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from wavesmith.audio.backgrounds import KINDS, generate
from wavesmith.audio.clips import Clip
from wavesmith.console import tracked
from wavesmith.data.annotations import Annotations
from wavesmith.data.corpus import Corpus
from wavesmith.data.names import name_key
from wavesmith.data.splits import group_ids, held_with_every_label
from wavesmith.digests import digest
from wavesmith.errors import WavesmithError, some_of
from wavesmith.metrics.events import EVENT, as_events, within
from wavesmith.tasks.detector.mixing import Example, sounding_span
from wavesmith.timed import Annotation

ANY_LABEL = -1
_END_SLACK_SECONDS = 0.5
_FEWEST_GROUPS = 3
_PIECES = 16
_TIGHT_SHARE = 0.9
_AROUND_A_CLIP = 8
"""In a mixture, there is this many times a clip's length on each side of it, within these limits."""
_AROUND_SECONDS = (0.1, 2.0)


@dataclass(frozen=True)
class EventCorpus:
    corpus: Corpus
    names: list[str]
    events: list[np.ndarray]
    """For each recording, those in its regions."""
    regions: list[np.ndarray]
    """For each recording, (count, 2) seconds, in order and apart."""
    warnings: list[str]
    partial: frozenset[str] = frozenset()
    """The ids of the recordings in which unmarked means unknown."""
    rejected: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By id, the stretches that are surely not their label, which may be ANY_LABEL."""
    tight: frozenset[str] = frozenset()
    """The ids of the recordings that are one event, with nothing around it."""
    mixtures: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By id, samples that are heard in place of a recording's own."""

    @classmethod
    def with_events(cls, corpus: Corpus, names: list[str], events: Sequence[np.ndarray]) -> "EventCorpus":
        """From each recording's events, however they were got. All of its time counts as annotated."""
        corpus = replace(corpus, recordings=[r._replace(label=r.id) for r in corpus.recordings])
        regions = [np.array([[0, length / corpus.rate]]) for length in corpus.lengths]
        return cls(corpus, names, list(events), regions, [])

    @classmethod
    def of(cls, corpus: Corpus, read: Annotations, known: list[str], ignore: Collection[str]) -> "EventCorpus":
        """Its names start with the `known` ones."""
        corpus = replace(corpus, recordings=[r._replace(label=r.id) for r in corpus.recordings])
        marks = [[mark for mark in read.marks[r.id] if mark.label not in ignore] for r in corpus.recordings]
        spellings = {name_key(label): label for label in known} | {label: label for label in known}
        names = {m.name: spellings.get(m.name) or spellings.get(name_key(m.name), m.name) for own in marks for m in own}
        ordered = known + sorted(set(names.values()) - set(known))
        numbers = {label: ordered.index(name) for label, name in names.items()}
        events = []
        regions = []
        for recording, own, length in zip(corpus.recordings, marks, corpus.lengths / corpus.rate, strict=True):
            if recording.id in read.tight:  # A file's header gives its length only roughly.
                own[:] = [replace(mark, end=length) for mark in own]
            if (last := max((mark.end for mark in own), default=0)) > length + _END_SLACK_SECONDS:
                raise WavesmithError(
                    f"{corpus.source}: an event of {recording.id} ends at {last:g} s, and the recording at "
                    f"{length:.2f} s. Times must be seconds from the start of that file."
                )
            spans = [(span.start, span.end) for span in read.judged(recording.id)]
            regions.append(merged(np.clip(spans, 0, length)))
            events.append(
                within(as_events([(mark.start, mark.end, numbers[mark.name], 1) for mark in own]), regions[-1])
            )
        warnings = []
        if outside := sum(map(len, marks)) - sum(map(len, events)):
            warnings.append(
                f"{corpus.source}: {outside:,} events lie outside the annotated regions, and were left out."
            )
        rejected = {name: _rejected(spans, ordered) for name, spans in read.rejected.items()}
        whole = cls(corpus, ordered, events, regions, warnings, read.partial, rejected)
        whole = whole._with_tight([row for row, r in enumerate(corpus.recordings) if r.id in read.tight and marks[row]])
        if not whole.seconds:
            raise WavesmithError(f"{corpus.source}: no annotated region lies within its recording.")
        return whole._keeping(regions)

    @property
    def seconds(self) -> float:
        return float(sum(np.diff(regions).sum() for regions in self.regions))

    @property
    def all_events(self) -> np.ndarray:
        return np.concatenate(self.events)

    @property
    def fingerprint(self) -> str:
        """Of the audio, the events and the regions."""
        tables = [[array.tolist() for array in arrays] for arrays in (self.events, self.regions)]
        if self.rejected:
            tables.append([self.rejected_in(row).tolist() for row in range(len(self.corpus))])
        return digest(ascii((self.names, tables, self.corpus.content_keys())).encode())

    def amounts(self) -> dict[str, float]:
        hours = round(self.seconds / 3600, 2)
        return {"recordings": len(self.corpus), "annotated hours": hours, "events": len(self.all_events)}

    def rejected_in(self, row: int) -> np.ndarray:
        return within(self.rejected.get(self.corpus.recordings[row].id, np.empty(0, EVENT)), self.regions[row])

    def samples(self, row: int) -> np.ndarray:
        name = self.corpus.recordings[row].id
        return self.mixtures[name] if name in self.mixtures else self.corpus.samples(row)

    def clips(self) -> Iterator[Clip]:
        for row in tracked(range(len(self.corpus)), "Recordings", len(self.corpus)):
            yield Clip(self.corpus.recordings[row].id, [self.samples(row)], True, self.corpus.rate)

    def with_clips_noticed(self) -> "EventCorpus":
        """Label files may describe tight clips too: a class's events then each fill a recording."""
        rows_of: dict[int, list[int]] = {label: [] for label in range(len(self.names))}
        for row, (events, length) in enumerate(zip(self.events, self.corpus.lengths / self.corpus.rate, strict=True)):
            if len(events) == 1 and events["end"][0] - events["start"][0] >= _TIGHT_SHARE * length:
                rows_of[events["label"][0]].append(row)
        counts = np.bincount(self.all_events["label"], minlength=len(self.names))
        rows = [row for label, own in rows_of.items() if len(own) >= _TIGHT_SHARE * counts[label] for row in own]
        return self._with_tight([row for row in rows if self.corpus.recordings[row].id not in self.tight])

    def in_mixtures(self) -> "EventCorpus":
        """For scoring: each tight clip is heard once in synthetic sound, so that its edges must be found."""
        rate = self.corpus.rate
        events = list(self.events)
        regions = list(self.regions)
        mixtures = {}
        for row, recording in enumerate(self.corpus.recordings):
            if recording.id in self.tight:
                start, end, label, _ = events[row][0]
                clip = self.corpus.samples(row)
                example = Example.of(clip[round(start * rate) : round(end * rate)], clip)
                around = round(np.clip(_AROUND_A_CLIP * (end - start), *_AROUND_SECONDS) * rate)
                length = len(example.samples) + 2 * around
                random = np.random.default_rng([row, length])
                mixture = example.bed(length, generate(list(KINDS)[row % len(KINDS)], length, rate, random), random)
                mixture[around:-around] += example.samples
                mixtures[recording.id] = mixture
                events[row] = as_events([(around / rate, (length - around) / rate, label, 1)])
                regions[row] = np.array([[0, length / rate]])
        return replace(self, events=events, regions=regions, tight=frozenset(), mixtures=mixtures)

    def stretches(self, margin: float) -> Iterator[tuple[int, float, Clip]]:
        """The audio in and around the regions: each stretch's row, its start in seconds, and its samples."""
        rate = self.corpus.rate
        for row, regions in enumerate(self.regions):
            samples = self.samples(row)
            for first, end in (merged(regions + np.array([-margin, margin])) * rate).clip(0, len(samples)).astype(int):
                yield row, first / rate, Clip(self.corpus.recordings[row].id, [samples[first:end]], True, rate)

    def first_seconds(self, most: float) -> "EventCorpus":
        regions = []
        for own in self.regions:
            lengths = np.diff(own)[:, 0]
            kept = np.clip(most - (lengths.cumsum() - lengths), 0, lengths)
            regions.append(merged(np.column_stack([own[:, 0], own[:, 0] + kept])))
            most -= lengths.sum()
        return self._keeping(regions)

    def hold_out(self, share: float, may_part_groups: bool = True) -> tuple["EventCorpus", "EventCorpus"]:
        """Split into training and validation: by group or, where those are few, by recording, and then by time."""
        counts = [np.bincount(events["label"], minlength=len(self.names)) for events in self.events]
        groups = group_ids(self.corpus)
        if may_part_groups and not _can_be_held_out(groups, counts):
            groups = group_ids(
                replace(self.corpus, recordings=[r._replace(speaker="") for r in self.corpus.recordings])
            )
        if _can_be_held_out(groups, counts):
            pieces = list(enumerate(self.regions))
        else:
            pieces = [(row, piece) for row in range(len(self.corpus)) for piece in self._pieces(row)]
            counts = [np.bincount(within(self.events[r], p)["label"], minlength=len(self.names)) for r, p in pieces]
            groups = np.arange(len(pieces))
        is_held = held_with_every_label(np.array(counts), groups, share, self.corpus.source)
        sides = [[[np.empty((0, 2))] for _ in self.regions] for _ in range(2)]
        for (row, piece), held in zip(pieces, is_held, strict=True):
            sides[int(held)][row].append(piece)
        training, validation = (self._keeping([merged(np.concatenate(own)) for own in side]) for side in sides)
        return training, validation

    def _pieces(self, row: int) -> Iterator[np.ndarray]:
        """Its regions, cut at times when nothing happens."""
        regions = self.regions[row]
        busy = merged(np.column_stack([self.events[row]["start"], self.events[row]["end"]]))
        pauses = (busy[1:, 0] + busy[:-1, 1]) / 2
        count = min(len(pauses), round(_PIECES * np.diff(regions).sum() / self.seconds))
        cuts = pauses[np.linspace(0, len(pauses), count + 2)[1:-1].astype(int)]
        for start, end in pairwise([0, *cuts, np.inf]):
            yield merged(regions.clip(start, end))

    def _keeping(self, regions: list[np.ndarray]) -> "EventCorpus":
        rows = [row for row, own in enumerate(regions) if len(own)]
        events = [within(self.events[row], regions[row]) for row in rows]
        corpus = self.corpus.select(rows)
        ids = {recording.id for recording in corpus.recordings}
        kept = replace(self, corpus=corpus, events=events, regions=[regions[row] for row in rows])
        return replace(kept, partial=self.partial & ids, tight=self.tight & ids)

    def _with_tight(self, rows: list[int]) -> "EventCorpus":
        """Each of their events loses any near silence at its ends."""
        events = list(self.events)
        for row in rows:
            first, end = np.array(sounding_span(self.corpus.samples(row))) / self.corpus.rate
            events[row] = as_events([(first, end, events[row]["label"][0], 1)])
        tight = self.tight | {self.corpus.recordings[row].id for row in rows}
        return replace(self, events=events, tight=tight, partial=self.partial - tight)


def _rejected(spans: list[Annotation], names: list[str]) -> np.ndarray:
    """A label that no event has says nothing of the others."""
    numbers = {"": ANY_LABEL} | {name_key(name): label for label, name in enumerate(names)}
    numbers |= {name: label for label, name in enumerate(names)}
    rows = ((span, numbers.get(span.name, numbers.get(name_key(span.name)))) for span in spans)
    return as_events([(span.start, span.end, label, 1) for span, label in rows if label is not None])


def _can_be_held_out(groups: np.ndarray, counts: list[np.ndarray]) -> bool:
    """Whether there are several groups, and most classes occur in more than one."""
    by_group = np.zeros((groups.max() + 1, len(counts[0])))
    np.add.at(by_group, groups, np.array(counts))
    return bool(len(by_group) >= _FEWEST_GROUPS and (np.count_nonzero(by_group, axis=0) > 1).mean() > 0.5)


def merged(spans: Iterable[Iterable[float]]) -> np.ndarray:
    """(count, 2), in order, with those that touch joined and empty ones dropped."""
    joined: list[list[float]] = []
    for start, end in sorted(map(tuple, spans)):
        if joined and start <= joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], end)
        elif end > start:
            joined.append([start, end])
    return np.array(joined, float).reshape(-1, 2)


def unknown_warnings(data: EventCorpus, known: list[str]) -> list[str]:
    unknown = data.names[len(known) :]
    fault = (
        f"{data.corpus.source}: the model was not trained on the label {some_of(unknown)}; it knows {some_of(known)}."
    )
    if unknown and len(data.all_events) and (data.all_events["label"] >= len(known)).all():
        raise WavesmithError(fault)
    return [f"{fault} Those events count as missed."] if unknown else []
