"""Labels that are numbers, as people type them: with decimal commas, marks between thousands, and units."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wavesmith.console import warn
from wavesmith.data.accents import narrow
from wavesmith.data.corpus import Corpus, describe_problems
from wavesmith.data.recording import Problem
from wavesmith.errors import WavesmithError, some_of

_BLANKS = {"", "-", "--", "---", "?", ".", "na", "n/a", "n.a.", "#n/a", "nan", "none", "null", "unknown", "missing"}
_DASHES = str.maketrans("\u2212\u2013\u2014\u2019", "---'")
_CELL = re.compile(
    r"(?P<sign>[-+]?) ?(?P<currency>[$£€¥]?) ?(?P<digits>[0-9](?:[0-9.,]|[ '](?=[0-9]{3}))*|[.,][0-9]+)"
    r"(?P<exponent>[eE][-+]?[0-9]+)? ?"
    r"(?P<unit>(?:[^\W\d_]|[%‰°$£€¥/]|(?<= )1/)(?:[^0-9;]|(?<=[ms^-])[1-3](?![0-9]))*)?"
)
_OTHER_MARK = {".": ",", ",": "."}
_LARGEST = 1e30
"""A model computes in single precision."""
_OTHER_MAGNITUDE = 20


class Numbers(NamedTuple):
    values: np.ndarray
    unit: str
    """Empty if the cells state none."""


def with_numbers(corpus: Corpus) -> Corpus:
    """Without the clips whose cell is blank. The other labels get one spelling, so that any part reads as the whole."""
    is_blank = [_plain(recording.label).lower() in _BLANKS for recording in corpus.recordings]
    if all(is_blank):
        raise WavesmithError(
            f"{corpus.source}: the recordings have no numbers. Name a manifest's column of them with --label-column."
        )
    blanks = [Problem(corpus.recordings[row].id, "unlabelled", "has no number") for row in np.flatnonzero(is_blank)]
    if blanks:
        warn(f"{corpus.source}: {describe_problems(blanks)}")
    filled = corpus.select(np.flatnonzero(np.logical_not(is_blank)))
    values, unit = numbers_of(filled)
    spelled = [f"{value!r} {unit}".strip() for value in values.tolist()]
    recordings = [r._replace(label=label) for r, label in zip(filled.recordings, spelled, strict=True)]
    return replace(filled, recordings=recordings, problems=corpus.problems + blanks)


def numbers_of(corpus: Corpus) -> Numbers:
    recordings = corpus.recordings
    try:
        return read_numbers([recording.label for recording in recordings], [recording.id for recording in recordings])
    except ValueError as error:
        raise WavesmithError(f"{corpus.source}: {error}") from error


def read_numbers(cells: Sequence[str], names: Sequence[str]) -> Numbers:
    """One column's cells, which together show what a mark means. Raises ValueError, with the name of a faulty row."""
    matches = []
    for cell, name in zip(cells, names, strict=True):
        match = _CELL.fullmatch(_plain(cell))
        if match is None or not _readings(match["digits"]):
            raise ValueError(
                f"{name} has {cell!r}, which is not a number. Write one such as 1500 or 2.5, or leave the cell blank. "
                "--label-column chooses another column."
            )
        matches.append(match)
    mark = _decimal_mark([match["digits"] for match in matches])
    values = []
    for match, cell, name in zip(matches, cells, names, strict=True):
        readings = _readings(match["digits"])
        if len(set(readings.values())) > 1 and mark is None:
            raise ValueError(
                f"{name} has {cell!r}, which may be {readings['.']} or {readings[',']}. "
                "Write the column with a decimal point, and with no mark between thousands."
            )
        digits = readings.get(mark or ".") or min(readings.values())
        values.append(float(match["sign"] + digits + (match["exponent"] or "")))
        if not math.fabs(values[-1]) < _LARGEST:
            raise ValueError(f"{name} has {cell!r}, which is too large. The limit is {_LARGEST:g}.")
    units = [(match["currency"] + (match["unit"] or "")).strip() for match in matches]
    return Numbers(np.array(values), _one_unit(units, np.array(values), cells, names))


def unit_key(unit: str) -> str:
    """Equal for spellings of one unit. Only in milli and mega does the letter case matter."""
    plain = unit.replace(" ", "").rstrip(".")
    is_prefixed = re.fullmatch(r"[mM](?:W|Pa|Hz|V|A|N|J|g|Ω)", plain)
    return plain if is_prefixed else plain.casefold()


def _plain(cell: str) -> str:
    return " ".join(narrow(cell).translate(_DASHES).split())


def _readings(digits: str) -> dict[str, str]:
    """The digits as Python writes them, for each decimal mark under which they make sense."""
    readings = {}
    for mark, other in _OTHER_MARK.items():
        whole, _, fraction = digits.partition(mark)
        is_grouped = re.fullmatch(rf"[1-9][0-9]{{0,2}}(?:[{other} '][0-9]{{3}})+", whole)
        if (is_grouped or re.fullmatch("[0-9]*", whole)) and re.fullmatch("[0-9]*", fraction):
            readings[mark] = f"{re.sub('[^0-9]', '', whole)}.{fraction}".rstrip(".")
    return readings


def _decimal_mark(column: Sequence[str]) -> str | None:
    """For cells such as 1,500 and 1.500. None if the column does not show it."""
    readings = {digits: _readings(digits) for digits in column}
    shown = {min(own) for own in readings.values() if len(own) == 1}
    doubtful = [digits for digits, own in readings.items() if len(set(own.values())) > 1]
    written = {"," if "," in digits else "." for digits in doubtful}
    if len(shown) > 1:
        return None
    if shown == written:
        return min(shown, default=None)
    if shown:
        # The mark then divides thousands, if any other cell is near that size. Otherwise two people typed the column.
        certain = [float(min(own.values())) for digits, own in readings.items() if digits not in doubtful]
        return min(shown) if max(certain) >= 100 else None
    # Programs write 1.500 for one and a half, but beside 950 it may be a German 1500.
    has_hundreds = any(digits.isdecimal() and len(digits) >= 3 for digits in readings)
    return "." if written == {"."} and not has_hundreds else None


def _one_unit(units: list[str], values: np.ndarray, cells: Sequence[str], names: Sequence[str]) -> str:
    stated = Counter(filter(None, units))
    if not stated:
        return ""
    remedy = "Write every number in one unit."
    if len(set(map(unit_key, stated))) > 1:
        raise ValueError(f"its numbers have several units: {some_of(stated)}. {remedy}")
    has_unit = np.array(list(map(bool, units)))
    if not has_unit.all():
        # A few letters among bare numbers may be a slip, and 1.2k beside 900 is of another size.
        sizes = sorted(float(np.median(np.abs(values[rows]))) for rows in (has_unit, ~has_unit))
        if has_unit.mean() < 0.5 or sizes[1] > _OTHER_MAGNITUDE * sizes[0]:
            row = int(has_unit.argmax())
            raise ValueError(f"{names[row]} has {cells[row]!r}, and other rows have no unit. {remedy}")
    return stated.most_common(1)[0][0]
