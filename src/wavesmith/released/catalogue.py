"""The released models that have a name. Each comes from its publisher's own repository."""

from typing import NamedTuple

SPECTRUM = "spectrum"
"""The name of the built-in encoder, which needs no download."""


class ReleasedModel(NamedTuple):
    name: str
    repository: str
    revision: str | None
    """None where no revision is known to hold the weights."""
    task: str
    use: str
    licence: str
    megabytes: int
    """Of the weights that are kept. Whisper's download also holds its decoder."""
    gigaflops: float | None = None
    """For a second of audio, so that a budget can be judged before a download."""
    is_gated: bool = False


_SPEECH = "features of speech"
_SPEECH_AND_SOUNDS = "features of speech and sounds"
_SOUNDS = "features of everyday sounds"
_MODELS = (
    ReleasedModel(
        name="whisper-tiny",
        repository="openai/whisper-tiny",
        revision="169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
        task="pretrain",
        use=_SPEECH_AND_SOUNDS,
        licence="Apache-2.0",
        megabytes=33,
        gigaflops=0.8,
    ),
    ReleasedModel(
        name="whisper-base",
        repository="openai/whisper-base",
        revision="e37978b90ca9030d5170a5c07aadb050351a65bb",
        task="pretrain",
        use=_SPEECH_AND_SOUNDS,
        licence="Apache-2.0",
        megabytes=82,
        gigaflops=2.0,
    ),
    ReleasedModel(
        name="whisper-small",
        repository="openai/whisper-small",
        revision="973afd24965f72e36ca33b3055d56a652f456b4d",
        task="pretrain",
        use=_SPEECH_AND_SOUNDS,
        licence="Apache-2.0",
        megabytes=353,
        gigaflops=8.7,
    ),
    ReleasedModel(
        name="wav2vec2-base",
        repository="facebook/wav2vec2-base-960h",
        revision="22aad52d435eb6dbaf354bdad9b0da84ce7d6156",
        task="pretrain",
        use="features of English speech",
        licence="Apache-2.0",
        megabytes=377,
        gigaflops=13.9,
    ),
    ReleasedModel("hubert-base", "facebook/hubert-base-ls960", None, "pretrain", _SPEECH, "Apache-2.0", 377, 13.9),
    ReleasedModel("wavlm-base-plus", "microsoft/wavlm-base-plus", None, "pretrain", _SPEECH, "CC-BY-SA-3.0", 378, 13.9),
    ReleasedModel("ced-tiny", "mispeech/ced-tiny", None, "pretrain", _SOUNDS, "Apache-2.0", 22, 0.3),
    ReleasedModel("ced-mini", "mispeech/ced-mini", None, "pretrain", _SOUNDS, "Apache-2.0", 38, 0.5),
    ReleasedModel("ced-small", "mispeech/ced-small", None, "pretrain", _SOUNDS, "Apache-2.0", 86, 1.1),
    ReleasedModel("ced-base", "mispeech/ced-base", None, "pretrain", _SOUNDS, "Apache-2.0", 341, 4.3),
    ReleasedModel(
        name="ast",
        repository="MIT/ast-finetuned-audioset-10-10-0.4593",
        revision=None,
        task="pretrain",
        use=_SOUNDS,
        licence="BSD-3-Clause",
        megabytes=345,
        gigaflops=20.5,
    ),
    ReleasedModel(
        name="campplus",
        repository="Wespeaker/wespeaker-voxceleb-campplus-LM",
        revision="c5e01c6fcffcce160861e7e79782828320192b5c",
        task="speaker",
        use="speakers",
        licence="CC-BY-4.0",
        megabytes=29,
    ),
    ReleasedModel(
        name="resnet34",
        repository="Wespeaker/wespeaker-voxceleb-resnet34-LM",
        revision="f0c48c298fd835726c27956a5d617bad7115627e",
        task="speaker",
        use="speakers",
        licence="CC-BY-4.0",
        megabytes=27,
    ),
    ReleasedModel("ecapa", "speechbrain/spkrec-ecapa-voxceleb", None, "speaker", "speakers", "Apache-2.0", 83),
    ReleasedModel(
        name="segmentation-3.0",
        repository="pyannote/segmentation-3.0",
        revision=None,
        task="segmentation",
        use="diarize --segmentation",
        licence="MIT",
        megabytes=6,
        is_gated=True,
    ),
)
RELEASED = {model.name: model for model in _MODELS}
