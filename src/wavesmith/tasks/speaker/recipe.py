"""The speaker task's recipe: batches, the back end and validation."""

import math

import numpy as np
import torch

from wavesmith.augment.pipeline import augment_spectrum, augment_waveforms
from wavesmith.augment.settings import AugmentSettings
from wavesmith.console import warn
from wavesmith.data.corpus import Corpus
from wavesmith.data.mel_frames import FrameCorpus
from wavesmith.engine.recipe import BatchKey, Metrics, Monitor
from wavesmith.metrics.calibration import fit_logistic
from wavesmith.models.store import SavedModel
from wavesmith.tasks.common.clip_recipe import ClipRecipe, Crops
from wavesmith.tasks.common.recipe import ModelFacts
from wavesmith.tasks.common.training_spec import Job
from wavesmith.tasks.speaker.backend import class_means
from wavesmith.tasks.speaker.calibration.calibrated import Calibration
from wavesmith.tasks.speaker.calibration.fitting import fit_calibration
from wavesmith.tasks.speaker.calibration.sample import Sample
from wavesmith.tasks.speaker.embedding import WINDOW_SECONDS, preprocessing
from wavesmith.tasks.speaker.objective import SpeakerObjective
from wavesmith.tasks.speaker.plot_data import plot_data
from wavesmith.tasks.speaker.projection import save_projection
from wavesmith.tasks.speaker.samplers import Sampler
from wavesmith.tasks.speaker.scoring import cosine_scores, trial_metrics, trial_warnings, unit_length
from wavesmith.tasks.speaker.settings import Ge2eLossSettings, SpeakerSettings
from wavesmith.tasks.speaker.split import by_speaker, validation_clips
from wavesmith.tasks.speaker.trials import generate_trials

_FIT_BATCH_SECONDS = 64
_SPEAKERS_IN_REPORT = 10
_MOST_CALIBRATION_CLIPS = 450


class SpeakerRecipe(ClipRecipe[SpeakerSettings]):
    # EER rests on the few trials near one threshold, and would often pick an early model by luck.
    monitor = Monitor("cllr", higher_is_better=False)
    groups_are = "speakers"
    objective: SpeakerObjective

    def __init__(self, job: Job[SpeakerSettings], training: Corpus, validation: Corpus) -> None:
        super().__init__("speaker", job, training, validation)
        settings = job.settings
        self.labels = training.ordered(recording.speaker for recording in training.recordings)
        numbers = {label: number for number, label in enumerate(self.labels)}
        self.speakers = np.array([numbers[recording.speaker] for recording in training.recordings])
        self.sampler = Sampler(settings, self.speakers, training.lengths, job.world.size)
        self.batch_seconds = self.sampler.rows * self.sampler.crops * settings.batch.seconds
        self.batches_per_epoch = math.ceil(training.seconds / self.batch_seconds)
        self.trial_clips = validation_clips(validation)
        self.trials = generate_trials(self.trial_clips)
        warn(*self.warnings, *trial_warnings(self.trials, self.trial_clips))
        self.calibration_rows, self.calibration_sample = _calibration_sample(self.trial_clips)
        self.ready(SpeakerObjective(settings, len(self.labels)), job.init)

    def draw_crops(self, key: BatchKey, random: np.random.Generator) -> Crops:
        seconds = self.settings.batch.seconds
        indices = self.sampler.indices(key, random)
        arrays = {"crops": self._crops(indices, seconds, random), "speakers": self.speakers[indices]}
        return Crops(arrays, indices.size, round(seconds * self.training.rate), self.batch_seconds)

    def start_head(self, init: SavedModel) -> None:
        """Point each class of a new margin head at that class's own embeddings."""
        if isinstance(self.settings.loss, Ge2eLossSettings):
            return
        self.objective.eval()
        vectors, classes = self._embed_training_crops(2 * len(self.labels), np.arange(len(self.labels)))
        vectors = self.objective.projection(torch.from_numpy(vectors).to(self.world.device)).cpu().numpy()
        self.objective.head.weight.copy_(torch.from_numpy(unit_length(class_means(vectors, classes))))

    def validate(self, step: int) -> Metrics:
        self._fit_backend()
        clips = self.trial_clips
        embeddings = self._embed_trial_clips()
        groups = list(by_speaker(clips).values())[: self.settings.pictures.speakers or _SPEAKERS_IN_REPORT]
        shown = [index for rows in groups for index in rows]
        names = [clips.recordings[index].speaker for index in shown]
        if self.settings.pictures.speakers and self.world.is_main:
            path = self.run.path / f"projections/step-{step:09d}.png"
            save_projection(path, embeddings[shown], names, f"Validation speakers at step {step:,}")
        scores = cosine_scores(embeddings, self.trials.pairs)
        metrics = trial_metrics(scores, self.trials, clips)
        slope, offset, cllr = fit_logistic(scores, self.trials.is_target)
        thresholds = {"slope": slope, "offset": offset}
        del metrics["eer_threshold"]
        metrics["details"] = plot_data(scores, self.trials.is_target, embeddings[shown], names)
        if self.calibration_sample:
            metrics["calibration"] = self._calibrate(self.calibration_sample, embeddings).model_dump()
        warnings = [*self.training.lost_sound, *self.warnings, *metrics["warnings"]]
        return metrics | {"cllr": cllr, "warnings": warnings, "thresholds": thresholds}

    def facts(self) -> ModelFacts:
        cohort = self.objective.cohort.cpu().numpy()
        return ModelFacts(preprocessing(self.settings.speech.trim, self.training.rate), self.labels, {"cohort": cohort})

    def _calibrate(self, sample: Sample, embeddings: np.ndarray) -> Calibration:
        crops = unit_length(self.mean_outputs(self.objective.model, sample.crops, WINDOW_SECONDS))
        scores = cosine_scores(np.concatenate([embeddings[self.calibration_rows], crops]), sample.pairs)
        return fit_calibration(sample, np.arange(len(scores)), scores)

    def _embed_trial_clips(self) -> np.ndarray:
        model = self.objective.model
        clips = self.trial_clips
        if not isinstance(clips, FrameCorpus):
            return unit_length(self.mean_outputs(model, clips, WINDOW_SECONDS))

        def embed(row: int) -> np.ndarray:
            features = torch.tensor(clips.samples(row)[None], dtype=torch.float32, device=self.world.device)
            return model.backend(model.embed_features(features))[0].cpu().numpy()

        return np.nan_to_num(self.world.divide(lambda rows: list(map(embed, rows)), len(clips)))

    def _crops(self, indices: np.ndarray, seconds: float, random: np.random.Generator) -> np.ndarray:
        """Long enough to last `seconds` at the highest speed."""
        length = math.ceil(seconds * self.training.rate * max(self.settings.batch.speeds))
        crops = self.training.random_crops(indices.ravel(), length, random)
        return crops.reshape(*indices.shape, *crops.shape[1:])

    def _embed_training_crops(self, crops_a_speed: int, speakers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The vectors before the back end, and the classes, of fixed training crops dealt to `speakers` in turn."""
        speeds = len(self.settings.batch.speeds)
        order = np.argsort(self.speakers, kind="stable")
        dealt = np.resize(speakers, crops_a_speed)
        first = np.searchsorted(self.speakers[order], dealt, "left")
        end = np.searchsorted(self.speakers[order], dealt, "right")
        count = math.ceil(crops_a_speed * speeds * self.settings.backend.crop_seconds / _FIT_BATCH_SECONDS)
        batches = [np.tile(rows, speeds) for rows in np.array_split(np.arange(crops_a_speed), count) if len(rows)]

        def embed(number: int) -> tuple[np.ndarray, np.ndarray]:
            random = np.random.default_rng(number)
            rows = batches[number]
            return self._embed_crops(order[random.integers(first[rows], end[rows])], random)

        results = self.world.divide(lambda numbers: list(map(embed, numbers)), len(batches))
        vectors, classes = zip(*results, strict=True)
        return np.nan_to_num(np.concatenate(vectors)), np.concatenate(classes)

    def _embed_crops(self, indices: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Altered as in training, so that LDA learns which directions a room or a microphone moves."""
        model = self.objective.model
        augment = self.settings.augment
        seconds = self.settings.backend.crop_seconds
        crops = torch.from_numpy(self._crops(indices[:, None], seconds, random)).to(self.world.device)
        classes = torch.from_numpy(self.speakers[indices])
        if isinstance(self.training, FrameCorpus):
            features = crops.flatten(0, 1)
        else:
            waveforms, classes = self.objective.speed_perturbed(crops, classes, seconds)
            if not augment.copies:
                sounds = self.augmenter.draw(len(indices), waveforms.shape[1], random)
                sounds = {name: sound.to(self.world.device) for name, sound in sounds.items()}
                waveforms = augment_waveforms(waveforms, augment, **sounds)
            features, _ = model.features(waveforms)
        features, _ = augment_spectrum(model.features, features, None, AugmentSettings(colour_db=augment.colour_db))
        return model.embed_features(features).cpu().numpy(), classes.numpy()

    def _fit_backend(self) -> None:
        backend = self.objective.model.backend
        cohort = self.objective.cohort
        speeds = self.settings.batch.speeds
        speakers = np.sort(np.random.default_rng(0).permutation(len(self.labels))[: len(cohort)])
        crops_a_speed = max(int(self.settings.backend.crops) // len(speeds), len(cohort))
        vectors, classes = self._embed_training_crops(crops_a_speed, speakers)
        backend.fit(vectors, classes)
        embeddings = backend(torch.from_numpy(vectors).to(self.world.device)).cpu().numpy()
        natural = int(np.abs(np.array(speeds) - 1).argmin()) * len(self.labels)
        cohort.copy_(torch.from_numpy(unit_length(class_means(embeddings, classes)[natural + speakers])))


def _calibration_sample(clips: Corpus) -> tuple[list[int], Sample | None]:
    """A bounded part of the validation clips, and its rows. Mel frames cannot be listened to, and give none."""
    if isinstance(clips, FrameCorpus):
        return [], None
    groups = by_speaker(clips).values()
    each = max(2, _MOST_CALIBRATION_CLIPS // len(groups))
    rows = [row for group in groups for row in group[: each if len(clips) > _MOST_CALIBRATION_CLIPS else None]]
    chosen = clips.select(rows)
    return rows, Sample.of(chosen, generate_trials(chosen))
