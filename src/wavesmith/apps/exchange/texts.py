"""A sheet as the text of each tool's file."""

import json
from dataclasses import replace
from pathlib import Path

from wavesmith.apps.exchange.sheets import EVENTS_TIER, SPEECH, TEXT, Sheet, writable, written_label
from wavesmith.audio.decode import SAMPLE_RATE, AudioFile
from wavesmith.data.formats.audacity import audacity_text
from wavesmith.data.formats.elan import elan_text
from wavesmith.data.formats.raven import raven_text
from wavesmith.data.formats.subtitles import Cue, srt_text, vtt_text
from wavesmith.data.formats.textgrid import textgrid_text
from wavesmith.data.formats.tiers import Tiers, laid_out, marked
from wavesmith.timed import Annotation

ENDINGS = {
    "raven": ".Table.1.selections.txt",
    "audacity": ".txt",
    "elan": ".eaf",
    "praat": ".TextGrid",
    "srt": ".srt",
    "vtt": ".vtt",
    "json": ".json",
}
SETTINGS = "cue_settings"


def format_of(path: Path) -> str | None:
    """By its ending."""
    if path.name.lower().endswith(".selections.txt"):
        return "raven"
    return next((name for name, ending in ENDINGS.items() if path.suffix.lower() == ending.lower()), None)


def with_band(sheet: Sheet) -> Sheet:
    if sheet.highest_hz:
        return sheet
    return sheet._replace(highest_hz=(AudioFile(_audio(sheet)).header().rate or SAMPLE_RATE) / 2)


def text_of(sheet: Sheet, kind: str, are_turns: bool, out: Path) -> str:
    if kind == "json":
        return json.dumps(sheet.transcript, ensure_ascii=False, indent=1) + "\n"
    if kind in ("srt", "vtt"):
        cues = [Cue(m.start, m.end, m.cells.get(TEXT, ""), m.label, m.cells.get(SETTINGS, "")) for m in sheet.marks]
        return srt_text(cues) if kind == "srt" else vtt_text(cues)
    if kind == "elan":
        return elan_text(_tiers(sheet, are_turns, "", digits=3), _audio(sheet), out)
    if kind == "praat":
        seconds = AudioFile(_audio(sheet)).header().seconds
        return textgrid_text(_tiers(sheet, are_turns, SPEECH, digits=6), seconds or 1)
    marks = [Annotation(m.start, m.end, written_label(m.label, are_turns), m.score, "", m.channel) for m in sheet.marks]
    if kind == "raven":
        return raven_text(marks, sheet.highest_hz)
    has_several = len({mark.channel for mark in marks}) > 1
    return audacity_text(replace(own, label=marked(own.name, own.channel if has_several else None)) for own in marks)


def _tiers(sheet: Sheet, are_turns: bool, no_text: str, digits: int) -> Tiers:
    """Each speaker has a tier, whose text is what they say. Events share one, and their text is their label."""
    named = []
    for mark in sheet.marks:
        label = written_label(mark.label, are_turns)
        start = round(mark.start, digits)
        end = max(round(mark.end, digits), round(start + 10**-digits, digits))
        if are_turns:
            text = writable(mark.cells.get(TEXT, "")).strip() or no_text
            named.append((label, Annotation(start, end, text, channel=mark.channel)))
        else:
            named.append((EVENTS_TIER, Annotation(start, end, label, channel=mark.channel)))
    return laid_out(named) or {"speaker1" if are_turns else EVENTS_TIER: []}


def _audio(sheet: Sheet) -> Path:
    return Path(sheet.parts[0].recording.path)
