"""metrics.jsonl and the progress display."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import Any, Self

import numpy as np
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from wavesmith.console import console, note
from wavesmith.engine.observer import Observer
from wavesmith.engine.recipe import Metrics
from wavesmith.engine.state import Plan, RunState
from wavesmith.engine.step_metrics import StepMetrics
from wavesmith.files import write_errors_named
from wavesmith.metrics.counts import stored_counts

_PLAIN_LINE_SECONDS = 15


class Recorder:
    """With no path, as on every process but the main one, it writes nothing."""

    def __init__(self, path: Path | None, plan: Plan, state: RunState, observers: Sequence[Observer]) -> None:
        self.path = path
        self.plan = plan
        self.state = state
        self.observers = observers
        self._pending: list[StepMetrics] = []
        self._last_line = time.monotonic()
        columns = (BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}"))
        self._bar = Progress(*columns, console=console(), transient=True, disable=not console().is_terminal)
        self._task = self._bar.add_task("", total=1.0)

    def __enter__(self) -> Self:
        if self.path:
            with self.path.open("ab") as file:  # steps after the checkpoint are about to be made again
                file.truncate(min(file.tell(), self.state.metrics_bytes))
        if console().is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if console().is_terminal:
            self._bar.stop()

    def add(self, outcome: StepMetrics) -> None:
        self._pending.append(outcome)

    def flush(self) -> None:
        """Write one training record for the steps since the last."""
        outcomes = self._pending
        self._pending = []
        if not outcomes:
            return
        scalars: dict[str, list[float]] = defaultdict(list)
        for outcome in outcomes:
            for name, value in outcome.scalars.items():
                scalars[name] += [] if outcome.skipped or not math.isfinite(value) else [value]
        means = {name: fmean(values) if values else None for name, values in scalars.items()}
        times = {phase: sum(outcome.times[phase] for outcome in outcomes) for phase in outcomes[0].times}
        throughput = sum(outcome.signal_seconds for outcome in outcomes) / sum(times.values())
        skipped = sum(outcome.skipped for outcome in outcomes)
        tables = {name: np.sum([o.counts[name] for o in outcomes], axis=0) for name in outcomes[0].counts}
        counts = {name: stored_counts(table) for name, table in tables.items()}
        rate = outcomes[-1].rate
        self._write("train", {**means, **counts, "rate": rate, "throughput": throughput, "skipped": skipped, **times})
        self._show(means["loss"], rate, throughput)

    def validation(self, metrics: Metrics, is_best: bool, is_last: bool) -> None:
        self._write(
            "validation",
            {**metrics, "best": is_best, "last": is_last, "validation_seconds": self.state.validation_cost},
        )
        shown = metrics if metrics.get("measured", True) else {"loss": metrics["loss"]}
        numbers = "  ".join(f"{name} {value:.4f}" for name, value in shown.items() if isinstance(value, float))
        note(f"step {self.state.step:,}  validation  {numbers}{'  (best)' if is_best else ''}")

    def _write(self, kind: str, fields: dict[str, Any]) -> None:
        if self.path is None:
            return
        state = self.state
        record = {"kind": kind, "step": state.step, "seconds": state.seconds, "signal_seconds": state.signal_seconds}
        record |= {"epoch": self.plan.epoch(state), **fields}
        with write_errors_named(self.path), self.path.open("ab") as file:
            file.write(json.dumps(record).encode() + b"\n")
            state.metrics_bytes = file.tell()
        for observer in self.observers:
            observer.record(record)

    def _show(self, loss: float | None, rate: float, throughput: float) -> None:
        left = timedelta(seconds=round(self.plan.seconds_left(self.state)))
        text = f"step {self.state.step:,}  loss {math.nan if loss is None else loss:.3f}  rate {rate:.1e}"
        text += f"  {throughput:,.0f}x real time  {left} left"
        self._bar.update(self._task, completed=self.plan.progress(self.state), description=text)
        if not console().is_terminal and time.monotonic() - self._last_line > _PLAIN_LINE_SECONDS:
            self._last_line = time.monotonic()
            note(text)
