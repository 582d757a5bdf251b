"""The ranges of a search."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from wavesmith.errors import WavesmithError
from wavesmith.settings import parse_override

_FORMS = "LOW:HIGH, LOW:HIGH:log, values with commas between them, or nothing"


class Range(NamedTuple):
    extremes: list[Any]
    """The two ends, or every choice."""
    kind: str
    """linear, log or choice."""

    def draw(self, key: str, trial: Any) -> Any:
        if self.kind == "choice":  # as text, since Optuna stores no lists
            return json.loads(trial.suggest_categorical(key, [json.dumps(choice) for choice in self.extremes]))
        if all(isinstance(end, int) for end in self.extremes):
            return trial.suggest_int(key, *self.extremes, log=self.kind == "log")
        return float(f"{trial.suggest_float(key, *self.extremes, log=self.kind == 'log'):.3g}")


def parse_space(space: Mapping[str, Any]) -> dict[str, Range]:
    """An empty entry takes a setting out of the search."""
    ranges = {key: _parse(key, entry) for key, entry in space.items() if entry is not None and entry != ""}
    if not ranges:
        raise WavesmithError("There is nothing to search. Name a setting with --search KEY=LOW:HIGH.")
    if budgets := [key for key in ranges if key.partition(".")[0] == "budget"]:
        raise WavesmithError(f"--search {budgets[0]}: every trial must have the same budget.")
    return ranges


def _parse(key: str, entry: Any) -> Range:
    if not isinstance(entry, str):
        return Range(json.loads(json.dumps(list(entry) if isinstance(entry, list | tuple) else [entry])), "choice")
    if ":" not in entry:
        as_array = _value(f"[{entry}]")
        return Range(
            as_array if isinstance(as_array, list) else [_value(part.strip()) for part in entry.split(",")], "choice"
        )
    low, high, *rest = (_value(part.strip()) for part in entry.split(":"))
    is_ordered = all(isinstance(end, int | float) for end in (low, high)) and low < high
    if not is_ordered or rest not in ([], ["log"]) or (rest and low <= 0):
        raise WavesmithError(f"--search {key}={entry}: expected {_FORMS}. LOW must be below HIGH, and above 0 for log.")
    return Range([low, high], "log" if rest else "linear")


def _value(text: str) -> Any:
    return parse_override(f"value={text}")[1]
