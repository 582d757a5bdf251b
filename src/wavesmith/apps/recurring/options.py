"""The options of `voices`. This is read for `--help`, so it imports nothing heavy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from wavesmith.apps.exchange.options import FormatOptions
from wavesmith.errors import WavesmithError
from wavesmith.inference.options import NamingOptions
from wavesmith.options import Flag


class VoicesOptions(NamingOptions, FormatOptions, total=False):
    gallery: Annotated[Any, Flag("name the people who are enrolled in it", "GALLERY")]
    people: Annotated[str | Path | None, Flag("gets a row for each person, with their time and a clip", "FILE.csv")]
    clips: Annotated[str | Path | None, Flag("gets each person's clip as a WAV file", "FOLDER")]
    verbatim: Annotated[bool, Flag("put no apostrophe before text that looks like a formula")]
    overwrite: Annotated[bool, Flag("replace a file that you have edited, or that Wavesmith did not write")]


@dataclass(frozen=True)
class Changes:
    """What the user says of the people, in the order in which it is done. Each is given by a label or a name."""

    split: Sequence[tuple[str, Sequence[str | Path]]] = field(default_factory=list)
    merge: Sequence[tuple[str, str]] = field(default_factory=list)
    name: Sequence[tuple[str, str]] = field(default_factory=list)
    remove: Sequence[str] = field(default_factory=list)

    @classmethod
    def of(cls, split: Any, merge: Any, name: Any, remove: Any) -> "Changes":
        """From the keywords of `wavesmith.voices`."""
        places = [(who, _listed(own)) for who, own in _pairs("--split", split)]
        return cls(places, _pairs("--merge", merge), _pairs("--name", name), _listed(remove))

    def __bool__(self) -> bool:
        return any((self.split, self.merge, self.name, self.remove))


def _pairs(flag: str, given: Any) -> list[Any]:
    pairs = list(given.items()) if isinstance(given, Mapping) else _listed(given)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise WavesmithError(f"{flag}: expected a dictionary whose keys are labels or names, or a list of pairs.")
    return pairs


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | Path | int) else list(given or ())
