"""The speaker task's recipe: batches, validation and the published model."""

import math
from pathlib import Path

import numpy as np
import torch

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.console import warn
from wavesmith.data import mel_frames
from wavesmith.data.augment import COPIES, Augmenter, AugmentSettings, alter_features
from wavesmith.data.corpus import Corpus
from wavesmith.engine.recipe import Batch, Draw, Figures, Monitor
from wavesmith.engine.world import World
from wavesmith.errors import WavesmithError
from wavesmith.inference.runtime import Clip
from wavesmith.inference.saved_model import Card, SavedModel
from wavesmith.inference.seen import Seen
from wavesmith.inference.torch_runtime import TorchRuntime, weights_of
from wavesmith.metrics.calibration import fit_logistic
from wavesmith.settings import as_table, check, fill_auto
from wavesmith.tasks.base import Job, Prepared, read_preset, with_budget
from wavesmith.tasks.sizing import choose_width
from wavesmith.tasks.speaker.backend import class_means
from wavesmith.tasks.speaker.evidence import evidence
from wavesmith.tasks.speaker.model import embed_clips, preprocessing, speech_samples
from wavesmith.tasks.speaker.network import SpeakerObjective
from wavesmith.tasks.speaker.projection import save_projection
from wavesmith.tasks.speaker.samplers import Sampler
from wavesmith.tasks.speaker.scoring import cosine_scores, trial_figures, trial_warnings, unit_length
from wavesmith.tasks.speaker.settings import Ge2eLoss, SpeakerSettings
from wavesmith.tasks.speaker.split import by_speaker, hold_out, speakers_to_hold_out, validation_clips, with_speakers
from wavesmith.tasks.speaker.trials import generate_trials
from wavesmith.tasks.transfer import take_encoder

_FIT_BATCH_SECONDS = 64
_SPEAKERS_IN_REPORT = 10


def prepare(job: Job[SpeakerSettings]) -> Prepared:
    if job.settings.transfer.freeze and not job.init:
        raise WavesmithError("transfer.freeze would freeze random weights. Name a model with --init.")
    corpus = _load(job.data, job)
    settings = fill_auto(job.settings, {"data.held_out_speakers": speakers_to_hold_out(len(by_speaker(corpus)))})
    if job.valid:
        training, validation = corpus, _load(job.valid, job)
        if len(by_speaker(training)) < 2:
            raise WavesmithError(f"{job.data}: has one speaker, and training needs at least two.")
    else:
        training, validation = hold_out(corpus, int(settings.data.held_out_speakers))

    hours = training.seconds / 3600
    settings = with_budget(settings, hours)
    settings = fill_auto(settings, _sizes(choose_width(settings, hours, job.world), job.world))
    recipe = SpeakerRecipe(job, settings, training, validation)
    return Prepared.of(recipe, settings, [training], [validation], recipe.augmenter.inputs)


def _load(source: Path, job: Job[SpeakerSettings]) -> Corpus:
    settings = job.settings
    if not mel_frames.holds_frames(source):
        corpus = with_speakers(job.load(source))
        return corpus.changed("speech-1", speech_samples) if settings.speech.trim else corpus
    augment, published = settings.augment, check(SpeakerSettings, read_preset("speaker", "ge2e"), "ge2e")
    if (settings.features, settings.speech) != (published.features, published.speech):
        raise WavesmithError(f"{source}: holds GE2E's mel frames, so it needs the features of --preset ge2e.")
    if augment.copies or augment.noise or augment.reverb or settings.batch.speeds != (1,):
        raise WavesmithError(f"{source}: holds no waveforms, so noise, reverberation and speeds cannot be used.")
    return mel_frames.load_frames(source)


def _sizes(width: int, world: World) -> dict[str, float]:
    return {
        "encoder.channels": width,
        "encoder.blocks": 2 if width < 192 else 3 if width < 384 else 4,
        "encoder.pooled": min(4 * width, max(2 * width, 768)),
        "batch.size": 256 if world.device.type == "cuda" else 64,
        "batch.crop_seconds": 1.0 if width < 320 else 2.0,
        "backend.crops": width**2 // 4 if width < 128 else 32 * width,
    }


class SpeakerRecipe:
    # EER rests on the few trials near one threshold, and would often pick an early model by luck.
    monitor = Monitor("cllr", higher_is_better=False)

    def __init__(
        self, job: Job[SpeakerSettings], settings: SpeakerSettings, training: Corpus, validation: Corpus
    ) -> None:
        self.settings, self.training, self.world, self.model_folder = (settings, training, job.world, job.model_folder)
        self.labels = training.ordered(recording.speaker for recording in training.recordings)
        numbers = {label: number for number, label in enumerate(self.labels)}
        self.speakers = np.array([numbers[recording.speaker] for recording in training.recordings])
        self.sampler = Sampler(settings, self.speakers, training.lengths, job.world.size)
        self.batch_seconds = self.sampler.rows * self.sampler.crops * settings.batch.seconds
        self.batches_per_epoch = math.ceil(training.seconds / self.batch_seconds)
        self.augmenter = Augmenter(settings.augment, training)

        self.seen = Seen.by(job.init).adding("training", training).adding("validation", validation)
        self.validation = validation_clips(validation)
        self.trials = generate_trials(self.validation)
        self.leaks = self.seen.leaks(validation, "validation", uses=("training",))
        for warning in self.leaks + trial_warnings(self.trials, self.validation):
            warn(warning)

        self.objective = SpeakerObjective(settings, len(self.labels)).to(job.world.device)
        if job.init:
            self._start_from(job.init)

    def batch(self, draw: Draw) -> Batch:
        random, seconds = draw.random(), self.settings.batch.seconds
        indices = self.sampler.indices(draw, random)
        tensors = {"crops": self._crops(indices, seconds, random), "speakers": torch.from_numpy(self.speakers[indices])}
        tensors |= self.augmenter.draw(indices.size, round(seconds * SAMPLE_RATE), random)
        return Batch(tensors, self.batch_seconds * (COPIES if self.settings.augment.copies else 1))

    def validate(self, step: int) -> Figures:
        self._fit_backend()
        clips = self.validation
        embeddings = np.nan_to_num(self.world.divide(self._embed_validation, len(clips)))
        groups = list(by_speaker(clips).values())[: self.settings.pictures.speakers or _SPEAKERS_IN_REPORT]
        shown = [index for own in groups for index in own]
        names = [clips.recordings[index].speaker for index in shown]
        if self.settings.pictures.speakers and self.world.is_main:
            path = self.model_folder.parent / f"projections/step-{step:09d}.png"
            save_projection(path, embeddings[shown], names, f"Validation speakers at step {step:,}")
        scores = cosine_scores(embeddings, self.trials.pairs)
        figures = trial_figures(scores, self.trials, clips)
        slope, offset, cllr = fit_logistic(scores, self.trials.is_target)
        thresholds = {"slope": slope, "offset": offset, "eer": figures.pop("eer_threshold")}
        figures["details"] = evidence(scores, self.trials.is_target, embeddings[shown], names)
        return figures | {"cllr": cllr, "warnings": self.leaks + figures["warnings"], "thresholds": thresholds}

    def publish(self, figures: Figures) -> None:
        card = Card(
            task="speaker",
            settings=as_table(self.settings),
            labels=self.labels,
            preprocessing=preprocessing(self.settings.speech.trim),
            thresholds=figures["thresholds"],
            figures={name: value for name, value in figures.items() if name != "thresholds"},
            seen_speakers=self.seen.speakers,
        )
        extras = self.seen.extras | {"cohort": self.objective.cohort.cpu().numpy()}
        SavedModel(self.model_folder, card, weights_of(self.objective.model), extras).write()

    def _embed_validation(self, share: range) -> list[np.ndarray]:
        model, clips, device = self.objective.model, self.validation, self.world.device
        if isinstance(clips, mel_frames.FrameCorpus):
            each = (torch.tensor(clips.samples(index)[None], dtype=torch.float32, device=device) for index in share)
            return [model.backend(model.encoder(features))[0].cpu().numpy() for features in each]
        pieces = (Clip(clips.recordings[index].id, [clips.samples(index)]) for index in share)
        return list(embed_clips(TorchRuntime(model, device), pieces))

    def _crops(self, indices: np.ndarray, seconds: float, random: np.random.Generator) -> torch.Tensor:
        """Long enough to last `seconds` at the highest speed."""
        length = math.ceil(seconds * SAMPLE_RATE * max(self.settings.batch.speeds))
        return torch.from_numpy(self.training.random_crops(indices.ravel(), length, random)).unflatten(0, indices.shape)

    def _encode_sample(self, crops_a_speed: int, speakers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The encoder's outputs and the classes of fixed training crops, dealt to `speakers` in turn."""
        speeds, seconds = len(self.settings.batch.speeds), self.settings.backend.crop_seconds
        augment, order = self.settings.augment, np.argsort(self.speakers, kind="stable")
        dealt = np.resize(speakers, crops_a_speed)
        first, end = (np.searchsorted(self.speakers[order], dealt, side) for side in ("left", "right"))
        chunks = np.array_split(
            np.arange(crops_a_speed), math.ceil(crops_a_speed * speeds * seconds / _FIT_BATCH_SECONDS)
        )
        chunks = [np.tile(chunk, speeds) for chunk in chunks if len(chunk)]

        def encode(number: int) -> tuple[np.ndarray, np.ndarray]:
            random, rows, device = np.random.default_rng(number), chunks[number], self.world.device
            crops = self._crops(order[random.integers(first[rows], end[rows])][:, None], seconds, random).to(device)
            # Altered as in training, so that LDA learns which directions a room or a microphone moves.
            sounds = {} if augment.copies else self.augmenter.draw(len(rows), round(seconds * SAMPLE_RATE), random)
            sounds = {name: sound.to(device) for name, sound in sounds.items()}
            features, classes = self.objective.features_of(crops, torch.from_numpy(dealt[rows]), seconds, sounds)
            coloured = alter_features(features, AugmentSettings(colour_db=augment.colour_db))
            return self.objective.model.encoder(coloured).cpu().numpy(), classes.numpy()

        vectors, classes = zip(*self.world.divide(lambda share: list(map(encode, share)), len(chunks)), strict=True)
        return np.nan_to_num(np.concatenate(vectors)), np.concatenate(classes)

    def _fit_backend(self) -> None:
        backend, cohort, speeds = (self.objective.model.backend, self.objective.cohort, self.settings.batch.speeds)
        speakers = np.sort(np.random.default_rng(0).permutation(len(self.labels))[: len(cohort)])
        vectors, classes = self._encode_sample(
            max(int(self.settings.backend.crops) // len(speeds), len(cohort)), speakers
        )
        backend.fit(vectors, classes)
        embeddings = backend(torch.from_numpy(vectors).to(self.world.device)).cpu().numpy()
        natural = int(np.abs(np.array(speeds) - 1).argmin()) * len(self.labels)
        cohort.copy_(torch.from_numpy(unit_length(class_means(embeddings, classes)[natural + speakers])))

    @torch.no_grad()
    def _start_from(self, init: SavedModel) -> None:
        """Take the encoder, and point each class of a new margin head at that class's own embeddings."""
        take_encoder(self.objective.model.encoder, init, freeze=bool(self.settings.transfer.freeze))
        if isinstance(self.settings.loss, Ge2eLoss):
            return
        self.objective.eval()
        vectors, classes = self._encode_sample(2 * len(self.labels), np.arange(len(self.labels)))
        vectors = self.objective.projection(torch.from_numpy(vectors).to(self.world.device)).cpu().numpy()
        self.objective.head.weight.copy_(torch.from_numpy(unit_length(class_means(vectors, classes))))
