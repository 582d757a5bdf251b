"""Finding one's way in a table of any size: the order of its rows, and those near one in time."""

from collections import Counter, defaultdict
from typing import Literal

import numpy as np

from wavesmith.data.formats.decisions import Review
from wavesmith.data.formats.results import Results, Row
from wavesmith.data.review_sample import drawn_rows

Shown = Literal["all", "open", "sample", "yes", "no", "unsure"]
Order = Literal["table", "highest", "lowest"]


class Browser:
    def __init__(self, results: Results) -> None:
        self.results = results
        self._labels = Counter(row.label for row in results.rows)
        indices = defaultdict(list)
        for index, row in enumerate(results.rows):
            indices[row.source_path].append(index)
        self._by_recording = {source: np.array(own) for source, own in indices.items()}
        self._spans = np.array([(row.start, row.end) for row in results.rows], float).reshape(-1, 2)

    def labels(self, review: Review) -> list[str]:
        """The table's, and then those that were typed. Each keeps its place, and so its colour."""
        typed = (decision.row.label for decision in review.decisions.values())
        labels = dict.fromkeys([*sorted(self._labels), *typed]) if self.results.kind != "values" else ()
        return [label for label in labels if label]

    def queue(self, review: Review, shown: Shown, label: str | None, order: Order) -> list[int]:
        """A sample keeps its own order, since any first part of that is a sample too."""
        rows = dict(enumerate(self.results.rows)) | self._decided(review)
        verdicts = {index: decision.verdict for index, decision in review.decisions.items()}
        indices = drawn_rows(review) if shown == "sample" else list(rows)
        if shown not in ("all", "sample"):
            indices = [index for index in indices if (verdicts.get(index) or "open") == shown]
        if label is not None:
            indices = [index for index in indices if rows[index].label == label]
        if order != "table" and shown != "sample":
            indices.sort(key=lambda index: rows[index].score or 0, reverse=order == "highest")
        return indices

    def near(self, review: Review, source_path: str, start: float, end: float) -> list[int]:
        """The rows of that recording that overlap the stretch."""
        own = self._by_recording.get(source_path, np.zeros(0, int))
        overlapping = own[(self._spans[own, 0] < end) & (self._spans[own, 1] > start)].tolist()
        found = [index for index in overlapping if index not in review.decisions]
        for index, (row, *_) in review.decisions.items():
            if row.source_path == source_path and row.start is not None and row.start < end and (row.end or 0) > start:
                found.append(index)
        return found

    def _decided(self, review: Review) -> dict[int, Row]:
        return {index: review.decisions[index].row for index in sorted(review.decisions)}
