"""Wavesmith: from a folder of recordings to a trained model and an honest evaluation.

The names here, and the methods of what `load` returns, are the public interface. Submodules are internal.
"""

from typing import TYPE_CHECKING, Any

from wavesmith.errors import WavesmithError

if TYPE_CHECKING:
    from wavesmith.api import export_model, import_model, inspect, load, train

__all__ = ["WavesmithError", "export_model", "import_model", "inspect", "load", "train"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` does not wait for NumPy and FFmpeg.
    if name not in __all__:
        raise AttributeError(f"module 'wavesmith' has no attribute {name!r}")
    from wavesmith import api

    return getattr(api, name)
