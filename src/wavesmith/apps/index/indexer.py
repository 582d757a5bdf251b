"""How one kind of model fills an index."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from wavesmith.apps.index.editor import Editor
from wavesmith.apps.index.records import Indexed
from wavesmith.inference.audio_work import AudioWork
from wavesmith.models.store import SavedModel


@dataclass(frozen=True)
class Indexer:
    holds: Literal["sounds", "voices"]
    unit: str
    """What the rows of vectors are."""
    model: SavedModel
    """The index gets a copy."""
    work: AudioWork[Indexed]
    """Its codec is AS_INDEXED. An index that was made with other `settings` is refused."""
    finish: Callable[[Editor], None] = lambda editor: None
    """Called at the end of each command, once the index is up to date."""

    @property
    def name(self) -> str:
        return self.model.card.imported or str(self.model.folder)
