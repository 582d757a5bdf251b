"""What the review page can ask for. A method's name is its path, and its arguments are the fields of a JSON body."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from wavesmith.apps.review import edits
from wavesmith.apps.review.browsing import Browser, Order, Shown
from wavesmith.apps.review.jobs import Command, Helpers, Job, Name, carry_over
from wavesmith.apps.review.recordings import Excerpt, Recordings
from wavesmith.apps.review.store import Changes, DecisionStore, only_reviewer, version_of
from wavesmith.data.formats.decisions import Review
from wavesmith.data.formats.verdicts import Verdict
from wavesmith.data.review_sample import draw_more, drawn_rows, sample_of
from wavesmith.digests import digest
from wavesmith.errors import WavesmithError
from wavesmith.metrics.reviewed_sample import Precision
from wavesmith.reports.charts import Axis, chart

Json = dict[str, Any]
Seconds = Annotated[float, Field(ge=0, le=1e6)]
Label = Annotated[str, Field(max_length=200)]
_SHOWN_CELLS = ("nearest", "anomalous")
_MOST_NEAR = 600
_THRESHOLDS_LISTED = 8


class Desk:
    def __init__(self, table: Path, helpers: Helpers, sensor_rate: float = 0.0) -> None:
        self._helpers = helpers
        self._lock = threading.RLock()
        self._stack = ExitStack()
        self._recordings = Recordings(sensor_rate)
        self._job: Job | None = None
        self._open(table)

    def routes(self) -> list[Callable[..., Any]]:
        reading: list[Callable[..., Any]] = [
            self.summary,
            self.queue,
            self.rows,
            self.near,
            self.excerpt,
            self.precision,
        ]
        return [*reading, self.decide, self.relabel, self.move, self.add, self.rename, self.undo, self.draw, self.run]

    def close(self) -> None:
        if self._job:
            self._job.stop()
        self._recordings.close()
        self._stack.close()

    def summary(self) -> Json:
        with self._reviewing() as review:
            results = review.results
            drawn = drawn_rows(review)
            job = self._job
            return {
                "table": results.path.name,
                "decisions": self._store.path.name,
                "kind": results.kind,
                "has_times": results.has_times,
                "has_scores": results.score_column is not None,
                "labels": self._browser.labels(review),
                "rows": len(results.rows) + sum(index >= len(results.rows) for index in review.decisions),
                "verdicts": Counter(own.verdict for own in review.decisions.values() if own.verdict),
                "drawn": len(drawn),
                "drawn_reviewed": sum(review.decisions[index].verdict is not None for index in drawn),
                "offers": self._helpers.offered(review),
                "job": job and _job_entry(job),
            }

    def queue(self, shown: Shown = "all", label: Label | None = None, order: Order = "table") -> Json:
        """The rows to go through, and the place of the first that has no verdict."""
        with self._reviewing() as review:
            indices = self._browser.queue(review, shown, label, order)
            decided = {index for index, decision in review.decisions.items() if decision.verdict}
            places = (place for place, index in enumerate(indices) if index not in decided)
            return {"indices": indices, "first_open": next(places, 0)}

    def rows(self, indices: Annotated[list[int], Field(max_length=100)]) -> list[Json]:
        with self._reviewing():
            return list(map(self._entry, indices))

    def near(self, index: int, start: Seconds, end: Seconds) -> list[Json]:
        with self._reviewing() as review:
            found = self._browser.near(review, self._store.decision(index).row.source_path, start, end)
            return list(map(self._entry, found[:_MOST_NEAR]))

    def excerpt(self, index: int, version: str, window: tuple[Seconds, Seconds] | None = None) -> Excerpt:
        if window and window[0] >= window[1]:
            raise WavesmithError("A window must end after it starts.")
        with self._reviewing() as review:
            recording = self._store.checked(index, version).row.recording(review.results.path)
        return self._recordings.excerpt(recording, window)

    def decide(self, index: int, version: str, verdict: Verdict | None) -> Json:
        with self._reviewing():
            return self._apply({index: self._store.checked(index, version)._replace(verdict=verdict)}, index)

    def relabel(self, index: int, version: str, label: Label) -> Json:
        with self._reviewing() as review:
            decision = edits.relabelled(review.results, self._store.checked(index, version), label)
            return self._apply({index: decision}, index)

    def move(self, index: int, version: str, start: Seconds, end: Seconds) -> Json:
        with self._reviewing():
            decision = self._store.checked(index, version)
            return self._apply({index: decision._replace(row=edits.moved(decision.row, start, end))}, index)

    def add(self, index: int, version: str, start: Seconds, end: Seconds, label: Label) -> Json:
        with self._reviewing():
            changes = edits.added(self._store, self._store.checked(index, version).row, start, end, label)
            return self._apply(changes, *changes)

    def rename(self, index: int, version: str, label: Label, everywhere: bool = False) -> Json:
        with self._reviewing():
            self._store.checked(index, version)
            return self._apply(edits.renamed(self._store, index, label, everywhere), index)

    def undo(self, change: str) -> Json:
        with self._reviewing():
            self._store.undo(change)
            return {}

    def draw(self, size: Annotated[int, Field(ge=1, le=10_000)], label: Label | None = None) -> Json:
        with self._reviewing() as review:
            self._store.apply(draw_more(review, size, label))
            return {}

    def precision(self, target: Annotated[float, Field(gt=0, le=1)] = 0.9, label: Label | None = None) -> Json:
        """Only the random sample counts."""
        with self._reviewing() as review:
            kept = review  # A review is replaced and never changed, so decisions need not wait for the sums.
        sample = sample_of(kept)
        points = [point for point in sample.by_threshold(label) if point.precision is not None]
        if not points:
            return {"all": None}
        chosen = sample.threshold_for(target, label)
        band = [(point.threshold, point.low) for point in points] + [(p.threshold, p.high) for p in reversed(points)]
        line = [(point.threshold, point.precision) for point in points]
        picture = chart(
            Axis("threshold"), Axis("precision", percent=True), areas={"95% interval": band}, lines={"precision": line}
        )
        listed = points[::-1][:: math.ceil(len(points) / _THRESHOLDS_LISTED)]
        return {
            "all": points[-1]._asdict(),
            "chosen": chosen and chosen._asdict(),
            "points": list(map(Precision._asdict, listed)),
            "chart": picture if len(points) > 1 else "",
        }

    def run(self, name: Name) -> Json:
        with self._reviewing() as review:
            if self._job and self._job.state == "running":
                raise WavesmithError("Wait for the command that is running.")
            self._job = Job(self._helpers.command(name, review), self._finish)
            return {}

    def _finish(self, command: Command) -> None:
        if command.name == "search":
            with self._reviewing() as review:
                carry_over(review, command.out)
                self._open(command.out)

    def _open(self, table: Path) -> None:
        with ExitStack() as stack:
            stack.enter_context(only_reviewer(table))
            self._store = DecisionStore(table)
            self._browser = Browser(self._store.review.results)
            self._stack.close()
            self._stack = stack.pop_all()

    @contextmanager
    def _reviewing(self) -> Iterator[Review]:
        with self._lock:
            self._store.refresh()
            if self._browser.results is not self._store.review.results:
                self._browser = Browser(self._store.review.results)
            yield self._store.review

    def _apply(self, changes: Changes, index: int) -> Json:
        return {"change": self._store.apply(changes), "changed": len(changes), "row": self._entry(index)}

    def _entry(self, index: int) -> Json:
        decision = self._store.decision(index)
        row = decision.row
        return {
            "index": index,
            "version": version_of(decision),
            "sound": digest(ascii((row.source_path, row.start, row.end)).encode()),
            "path": row.path,
            "start": row.start,
            "end": row.end,
            "label": row.label,
            "score": row.score,
            "verdict": decision.verdict,
            "is_added": decision.original is None,
            "was": decision.original.label if decision.original and decision.is_relabelled else None,
            **{name: row.cells.get(name, "") for name in _SHOWN_CELLS},
        }


def _job_entry(job: Job) -> Json:
    name, _, out = job.command
    return {"name": name, "state": job.state, "command": job.as_typed, "out": str(out), "lines": list(job.lines)}
