"""Settings of how DATA is read."""

from dataclasses import replace
from typing import Literal

from wavesmith.data.recording import Part, ReadOptions
from wavesmith.settings import Section


class FolderSettings(Section):
    layout: Literal["auto", "folders"] = "auto"
    """auto recognises train, valid and test folders, and Hugging Face's metadata.csv. With folders, the first folder
    is always the label."""

    def read_options(self, part: Part) -> ReadOptions:
        return ReadOptions(part, plain_folders=self.layout == "folders")


class LabelledDataSettings(FolderSettings):
    label_column: str | None = None
    """The manifest's column that holds the labels, or the speakers. Unset finds it by its name."""
    group_column: str | None = None
    """The column that holds the groups, which every split keeps whole. Unset finds it by its name."""

    def read_options(self, part: Part) -> ReadOptions:
        columns = (self.label_column, self.group_column)
        options = replace(super().read_options(part), label_column=self.label_column, group_column=self.group_column)
        return options if part == "train" else replace(options, optional_columns=columns)
