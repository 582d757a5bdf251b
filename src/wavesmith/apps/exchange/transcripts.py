"""Putting speakers on a transcript: Whisper's JSON in its usual forms, SRT or WebVTT."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wavesmith.apps.exchange.sheets import TEXT, Mark
from wavesmith.apps.exchange.texts import SETTINGS
from wavesmith.data.formats.subtitles import read_subtitles
from wavesmith.errors import WavesmithError
from wavesmith.files import read_json
from wavesmith.timed import Annotation

SUFFIXES = (".json", ".srt", ".vtt")
"""In the order of preference, since Whisper writes all three and only the first has words."""

_LISTS = ("segments", "transcription", "chunks")
"""Where the segments are for Whisper and its ports, for whisper.cpp, and for Transformers."""
_REACH_SECONDS = 2
"""Text that is further than this from any turn gets no speaker."""

Entry = dict[str, Any]


class _Span(NamedTuple):
    start: float
    end: float
    text: str
    entry: Entry
    """Its place in the document."""


class Transcript:
    """`document` is the JSON that was read. `attribute` adds a `speaker` to its segments and words."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in SUFFIXES:
            raise WavesmithError(f"--transcript {path}: must end in .json, .srt or .vtt.")
        self.document = read_json(path) if path.suffix.lower() == ".json" else _as_document(path)
        try:
            self._segments = _segments_of(self.document)
        except (TypeError, ValueError, LookupError, AttributeError, StopIteration) as error:
            raise WavesmithError(
                f"{path}: is not Whisper's JSON, which has a list of segments, each with a start, an end and text."
            ) from error

    @property
    def last_start(self) -> float:
        return max((segment.start for segment, _ in self._segments), default=0)

    def attribute(self, turns: Sequence[Annotation]) -> list[Mark]:
        """A segment whose words have times is divided where the speaker changes. Any other goes to who speaks most."""
        speakers = _Speakers(turns)
        marks = []
        for segment, words in self._segments:
            main = speakers.during(segment.start, segment.end)
            segment.entry["speaker"] = main[0] or None
            # Each piece has its place in the text, its first and last times, and its speaker.
            pieces = [(0, segment.start, segment.start, main)]
            for number, (place, word) in enumerate(_placed(words, segment.text)):
                current = pieces[-1][3]
                speaker = speakers.during(word.start, word.end, current)
                if not speaker[0]:
                    speaker = current
                word.entry["speaker"] = speaker[0] or None
                if number and speaker != current:
                    pieces.append((place, word.start, word.end, speaker))
                else:
                    pieces[-1] = (*pieces[-1][:2], word.end, speaker)
            pieces[-1] = (*pieces[-1][:2], segment.end, pieces[-1][3])
            places = [*(piece[0] for piece in pieces), len(segment.text)]
            for (first, last), (_, start, end, (name, channel)) in zip(pairwise(places), pieces, strict=True):
                if text := segment.text[first:last].strip():
                    cells = {TEXT: text, SETTINGS: segment.entry.get(SETTINGS, "")}
                    marks.append(Mark(start, max(start, end), name, None, channel, cells))
        return marks


_Speaker = tuple[str, int | None]
"""A name and a channel."""


class _Speakers:
    def __init__(self, turns: Sequence[Annotation]) -> None:
        self._speakers = [(turn.speaker, turn.channel) for turn in turns]
        self._starts = np.array([turn.start for turn in turns])
        self._ends = np.array([turn.end for turn in turns])

    def during(self, start: float, end: float, favoured: _Speaker | None = None) -> _Speaker:
        """Who speaks for longest, or else nearest. Where two speak throughout, the `favoured` one goes on."""
        shared = np.minimum(self._ends, max(end, start + 1e-3)) - np.maximum(self._starts, start)
        seconds: Counter[_Speaker] = Counter()
        for place in np.flatnonzero(shared > 0):
            seconds[self._speakers[place]] += shared[place]
        if seconds:
            return max(seconds, key=lambda speaker: (round(seconds[speaker], 3), speaker == favoured))
        if len(shared) and shared.max() > -_REACH_SECONDS:
            return self._speakers[shared.argmax()]
        return "", None


def _as_document(path: Path) -> Entry:
    segments = []
    for cue in read_subtitles(path):
        settings = {SETTINGS: cue.settings} if cue.settings else {}
        segments.append({"start": cue.start, "end": cue.end, "text": cue.text, **settings})
    return {"segments": segments}


def _segments_of(document: Any) -> list[tuple[_Span, list[_Span]]]:
    """Each with those of its words that have times. OpenAI's service lists all the words apart from the segments."""
    whole: Entry = {"segments": document} if isinstance(document, list) else document
    loose = _timed_words(whole)
    if loose and not whole.get("segments"):
        return [(_Span(loose[0].start, loose[-1].end, whole["text"], whole), loose)]
    segments = [_span(entry) for entry in next(whole[name] for name in _LISTS if name in whole)]
    words = [_timed_words(segment.entry) for segment in segments]
    starts = [segment.start for segment in segments]
    for word in loose if not any(words) else ():
        words[max(bisect_right(starts, (word.start + word.end) / 2) - 1, 0)].append(word)
    return list(zip(segments, words, strict=True))


def _timed_words(entry: Entry) -> list[_Span]:
    return [_span(word) for word in entry.get("words") or () if word.get("start") is not None]


def _span(entry: Entry) -> _Span:
    if "offsets" in entry:
        start, end = (entry["offsets"][edge] / 1000 for edge in ("from", "to"))
    else:
        start, end = entry.get("timestamp") or (entry["start"], entry["end"])
    # Transformers gives no end to text that the recording cuts off.
    end = start + 1 if end is None else end
    if not (math.isfinite(start) and math.isfinite(end)):
        raise ValueError(entry)
    return _Span(max(start, 0), max(start, end, 0), entry["word" if "word" in entry else "text"].strip(), entry)


def _placed(words: list[_Span], text: str) -> list[tuple[int, _Span]]:
    """Where each word starts in the text, with any quote that opens before it. The text may have more punctuation."""
    placed = []
    passed = 0
    for word in words:
        found = text.find(word.text, passed)
        if found >= 0:
            placed.append((text.rfind(" ", passed, found) + 1 or found, word))
            passed = found + len(word.text)
    return placed
