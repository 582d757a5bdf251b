"""Which spellings of a label or a name are one, and which values name nothing."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from wavesmith.data.accents import composed, narrow
from wavesmith.data.recording import LABEL_SEPARATOR, LabelRule, Listing, ReadOptions
from wavesmith.errors import WavesmithError, some_of
from wavesmith.notices import Notice

MISSING = frozenset(
    {"None", "nan", "NaN", "NAN", "NaT", "<NA>", "null", "NULL", "N/A", "n/a"}
    | {"#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
)
"""What programs print for a missing value. `none`, `Nan` and `NA` are names that people choose."""
AS_WRITTEN = "--set data.labels=as_written"

_SPACE_APART_FROM_NUMBERS = re.compile(r"(?<![0-9]) | (?![0-9])")
_WHOLE = re.compile(r"[-+]?[0-9]+(?:[.,]0*)?")
_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+(?:[eE][-+]?[0-9]+)?")
_DATE = r"(?:[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4}|(?:[0-9]{1,2}/){2}[0-9]{2})"
_CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?(?:[.,][0-9]+)?(?: ?[AP]M|Z|[-+][0-9:]+)?"
_DATE_OR_TIME = re.compile(rf"{_DATE}(?:[ T_]+{_CLOCK})?|{_CLOCK}")
_MOST_GRADES = 5
_MOST_LEVELS = 9
_FEW_ROWS_A_VALUE = 5


class CaseInDoubt(WavesmithError):
    """Names differ only in letter case, and may be meant to."""


def tidy(name: str) -> str:
    return " ".join(composed(name).split())


def name_key(name: str) -> str:
    """Equal for names that differ only in spaces, in letter case or in how an accent is encoded."""
    return _without_spaces(name).casefold()


def one_spelling(counts: Mapping[str, int], rule: LabelRule, source: Path) -> dict[str, str]:
    """For each name that is to be written otherwise, the commonest spelling of it."""
    key = {"as_written": composed, "keep_case": _without_spaces}.get(rule, name_key)
    alike = defaultdict(list)
    for name in counts:
        alike[key(name)].append(name)
    twins = [sorted(names) for names in alike.values() if len(names) > 1]
    doubtful = [names for names in twins if len(set(map(_with_lone_capitals, names))) > 1]
    if rule == "auto" and doubtful:
        raise CaseInDoubt(
            f"{source}: letter case may carry meaning in {some_of(' and '.join(names) for names in doubtful)}. "
            "Give --set data.labels=keep_case to keep them apart, or --set data.labels=ignore_case to join them."
        )
    plain = composed if rule == "as_written" else tidy
    spellings = {} if rule == "as_written" else {name: tidy(name) for name in counts}
    for names in twins:
        commonest = max(names, key=lambda name: (counts[name], name == narrow(name), not name.isupper()))
        spellings |= dict.fromkeys(names, plain(commonest))
    return {name: spelling for name, spelling in spellings.items() if name != spelling}


def spelling_warnings(spellings: Mapping[str, str], source: Path) -> list[str]:
    changes = [f"{name!r} as {new!r}" for name, new in spellings.items() if new and tidy(name) != new]
    warnings: list[str] = []
    if changes:
        text = f"{source}: read {some_of(changes)}, as they differ only in spaces or letter case."
        warnings.append(Notice("labels", text))
    if missing := [name for name, new in spellings.items() if not new]:
        text = f"{source}: {some_of(missing)} was read as a missing value. If it is a name, give {AS_WRITTEN}."
        warnings.append(Notice("labels", text))
    return warnings


def slip_warnings(names: Collection[str], source: Path) -> list[str]:
    slips = [f"{name} and {name[:-1]}" for name in sorted(names) if name[-1:] in (".", ",") and name[:-1] in names]
    text = f"{source}: labels that differ only in a last full stop or comma are different classes: {some_of(slips)}."
    return [Notice("labels", text)] if slips else []


def with_clean_names(listing: Listing, options: ReadOptions) -> Listing:
    """Each label, speaker and session has one spelling, and missing values are empty."""
    recordings = listing.recordings
    warnings = list(listing.warnings)
    for field in ("label", "speaker", "session"):
        cells = Counter(getattr(recording, field) for recording in recordings)
        spellings = _spellings(cells, options.labels, listing.source)
        if field == "label" and not options.plain_folders:
            warnings += slip_warnings(cells.keys() - {""}, listing.source)
        if not spellings:
            continue
        changed: dict[str, Any] = {cell: _respelled(cell, spellings) for cell in cells}
        recordings = [r._replace(**{field: changed[getattr(r, field)]}) for r in recordings]
        # Where a model is only run, nothing depends on the names.
        if not options.plain_folders:
            warnings += spelling_warnings(spellings, listing.source)
    return replace(listing, recordings=recordings, warnings=warnings)


def rule_for_test(trained: LabelRule | None, classes: Collection[str]) -> LabelRule:
    """Test data is read as the model's own was. A model that states no rule shows it by its classes."""
    if trained is None and (len(set(map(name_key, classes))) < len(classes) or not MISSING.isdisjoint(classes)):
        return "as_written"
    return "ignore_case" if trained is None or trained == "auto" else trained


def kind_of_measure(values: Collection[str]) -> str | None:
    """`dates or times` or `measurements`, if that is what these values are. Numbered classes are neither."""
    distinct = set(values)
    if not distinct:
        return None
    if all(map(_DATE_OR_TIME.fullmatch, distinct)):
        return "dates or times"
    if not all(map(_NUMBER.fullmatch, distinct)):
        return None
    if not all(map(_WHOLE.fullmatch, distinct)):
        are_grades = len(distinct) <= _MOST_GRADES and len(values) >= 2 * len(distinct)
        return None if are_grades else "measurements"
    numbers = [float(value.replace(",", ".")) for value in distinct]
    are_numbered = min(numbers) >= -1 and max(numbers) <= 2 * len(numbers)
    are_rare = len(distinct) > _MOST_LEVELS and len(values) < _FEW_ROWS_A_VALUE * len(distinct)
    return "measurements" if are_rare and not are_numbered else None


def refuse_measures(labels: Collection[str], source: Path) -> None:
    if kind := kind_of_measure(labels):
        distinct = sorted(set(labels))
        raise WavesmithError(
            f"{source}: its labels are {kind}, and not classes: {len(distinct):,} values such as "
            f"{some_of(distinct, 3)}. To predict a number, use `wavesmith train regressor`. Otherwise choose another "
            f"--label-column, or group the values into named classes. If each is a class, give {AS_WRITTEN}."
        )


def refuse_several(labels: Iterable[str], source: Path, remedy: str) -> None:
    if joined := sorted({label for label in labels if LABEL_SEPARATOR in label}):
        raise WavesmithError(f"{source}: some clips have several labels, such as {some_of(joined, 3)}. {remedy}")


def _without_spaces(name: str) -> str:
    return _SPACE_APART_FROM_NUMBERS.sub("", narrow(tidy(name)))


def _with_lone_capitals(name: str) -> str:
    """A capital that neither starts a word nor stands among capitals, as in `A` and `sylA`, may be a symbol."""
    padded = f" {narrow(tidy(name))} "
    letters = (
        letter if not before.isupper() and not after.isalpha() else letter.casefold()
        for before, letter, after in zip(padded, padded[1:], padded[2:], strict=False)
    )
    return _without_spaces("".join(letters))


def _spellings(cells: Mapping[str, int], rule: LabelRule, source: Path) -> dict[str, str]:
    if rule == "as_written":
        return one_spelling(cells, rule, source)
    counts: Counter[str] = Counter()
    for cell, count in cells.items():
        counts.update(dict.fromkeys(_names_in(cell), count))
    missing = {name: "" for name in sorted(MISSING) if counts.pop(name, 0)}
    return missing | one_spelling(counts, rule, source)


def _names_in(cell: str) -> list[str]:
    if LABEL_SEPARATOR not in cell:
        return [cell]
    return [name.strip() for name in cell.split(LABEL_SEPARATOR)]


def _respelled(cell: str, spellings: Mapping[str, str]) -> str:
    if cell in spellings:
        return spellings[cell]
    if spellings.keys().isdisjoint(_names_in(cell)):
        return cell
    names = dict.fromkeys(spellings.get(name, name) for name in _names_in(cell))
    return LABEL_SEPARATOR.join(filter(None, names))
