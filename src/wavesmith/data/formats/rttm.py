"""NIST's RTTM, which lists who speaks when, and UEM, which lists the regions that are scored."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from wavesmith.errors import WavesmithError
from wavesmith.files import read_text
from wavesmith.timed import Annotation

_TURN = "SPEAKER RECORDING 1 ONSET DURATION <NA> <NA> NAME <NA> <NA>"
_NONE = "<NA>"
_REGION = "RECORDING 1 START END"
_TYPES = "SEGMENT NOSCORE NO_RT_METADATA LEXEME NON-LEX NON-SPEECH FILLER EDIT IP SU CB A/P SPKR-INFO"
_OTHER_TYPES = frozenset(_TYPES.split())


def as_field(name: str) -> str:
    """Fields are divided by white space, so a name can hold none."""
    return re.sub(r"\s", "_", unicodedata.normalize("NFC", name))


def as_fields(names: Iterable[str]) -> dict[str, str]:
    """The field for each name. Two names never share one."""
    fields = {name: as_field(name) for name in names}
    owners: dict[str, str] = {}
    for name, field in fields.items():
        if (other := owners.setdefault(field, name)) != name:
            raise WavesmithError(f"{other!r} and {name!r} would both be {field} in RTTM. Write a CSV, or rename one.")
    return fields


def read_rttm(path: Path) -> dict[str, list[Annotation]]:
    """The turns of each recording."""
    turns: dict[str, list[Annotation]] = {}
    for where, fields in _lines(path):
        if fields[0].upper() in _OTHER_TYPES:
            continue
        if fields[0].upper() != "SPEAKER" or not 8 <= len(fields) <= 10 or not _ends_as_a_turn(fields[8:]):
            raise WavesmithError(f"{where}: is not of the form `{_TURN}`. Names cannot hold spaces.")
        start = _seconds(fields[3], where)
        end = start + _seconds(fields[4], where)
        turns.setdefault(fields[1], []).append(Annotation(start, end, fields[7], recording=fields[1], origin=str(path)))
    return turns


def read_uem(path: Path) -> dict[str, list[Annotation]]:
    """The regions of each recording."""
    regions: dict[str, list[Annotation]] = {}
    for where, fields in _lines(path):
        if len(fields) != 4:
            raise WavesmithError(f"{where}: is not of the form `{_REGION}`. Names cannot hold spaces.")
        start, end = (_seconds(field, where) for field in fields[2:])
        if end < start:
            raise WavesmithError(f"{where}: ends before it starts. The form is `{_REGION}`.")
        regions.setdefault(fields[0], []).append(Annotation(start, end, recording=fields[0], origin=str(path)))
    return regions


def rttm_text(annotations: Iterable[Annotation]) -> str:
    turns = list(annotations)
    recordings = as_fields(turn.recording for turn in turns)
    speakers = as_fields(turn.speaker for turn in turns)
    return "".join(
        f"SPEAKER {recordings[turn.recording] or _NONE} {(turn.channel or 0) + 1} "
        f"{turn.start:.3f} {turn.end - turn.start:.3f} <NA> <NA> {speakers[turn.speaker] or _NONE} <NA> <NA>\n"
        for turn in turns
    )


def _lines(path: Path) -> Iterator[tuple[str, list[str]]]:
    for number, line in enumerate(unicodedata.normalize("NFC", read_text(path)).split("\n"), 1):
        fields = line.split()
        if fields and not fields[0].startswith((";", "#")):
            yield f"{path}, line {number}", fields


def _ends_as_a_turn(fields: list[str]) -> bool:
    """After the name come a confidence and a time. A word there is the rest of a name."""
    return all(re.fullmatch(r"<?NA>?|[-+.0-9e]+", field, re.IGNORECASE) for field in fields)


def _seconds(field: str, where: str) -> float:
    try:
        seconds = float(field.replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise WavesmithError(f"{where}: {field!r} is not a time in seconds.")
    return seconds
