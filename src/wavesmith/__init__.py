"""Wavesmith: from a folder of recordings to a trained model and an honest evaluation.

The names here, and the methods of what `load` returns, are the public interface. Submodules are internal.
"""

from wavesmith.api import (
    calibrate,
    classify,
    detect,
    diarize,
    embed,
    enrol,
    enroll,
    evaluate,
    export_model,
    features,
    from_arrays,
    identify,
    import_model,
    inspect,
    label,
    load,
    prepare,
    register_encoder,
    register_task,
    released_models,
    report,
    train,
    tune,
)
from wavesmith.errors import AudioError, WavesmithError

__all__ = [
    "AudioError",
    "WavesmithError",
    "calibrate",
    "classify",
    "detect",
    "diarize",
    "embed",
    "enrol",
    "enroll",
    "evaluate",
    "export_model",
    "features",
    "from_arrays",
    "identify",
    "import_model",
    "inspect",
    "label",
    "load",
    "prepare",
    "register_encoder",
    "register_task",
    "released_models",
    "report",
    "train",
    "tune",
]
