"""Settings of how DATA is read."""

import re
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, field_validator

from wavesmith.audio.decode import MAX_RATE, MIN_RATE
from wavesmith.data.name_fields import FIELD, NO_FIELD
from wavesmith.data.recording import LabelRule, Part, ReadOptions
from wavesmith.settings import AUTO, Section


class FolderSettings(Section):
    layout: Literal["auto", "folders"] = "auto"
    """auto recognises train, valid and test folders, and Hugging Face's metadata.csv. With folders, the first folder
    is always the label."""
    check_band: bool = True
    """Whether training listens to the labelled sounds first. It stops if the model cannot hear them, and has the
    model leave out recordings whose rate cannot hold them."""
    legacy_split: bool = False
    """Set for a run that an earlier release began, which keeps its split: a `split` column is ignored, and only
    groups and identical audio stay together."""
    rate: Annotated[float, Field(ge=MIN_RATE, le=MAX_RATE)] | None = None
    """The sample rate of sensor files, in Hz, for those that do not state their own."""
    scale: PositiveFloat | None = None
    """By which the values in sensor files are multiplied. Unset chooses a power of ten that suits the data."""

    def read_options(self, part: Part) -> ReadOptions:
        is_plain = self.layout == "folders"
        options = ReadOptions(part, labels="as_written", plain_folders=is_plain, legacy_split=self.legacy_split)
        return replace(options, sensor_scale=self.scale or 0.0)


class LabelledDataSettings(FolderSettings):
    label_column: str | None = None
    """The manifest's column that holds the labels, or the speakers. Unset finds it by its name."""
    group_column: str | None = None
    """The column that holds the groups, which every split keeps whole. Unset finds it by its name."""
    labels: LabelRule = "auto"
    """auto joins labels or names that differ only in spaces or letter case, and stops where case may carry meaning,
    as in `a` and `A`. ignore_case and keep_case settle that. as_written takes each text as a class, even `nan`, `a;b`
    or a measurement."""

    def read_options(self, part: Part) -> ReadOptions:
        columns = (self.label_column, self.group_column)
        options = replace(super().read_options(part), label_column=self.label_column, group_column=self.group_column)
        options = replace(options, labels=self.labels)
        return options if part == "train" else replace(options, optional_columns=columns)


class NameFieldSettings(Section):
    name_field: str = Field(AUTO, pattern=f"^({AUTO}|{NO_FIELD}|{FIELD})$")
    """Where no group is given, the part of each name that is the group, such as "folder 1" or "field 2 of 3". auto
    finds one that repeats, and none takes no groups from names."""


class GroupedDataSettings(NameFieldSettings, LabelledDataSettings):
    group_pattern: str | None = None
    """A regular expression that finds the group in a file's name or its whole id, such as "^(.*?)_". Its first
    bracket counts."""
    validation_share: float = Field(0.12, gt=0, le=0.5)
    """The share of the data that is held out, in whole groups, when there is no --valid."""

    @field_validator("group_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"is not a regular expression: {error}") from error
        return pattern
