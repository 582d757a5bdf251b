"""From a job to the speaker task's recipe: its data, its budget and its sizes."""

from dataclasses import replace
from pathlib import Path

import torch

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.data import mel_frames
from wavesmith.data.corpus import Corpus
from wavesmith.data.names import refuse_several
from wavesmith.data.recording import Part
from wavesmith.errors import WavesmithError
from wavesmith.models.card import Card
from wavesmith.nn.networks import FrameNetworkSettings
from wavesmith.settings import check, fill_auto
from wavesmith.tasks.common.sizing import choose_width, with_budget
from wavesmith.tasks.common.training_spec import OPTIMISER_SPACE, Job, TrainingSetup, TrainingSpec, read_presets
from wavesmith.tasks.speaker.adaptation import AdaptationRecipe
from wavesmith.tasks.speaker.embedding import speech_samples
from wavesmith.tasks.speaker.paddle_config import read_config
from wavesmith.tasks.speaker.recipe import SpeakerRecipe
from wavesmith.tasks.speaker.settings import SpeakerSettings
from wavesmith.tasks.speaker.split import (
    by_speaker,
    hold_out_speakers,
    speakers_to_hold_out,
    with_speakers,
    without_shared_recordings,
)

_PRESETS = Path(__file__).parent / "presets"
_ADAPTER_SIZE = 128


def set_up(job: Job[SpeakerSettings]) -> TrainingSetup:
    if job.settings.features.rate != SAMPLE_RATE and (job.settings.speech.trim or job.settings.compensation.enabled):
        raise WavesmithError("speech.trim and compensation are made for speech at 16 kHz. Leave out --sample-rate.")
    corpus = _load(job.data, "train", job)
    settings = fill_auto(job.settings, {"data.held_out_speakers": speakers_to_hold_out(len(by_speaker(corpus)))})
    if source := job.validation_source(corpus):
        training = corpus
        validation = _load(source, "valid", job)
        if len(by_speaker(training)) < 2:
            raise WavesmithError(f"{job.data}: has one speaker, and training needs at least two.")
    else:
        training, validation = hold_out_speakers(corpus, int(settings.data.held_out_speakers))
        if not settings.data.legacy_split:
            training = without_shared_recordings(training, validation)
    hours = training.seconds / 3600
    settings = with_budget(settings, hours)
    settings = fill_auto(settings, _sizes(choose_width(settings, hours, job.world), job))
    if not settings.compensation.enabled:
        return SpeakerRecipe(replace(job, settings=settings), training, validation).setup()
    if job.init is None or job.init.card.task != "speaker":
        raise WavesmithError("Compensation corrects a speaker model's embeddings. Name such a model with --init.")
    settings = fill_auto(settings, {"compensation.inputs": _pooled_size(settings)})
    return AdaptationRecipe(replace(job, settings=settings), training, validation).setup()


def _pooled_size(settings: SpeakerSettings) -> int:
    readout = settings.encoder.build_readout()
    if readout.partials:
        raise WavesmithError("Compensation does not apply to GE2E's windows. Use --preset ge2e.")
    return int(readout.pooling.eval()(torch.ones(1, 2, settings.encoder.frame_size), None).shape[1])


def _load(source: Path, part: Part, job: Job[SpeakerSettings]) -> Corpus:
    settings = job.settings
    if not mel_frames.holds_frames(source):
        corpus = with_speakers(job.load(source, settings.data.read_options(part)))
        if settings.data.labels != "as_written":
            refuse_several((r.speaker for r in corpus.recordings), source, "A clip must have one speaker.")
        return corpus.changed("speech-1", speech_samples) if settings.speech.trim else corpus
    augment = settings.augment
    published = check(SpeakerSettings, TRAINING.preset("ge2e"), "ge2e")
    if (settings.features, settings.speech) != (published.features, published.speech):
        raise WavesmithError(f"{source}: holds GE2E's mel frames, so it needs the features of --preset ge2e.")
    if augment.copies or augment.noise or augment.reverb or settings.batch.speeds != (1,):
        raise WavesmithError(f"{source}: holds no waveforms, so noise, reverberation and speeds cannot be used.")
    return mel_frames.load_frames(source)


def _sizes(width: int, job: Job[SpeakerSettings]) -> dict[str, float | str]:
    """Depth, crops and the back end's sample grow with the width, in steps that did best on held-out speakers."""
    is_frozen = job.settings.tuned_layers == 0
    return {
        "encoder.channels": width,
        "encoder.blocks": 2 + (width >= 128) + (width >= 384),
        "encoder.pooled": min(4 * width, max(2 * width, 768)),
        "encoder.output": "mix",
        "adapter.size": _ADAPTER_SIZE if is_frozen and not job.settings.compensation.enabled else 0,
        "batch.size": 256 if job.world.device.type == "cuda" else 64,
        "batch.crop_seconds": 1.0 if width < 320 else 2.0,
        "backend.crops": width**2 // 4 if width < 128 else 32 * width,
    }


def _preset_for(init: Card) -> str:
    if init.tables(FrameNetworkSettings, "--init").encoder.is_adapted_frozen:
        return "released" if init.task == "speaker" else "released-encoder"
    if init.task != "speaker":
        return "pretrained"
    return {"ecapa": "ecapa-small", "ge2e": "ge2e"}.get(init.settings["encoder"]["kind"], "fast")


TRAINING = TrainingSpec(
    settings=SpeakerSettings,
    presets=read_presets(_PRESETS),
    format_1_presets=read_presets(_PRESETS / "format-1"),
    set_up=set_up,
    monitor=SpeakerRecipe.monitor,
    read_config=read_config,
    network_tables=("speech", "features", "encoder", "adapter", "compensation", "backend"),
    preset_for_init=_preset_for,
    search_space=OPTIMISER_SPACE | {"augment.noise": "0.0:0.8", "augment.reverb": "0.0:0.8"},
)
