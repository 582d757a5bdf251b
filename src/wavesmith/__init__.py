"""Wavesmith: from a folder of recordings to a trained model and an honest evaluation.

The names here, and the methods of what `load` returns, are the public interface. Submodules are internal.
"""

from typing import TYPE_CHECKING, Any

from wavesmith.errors import WavesmithError

if TYPE_CHECKING:
    from wavesmith.api import (
        evaluate,
        export_model,
        from_arrays,
        import_model,
        inspect,
        load,
        prepare,
        register_encoder,
        register_task,
        report,
        train,
        tune,
    )

__all__ = [
    "WavesmithError",
    "evaluate",
    "export_model",
    "from_arrays",
    "import_model",
    "inspect",
    "load",
    "prepare",
    "register_encoder",
    "register_task",
    "report",
    "train",
    "tune",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` does not wait for NumPy and FFmpeg.
    if name not in __all__:
        raise AttributeError(f"module 'wavesmith' has no attribute {name!r}")
    from wavesmith import api

    return getattr(api, name)
