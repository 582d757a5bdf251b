"""The options for other tools' files. This is read for `--help`, so it imports nothing heavy."""

from pathlib import Path
from typing import Annotated, Literal, TypedDict

from wavesmith.options import Flag


class FormatOptions(TypedDict, total=False):
    format: Annotated[
        Literal["audacity", "raven", "elan", "praat"] | None,
        Flag("where --out is a folder, of each recording's file; default for events: Audacity's and Raven's"),
    ]


class TranscriptOptions(TypedDict, total=False):
    format: Annotated[
        Literal["audacity", "raven", "elan", "praat", "srt", "vtt", "json"] | None,
        Flag("where --out is a folder, of each recording's file"),
    ]
    transcript: Annotated[
        str | Path | None,
        Flag("Whisper's JSON, SRT or WebVTT to put the speakers on; or a folder of them, named like the audio", "FILE"),
    ]


class ConvertOptions(FormatOptions, total=False):
    recordings: Annotated[str | Path | None, Flag("where the audio is, if it is not found", "FOLDER")]
    label_column: Annotated[str | None, Flag("the tier, or Raven's column, that holds the labels", "NAME")]
    verbatim: Annotated[bool, Flag("put no apostrophe before text that looks like a formula")]
    overwrite: Annotated[bool, Flag("replace a file that you have edited, or that Wavesmith did not write")]
