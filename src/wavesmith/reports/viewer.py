"""The one viewer of sound: a spectrogram, a timeline and a player. templates/viewer.js draws what is made here."""

import base64
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
from markupsafe import Markup

from wavesmith.reports.playback import as_mp3, as_wav, slowing_of
from wavesmith.reports.rendering import render
from wavesmith.reports.spectrograms import spectrogram

Lanes = Mapping[str, Iterable[Sequence[Any]]]
"""The rows of a timeline by name, each with its events as start, end and label."""

MOST_COLUMNS = 16_000
"""Some browsers draw no wider picture."""
_MOST_SAMPLES_IN_A_PAGE = 240_000


class Sound(TypedDict):
    start: float
    """Seconds of the whole file."""
    end: float
    picture: str
    """A data URL, like `audio`."""
    top_hz: float
    audio: str
    slowing: float
    """The audio lasts this many times as long as the stretch."""


def short_sound(
    samples: np.ndarray, rate: int, start: float, columns: int, rows: int = 256, focus: slice = slice(None)
) -> Sound:
    """The samples in `focus` set the level."""
    slowing = slowing_of(samples, rate)
    picture = spectrogram([samples], len(samples), rate, columns, rows)
    audio = _data_url("audio/wav", as_wav(samples, round(rate / slowing), focus))
    end = start + len(samples) / rate
    return Sound(
        start=start,
        end=end,
        picture=_data_url("image/png", picture.png),
        top_hz=picture.top_hz,
        audio=audio,
        slowing=slowing,
    )


def long_sound(
    blocks: Callable[[], Iterable[np.ndarray]], rate: int, start: float, columns: int, rows: int = 128
) -> Sound:
    """It never holds all the samples, and its audio is compressed."""
    length = sum(map(len, blocks()))
    slowing = slowing_of(next(iter(blocks())), rate)
    picture = spectrogram(blocks(), length, rate, min(columns, MOST_COLUMNS), rows)
    audio = _data_url("audio/mpeg", as_mp3(blocks, round(rate / slowing)))
    end = start + length / rate
    return Sound(
        start=start,
        end=end,
        picture=_data_url("image/png", picture.png),
        top_hz=picture.top_hz,
        audio=audio,
        slowing=slowing,
    )


def viewer(
    samples: np.ndarray, rate: int, start: float = 0.0, lanes: Lanes | None = None, labels: Sequence[str] = ()
) -> Markup:
    """A short excerpt for a report. A label has the colour of its place in `labels`."""
    if not len(samples):
        return Markup()
    sound = short_sound(samples[:_MOST_SAMPLES_IN_A_PAGE], rate, start, columns=480, rows=128)
    return viewer_of(sound, lanes or {}, labels)


def viewer_of(sound: Sound, lanes: Lanes, labels: Sequence[str]) -> Markup:
    """Where scripts do not run, the picture and the browser's own player remain."""
    colours = {label: number for number, label in enumerate(labels)}
    timeline = [
        {"name": name, "marks": [{"start": a, "end": b, "label": c, "colour": colours.get(c, 0)} for a, b, c in own]}
        for name, own in lanes.items()
    ]
    view = {name: value for name, value in sound.items() if name not in ("picture", "audio")} | {"lanes": timeline}
    return render("viewer", view=view, picture=Markup(sound["picture"]), audio=Markup(sound["audio"]))


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
