"""NIST's RTTM, which lists who speaks when, and UEM, which lists the regions that are scored."""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from wavesmith.errors import WavesmithError
from wavesmith.files import read_text
from wavesmith.metrics.diarization import Span, Turn

_TURN = "SPEAKER RECORDING 1 ONSET DURATION <NA> <NA> NAME <NA> <NA>"
_REGION = "RECORDING 1 START END"
_TYPES = "SEGMENT NOSCORE NO_RT_METADATA LEXEME NON-LEX NON-SPEECH FILLER EDIT IP SU CB A/P SPKR-INFO"
_OTHER_TYPES = frozenset(_TYPES.split())


def as_field(name: str) -> str:
    """Fields are divided by white space, so a name can hold none."""
    return re.sub(r"\s", "_", unicodedata.normalize("NFC", name))


def read_rttm(path: Path) -> dict[str, list[Turn]]:
    """The turns of each recording."""
    turns: dict[str, list[Turn]] = {}
    for where, fields in _lines(path):
        if fields[0].upper() in _OTHER_TYPES:
            continue
        if fields[0].upper() != "SPEAKER" or not 8 <= len(fields) <= 10 or not _ends_as_a_turn(fields[8:]):
            raise WavesmithError(f"{where}: is not of the form `{_TURN}`. Names cannot hold spaces.")
        start = _seconds(fields[3], where)
        turns.setdefault(fields[1], []).append(Turn(start, start + _seconds(fields[4], where), fields[7]))
    return turns


def read_uem(path: Path) -> dict[str, list[Span]]:
    """The regions of each recording."""
    regions: dict[str, list[Span]] = {}
    for where, fields in _lines(path):
        if len(fields) != 4:
            raise WavesmithError(f"{where}: is not of the form `{_REGION}`. Names cannot hold spaces.")
        start, end = (_seconds(field, where) for field in fields[2:])
        if end < start:
            raise WavesmithError(f"{where}: ends before it starts. The form is `{_REGION}`.")
        regions.setdefault(fields[0], []).append((start, end))
    return regions


def rttm_text(turns: Mapping[str, Sequence[Turn]]) -> str:
    return "".join(
        f"SPEAKER {as_field(name)} 1 {start:.3f} {end - start:.3f} <NA> <NA> {as_field(speaker)} <NA> <NA>\n"
        for name, own in turns.items()
        for start, end, speaker in own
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
