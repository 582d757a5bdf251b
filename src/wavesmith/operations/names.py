"""What a recording is called in an RTTM file, and in the names of its label files."""

import os
from collections.abc import Sequence
from pathlib import Path

from wavesmith.data.recording import Recording


class RecordingNames:
    """A recording in a folder keeps its subfolders. One that was given by itself is known by its file's name alone,
    as other tools expect, unless another has that name too."""

    def __init__(self, inputs: Sequence[str | Path]) -> None:
        files = [str(source) for source in inputs if Path(source).is_file()]
        self._given = {name: Path(name).name for name in files}
        if len({Path(name).stem.casefold() for name in files}) < len(files):
            top = os.path.commonpath([Path(name).resolve().parent for name in files])
            self._given = {name: Path(name).resolve().relative_to(top).as_posix() for name in files}

    def of(self, recording: Recording) -> str:
        """With its extension, and any mark of a segment."""
        return self._given.get(recording.id, recording.id)

    def of_file(self, recording: Recording) -> str:
        """A relative path without an extension, which is the same for all segments and channels of one file."""
        file_name = os.path.basename(recording.path)  # noqa: PTH119 (pathlib would double the time of a rerun)
        name = self.of(recording)
        folder, found, _ = name.rpartition(file_name)
        is_inside = not (os.path.isabs(folder) or ":" in folder[:2] or ".." in folder.split("/"))  # noqa: PTH117
        if recording.id in self._given:
            return name.rpartition(".")[0] or name
        return (folder if found and is_inside else "") + (file_name.rpartition(".")[0] or file_name)
