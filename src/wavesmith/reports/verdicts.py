"""What the records say about a run, in plain words."""

from statistics import fmean
from typing import Any

from wavesmith.reports.history import PHASES, History, Record
from wavesmith.reports.page import Result
from wavesmith.reports.presenter import Presenter

_FEWEST_VALIDATIONS = 4
_NOTICEABLE = 0.02
_WORSE = 0.05
_LEAST_CHANGE = 0.005  # of a share: near a perfect score, one more mistake doubles the error
_LONG_WAIT = 0.2
_MANY_PASSES = 10


def verdicts(history: History, presenter: Presenter) -> list[tuple[str, str]]:
    found = [] if history.is_finished else [("Not finished", f"This is the run at step {history.last['step']:,}.")]
    is_start_kept = history.start is not None and history.best is history.start
    if history.validations and history.has_steps and not is_start_kept:
        found.append(_checked_trend(history, presenter))
    times = history.seconds_by_phase
    waiting = times[PHASES["data"]] / (sum(times[name] for name in PHASES.values()) or 1)
    if waiting > _LONG_WAIT:
        remedy = "Put the data on a local disk, or pack it with wavesmith prepare."
        found.append(("Starved for data", f"Steps spent {waiting:.0%} of their time waiting for batches. {remedy}"))
    if skipped := sum(record["skipped"] for record in history.training):
        found.append(("Unstable", f"{skipped:,} steps were not finite, and were skipped. Try a lower optimiser.rate."))
    return found


def _checked_trend(history: History, presenter: Presenter) -> tuple[str, str]:
    """The monitor decides, unless the figure that the page plots went another way."""
    trained = history.validations[1:] if history.start else history.validations
    if len(trained) < _FEWEST_VALIDATIONS:
        need = f"A trend takes {_FEWEST_VALIDATIONS} validations, and there were {len(trained)}"
        return "Too short to judge", f"{need}. validation.count sets how many."
    verdict, reason = _trend(history, trained)
    results = [presenter.headline(record) for record in trained]
    if not results[0].is_share:
        return verdict, reason
    *earlier, last = (result.value if result.is_error else 1 - result.value for result in results)
    agrees = {
        "Still improving": last < min(earlier),
        "Levelled off": abs(last - min(earlier)) <= max(_WORSE * min(earlier), _LEAST_CHANGE),
    }
    if agrees.get(verdict, last > min(earlier)):
        return verdict, reason
    monitor = history.identity["monitor"]["name"].replace("_", " ")
    return "No clear trend", f"Validation {monitor} and {results[0].name} did not move together."


def _trend(history: History, trained: list[Record]) -> tuple[str, str]:
    monitor = history.identity["monitor"]
    best = history.best or history.validations[-1]
    name = monitor["name"].replace("_", " ")
    # Whatever rises with quality here is a share, so its distance from 1 is an error like the others.
    errors = [1 - r[monitor["name"]] if monitor["higher_is_better"] else r[monitor["name"]] for r in trained]
    tolerance = max(_WORSE * abs(min(errors)), _LEAST_CHANGE if monitor["higher_is_better"] else 0)
    if errors[-1] > min(errors) + tolerance:
        losses = [(r["step"], r["loss"]) for r in history.training if r["loss"] is not None]
        before = [loss for step, loss in losses if step <= best["step"]][-5:]
        kept = f"Validation {name} has worsened since step {best['step']:,}, whose model is the one kept"
        if before and fmean(loss for _, loss in losses[-5:]) < fmean(before):
            return "Overfitting", f"{kept}, while the training loss fell. More data or augmentation would help."
        return "Getting worse", f"{kept}, and the training loss did not fall. Try a lower optimiser.rate."
    gain = 1 - errors[-1] / (min(errors[:-1]) or 1)
    if gain > _NOTICEABLE and min(errors[:-1]):
        return (
            "Still improving",
            f"The last validation was {gain:.0%} better than any before. A larger budget should help.",
        )
    advice = " More data is likelier to help than more time." if history.last["epoch"] > _MANY_PASSES else ""
    return "Levelled off", f"Validation {name} has nearly stopped moving.{advice}"


def gain_over_start(start: Result, best: Result, best_step: int) -> tuple[str, str]:
    """What training bought, on validation data."""
    before = start.show(start.value)
    if best_step == 0:
        return (
            "No gain",
            f"Training did not beat the starting model (validation {start.name} {before}), so that is kept.",
        )
    change = f"Validation {start.name} went from {before} at step 0 to {best.show(best.value)} at step {best_step:,}"
    if best.interval and best.interval[0] <= start.value <= best.interval[1]:
        return "What training bought", f"{change}, which is within its 95% interval."
    return "What training bought", f"{change}."


def not_tried_remarks(metrics: dict[str, Any]) -> list[str]:
    """Why the preset auto left out each model that it did."""
    return [f"Not tried: {name} ({reason})." for name, reason in metrics["not_tried"].items()]
