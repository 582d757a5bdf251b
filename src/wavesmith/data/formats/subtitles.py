"""SRT and WebVTT."""

import html
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from wavesmith.data.formats.events import one_cell
from wavesmith.data.formats.times import parse_time
from wavesmith.errors import WavesmithError
from wavesmith.files import read_text

_TIMES = re.compile(r"\s*([0-9:.,]+)\s*-->\s*([0-9:.,]+)(?:\s+(.*))?")
_NO_CUE = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)\b")
_STYLE = re.compile(r"(</?[biu]>)")
"""The tags that both formats have."""
_TAG = re.compile(r"<[^<>]*>")


class Cue(NamedTuple):
    start: float
    end: float
    text: str
    speaker: str = ""
    settings: str = ""
    """Where WebVTT shows it."""


def srt_text(cues: Iterable[Cue]) -> str:
    blocks = []
    for number, cue in enumerate(cues, 1):
        text = ": ".join(filter(None, (one_cell(cue.speaker), _without_blank_lines(cue.text))))
        blocks.append(f"{number}\n{_clock(cue.start, ',')} --> {_clock(cue.end, ',')}\n{text}\n\n")
    return "".join(blocks)


def vtt_text(cues: Iterable[Cue]) -> str:
    """Players do not show a voice tag, so a cue with no text has its speaker's name as text too."""
    blocks = ["WEBVTT\n\n"]
    for cue in cues:
        parts = _STYLE.split(_without_blank_lines(cue.text))
        text = "".join(part if _STYLE.fullmatch(part) else html.escape(part, quote=False) for part in parts)
        if name := html.escape(one_cell(cue.speaker), quote=False):
            text = f"<v {name}>{text or name}"
        times = f"{_clock(cue.start, '.')} --> {_clock(cue.end, '.')} {cue.settings}"
        blocks.append(f"{times.strip()}\n{text}\n\n")
    return "".join(blocks)


def read_subtitles(path: Path) -> list[Cue]:
    """Either format. A line of times starts a cue, even where the blank line before it is missing."""
    lines = read_text(path).split("\n")
    is_vtt = lines[0].startswith("WEBVTT")
    cues: list[Cue] = []
    is_skipping = False
    for index, line in enumerate(lines):
        where = f"{path}, line {index + 1}"
        starts_block = index == 0 or not lines[index - 1].strip()
        is_before_times = index + 1 < len(lines) and bool(_TIMES.fullmatch(lines[index + 1]))
        is_cue_name = is_before_times and (line.strip().isdecimal() or (is_vtt and starts_block))
        if times := _TIMES.fullmatch(line):
            start, end = (parse_time(text, where) for text in times.group(1, 2))
            if end < start:
                raise WavesmithError(f"{where}: the subtitle ends before it starts.")
            cues.append(Cue(start, end, "", settings=(times[3] or "").strip() if is_vtt else ""))
            is_skipping = False
        elif is_vtt and starts_block and _NO_CUE.match(line):
            is_skipping = True
        elif line.strip() and not (is_skipping or is_cue_name):
            if not cues or re.match(r"\s*[0-9]+:[0-9]+\S*\s*-+>", line):
                raise WavesmithError(f"{where}: expected a subtitle's times, as in 00:00:01,000 --> 00:00:02,500.")
            text = _without_markup(line) if is_vtt else line
            cues[-1] = cues[-1]._replace(text=f"{cues[-1].text}\n{text}".strip())
    return cues


def _without_markup(text: str) -> str:
    return html.unescape(_TAG.sub(lambda tag: tag[0] if _STYLE.fullmatch(tag[0]) else "", text))


def _without_blank_lines(text: str) -> str:
    return "\n".join(filter(None, map(str.strip, text.splitlines())))


def _clock(seconds: float, point: str) -> str:
    whole, milliseconds = divmod(round(1000 * seconds), 1000)
    return f"{whole // 3600:02d}:{whole // 60 % 60:02d}:{whole % 60:02d}{point}{milliseconds:03d}"
