"""Recordings with their events and annotated regions, and holding some of them out."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from wavesmith.audio.clips import Clip
from wavesmith.data.annotations import Annotations
from wavesmith.data.corpus import Corpus
from wavesmith.data.names import name_key
from wavesmith.data.splits import group_ids, held_with_every_label
from wavesmith.digests import digest
from wavesmith.errors import WavesmithError, some_of
from wavesmith.metrics.events import as_events, within

_END_SLACK_SECONDS = 0.5
_FEWEST_GROUPS = 3
_PIECES = 16


@dataclass(frozen=True)
class EventCorpus:
    corpus: Corpus
    names: list[str]
    events: list[np.ndarray]
    """For each recording, those in its regions."""
    regions: list[np.ndarray]
    """For each recording, (count, 2) seconds, in order and apart."""
    warnings: list[str]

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
        whole = cls(corpus, ordered, events, regions, warnings)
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
        return digest(ascii((self.names, tables, self.corpus.content_keys())).encode())

    def amounts(self) -> dict[str, float]:
        hours = round(self.seconds / 3600, 2)
        return {"recordings": len(self.corpus), "annotated hours": hours, "events": len(self.all_events)}

    def stretches(self, margin: float) -> Iterator[tuple[int, float, Clip]]:
        """The audio in and around the regions: each stretch's row, its start in seconds, and its samples."""
        rate = self.corpus.rate
        for row, regions in enumerate(self.regions):
            samples = self.corpus.samples(row)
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
        return replace(self, corpus=self.corpus.select(rows), events=events, regions=[regions[row] for row in rows])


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
