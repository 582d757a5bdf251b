"""The options of `summarise`. This is read for `--help`, so it imports nothing heavy."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, TypedDict

from wavesmith.options import Flag

GROUPINGS = ("site", "folder", "recording", "month", "date", "hour")


class ClockOptions(TypedDict, total=False):
    date_order: Annotated[
        Literal["ymd", "dmy", "mdy"] | None, Flag("of year, month and day in file names that could be read two ways")
    ]
    name_format: Annotated[str | None, Flag("where file names hold the time, such as %j_%Y_%H%M", "FORMAT")]
    time_zone: Annotated[
        str | None, Flag("of the dates and hours, such as Europe/Madrid or UTC-5; default: the recorders'", "ZONE")
    ]
    recorder_zone: Annotated[str | None, Flag("of recordings that do not state their own", "ZONE")]


class SummariseOptions(ClockOptions, total=False):
    by: Annotated[
        str | Sequence[str] | None, Flag(f"any of {', '.join(GROUPINGS)}, joined by commas; default: folder", "COLUMNS")
    ]
    threshold: Annotated[float | None, Flag("count only the rows that score at least this", "SCORE")]
    precision: Annotated[
        float | None,
        Flag("take each label's threshold for this precision from the reviewed sample", "P", 0, 1, is_strict=True),
    ]
    recordings: Annotated[
        str | Path | None, Flag("the folder or manifest that was analysed, if it has moved or is not known", "INPUT")
    ]
    verbatim: Annotated[bool, Flag("put no apostrophe before text that looks like a formula")]
    overwrite: Annotated[bool, Flag("replace a file that you have edited, or that Wavesmith did not write")]
