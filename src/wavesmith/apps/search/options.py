"""The options of `search`. This is read for `--help`, so it imports nothing heavy."""

from typing import Annotated, Literal, TypedDict

from wavesmith.options import Flag


class SearchOptions(TypedDict, total=False):
    top: Annotated[int | None, Flag("the most hits; default: 100", "N", least=1)]
    per_file: Annotated[int | None, Flag("the most hits from one file; default: a fifth of --top", "N", least=1)]
    device: Annotated[Literal["auto", "cpu", "cuda"], Flag("default: auto")]
    verbatim: Annotated[bool, Flag("put no apostrophe before text that looks like a formula")]
    overwrite: Annotated[bool, Flag("replace a file that you have edited, or that Wavesmith did not write")]
