"""The options of `search`. This is read for `--help`, so it imports nothing heavy."""

from typing import Annotated, Any, Literal, TypedDict

from wavesmith.options import Flag


class VoiceSearchOptions(TypedDict, total=False):
    gallery: Annotated[Any, Flag("voices: an EXAMPLE may be the name of someone enrolled in it", "GALLERY")]
    false_accept: Annotated[
        float | None,
        Flag(
            "voices: the share of other speakers who are taken; default: 0.01, and less in a large index",
            "RATE",
            least=0,
            most=1,
            is_strict=True,
        ),
    ]
    threshold: Annotated[float | None, Flag("voices: the least score, set by hand", "SCORE", least=-1, most=1)]
    one_voice: Annotated[bool, Flag("voices: one person speaks in each example, even if it sounds like several")]


class SearchOptions(VoiceSearchOptions, total=False):
    top: Annotated[int | None, Flag("the most hits; default: 100, or all of a voice's", "N", least=1)]
    per_file: Annotated[
        int | None, Flag("the most hits from one file; default for sounds: a fifth of --top", "N", least=1)
    ]
    device: Annotated[Literal["auto", "cpu", "cuda"], Flag("default: auto")]
    verbatim: Annotated[bool, Flag("put no apostrophe before text that looks like a formula")]
    overwrite: Annotated[bool, Flag("replace a file that you have edited, or that Wavesmith did not write")]
