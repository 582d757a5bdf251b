"""From a job to an anomaly model. It takes no steps."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wavesmith.audio.clips import Clip
from wavesmith.console import note, tracked, warn
from wavesmith.data.corpus import Corpus
from wavesmith.data.groups import with_groups
from wavesmith.data.labels import left_out
from wavesmith.data.recording import Part
from wavesmith.data.splits import group_ids
from wavesmith.engine.recipe import Metrics, Monitor
from wavesmith.errors import WavesmithError
from wavesmith.inference.pipeline import Pipeline, mean_output
from wavesmith.inference.torch_runtime import TorchRuntime, weights_of
from wavesmith.models.card import Card, with_least_rate
from wavesmith.models.provenance import Provenance
from wavesmith.models.store import SavedModel
from wavesmith.notices import Notice
from wavesmith.settings import Table, as_table, fill_auto
from wavesmith.tasks.anomaly import fitting
from wavesmith.tasks.anomaly.assessment import false_alarm_figures, strangest_examples
from wavesmith.tasks.anomaly.network import BUILT_IN_VIEWS, AnomalyNetwork, Views
from wavesmith.tasks.anomaly.normal import labels_in, labels_text, normal_rows
from wavesmith.tasks.anomaly.scoring import pooled
from wavesmith.tasks.anomaly.settings import AnomalyTaskSettings
from wavesmith.tasks.anomaly.spectra import NormalSpectra
from wavesmith.tasks.common.built_in import is_spectrum, spectrum_model
from wavesmith.tasks.common.frozen_encoder import frozen_network
from wavesmith.tasks.common.training_spec import FitAtOnce, Job, RunData, TrainingSpec, read_presets
from wavesmith.text import amount_of
from wavesmith.windows import Window

_FEWEST_WINDOWS = 4
_ENOUGH_WINDOWS = 10
_FEWEST_PARTS = 3
_FEWEST_GROUPS = 5
_BLOCKS = 10
_WINDOW_SECONDS = (1, 10)
_WINDOW_SAMPLES = (512, 8192)
"""The same bounds for slow sensors, whose seconds hold too few samples."""
_TIME_SHARE = 0.7
_CHUNK = 32


class Windows(NamedTuple):
    """Stretches of a corpus, in its order."""

    corpus: Corpus
    size: int
    rows: np.ndarray
    starts: np.ndarray

    def samples(self, number: int) -> np.ndarray:
        out = np.empty(self.size, np.float16)
        return out[: self.corpus.read_into(out, int(self.rows[number]), int(self.starts[number]))]

    def select(self, numbers: np.ndarray) -> "Windows":
        return self._replace(rows=self.rows[numbers], starts=self.starts[numbers])


def prepare(job: Job[AnomalyTaskSettings]) -> FitAtOnce:
    if job.world.size > 1:
        raise WavesmithError("An anomaly model is fitted in one process. Leave out --processes.")
    training = _normal_recordings(job, job.data, "train")
    source = job.validation_source(training)
    validation = _normal_recordings(job, source, "valid") if source else None
    settings = fill_auto(job.settings, {"anomaly.window_seconds": _window_seconds(training)})
    data = RunData.of([training], [validation] if validation else [], {}, "groups")
    data = data._replace(summary={role: amounts for role, amounts in data.summary.items() if any(amounts.values())})
    return FitAtOnce(settings, data, lambda: _fit(replace(job, settings=settings), training, validation))


def _normal_recordings(job: Job[AnomalyTaskSettings], source: Path, part: Part) -> Corpus:
    data = job.settings.data
    corpus = with_groups(job.load(source, data.read_options(part)), data.group_pattern, data.name_field)
    is_normal = normal_rows(corpus, data.normal)
    if not is_normal.any():
        if len(labels_in(corpus)) > 1:
            warn(f"{source}: every recording is taken as normal. {labels_text(corpus)} --normal chooses among them.")
        return corpus
    if not is_normal.all():
        others = corpus.select(np.flatnonzero(~is_normal))
        note(f"{source}: {amount_of(len(others), 'recordings')} not marked as normal will not be used.")
    return corpus.select(np.flatnonzero(is_normal))


def _window_seconds(corpus: Corpus) -> float:
    """As long as a recording, but short enough for the data to hold several."""
    least, most = (max(s * corpus.rate, n) for s, n in zip(_WINDOW_SECONDS, _WINDOW_SAMPLES, strict=True))
    size = min(np.clip(corpus.lengths.sum() / _ENOUGH_WINDOWS, least, most), np.median(corpus.lengths))
    return max(float(np.floor(100 * size / corpus.rate) / 100), 0.1)


@torch.no_grad()
def _fit(job: Job[AnomalyTaskSettings], training: Corpus, validation: Corpus | None) -> tuple[SavedModel, Metrics]:
    settings = job.settings
    sources = [spectrum_model(training.rate) if is_spectrum(model.card) else model for model in job.candidates.values()]
    encoders = [frozen_network(source, training.rate) for source in sources]
    views = Views(settings.features, [encoder for encoder, _ in encoders]).to(job.world.device).eval()
    seconds = _TIME_SHARE * 60 * (settings.budget.minutes or np.inf) / (2 if validation else 1)
    windows, vectors = _described(job, views, training, seconds)
    if len(windows.rows) < _FEWEST_WINDOWS:
        raise WavesmithError(
            f"{job.data}: holds {amount_of(len(windows.rows), 'windows')} of {windows.size / training.rate:g} s, and "
            f"it takes {_FEWEST_WINDOWS} to tell how much normal sound varies. Add recordings."
        )

    parts, warnings = _parts(windows)
    distances = fitting.fit_distances(vectors)
    held_out = fitting.held_out_distances(vectors, parts)
    network = AnomalyNetwork(views.cpu(), distances)
    network.centres, network.spreads = (torch.from_numpy(array).float() for array in fitting.usual_distances(held_out))
    spectra = NormalSpectra.of(map(windows.samples, range(len(parts))), parts, training.rate)
    provenance = Provenance.of_all(sources).adding("training", _without_groups(training))
    groups = group_ids(training)[windows.rows]
    # Parts of one recording count as recordings only where they are all that there is.
    units = parts if warnings else windows.rows
    own_parts = parts
    if validation:
        warnings = provenance.leaks(validation, "validation", uses=("training",))
        provenance = provenance.adding("validation", _without_groups(validation))
        windows, vectors = _described(job, views.to(job.world.device), validation, seconds)
        held_out = fitting.distances_of(distances, vectors)
        groups = group_ids(validation)[windows.rows]
        units = windows.rows
        own_parts = np.full(len(units), -1)
    elif _FEWEST_GROUPS <= len(np.unique(groups)) < len(np.unique(parts)):
        note("Each group is held out in turn, so the false-alarm rate holds for a new group.")
        held_out = fitting.held_out_distances(vectors, groups)
    else:
        if 1 < len(np.unique(groups)) < len(np.unique(parts)):
            note(f"With fewer than {_FEWEST_GROUPS} groups, the false-alarm rate holds only for those groups.")
        groups = parts

    window_scores = network.scores(torch.from_numpy(held_out))[:, 0].numpy()
    members = [np.flatnonzero(units == unit) for unit in np.unique(units)]
    scores = np.array([pooled(window_scores[own]) for own in members], float)
    strangest = np.array([own[window_scores[own].argmax()] for own in members])
    rate = settings.anomaly.false_alarm
    threshold = fitting.threshold_for(scores, window_scores, len(np.unique(groups)), rate)
    warn(*warnings)
    metrics = false_alarm_figures(scores, groups[strangest], threshold, rate) | {
        "recordings": len(scores),
        "warnings": [*training.lost_sound, *warnings],
        "left_out": left_out(training),
    }
    shown = windows.select(strangest)
    examples = strangest_examples(
        shown.corpus.select(shown.rows), shown.starts, shown.size, scores, spectra, own_parts[strangest]
    )
    table = {"encoders": [as_table(own) for _, own in encoders], "shapes": [as_table(d.shape) for d in distances]}
    preprocessing = {
        "sample_rate": training.rate,
        "window_seconds": settings.anomaly.window_seconds,
        "views": [*BUILT_IN_VIEWS, *(f"--init {Path(name).name}" for name in job.candidates)],
    }
    card = Card(
        task="anomaly",
        settings=as_table(settings) | {"views": table},
        labels=labels_in(training),
        preprocessing=with_least_rate(preprocessing, training.least_rate),
        thresholds={"anomalous": threshold},
        figures={name: value for name, value in metrics.items() if name != "warnings"},
        imported=provenance.imported,
        licence=provenance.licence,
    )
    saved = SavedModel(job.run, card, weights_of(network), provenance.extras | spectra.extras)
    return saved, metrics | {"details": {"scores": {"normal": scores.round(3).tolist()}, "examples": examples}}


def _described(
    job: Job[AnomalyTaskSettings], views: Views, corpus: Corpus, seconds: float
) -> tuple[Windows, list[np.ndarray]]:
    """Windows of the corpus, and each view's vectors for them. They come in a random order until the time is up."""
    settings = job.settings
    size = round(float(settings.anomaly.window_seconds) * corpus.rate)
    starts = [np.linspace(0, max(length - size, 0), max(round(length / size), 1)) for length in corpus.lengths]
    rows = np.repeat(np.arange(len(corpus)), list(map(len, starts)))
    windows = Windows(corpus, size, rows, np.concatenate(starts).astype(int))
    order = np.random.default_rng(settings.training.seed).permutation(len(rows))[: settings.anomaly.most_windows]
    sizes: list[int] = []

    def joined(waveforms: Tensor, lengths: Tensor | None) -> Tensor:
        each = views(waveforms, lengths)
        sizes[:] = [vectors.shape[1] for vectors in each]
        return torch.cat(each, 1)

    runtime = TorchRuntime(joined, job.world.device)
    pipeline = Pipeline(runtime, lambda clip: [Window(0, block) for block in clip.blocks], mean_output, corpus.rate)
    deadline = time.monotonic() + seconds
    vectors: list[np.ndarray] = []
    chunks = np.array_split(order, range(_CHUNK, len(order), _CHUNK))
    for chunk in tracked(chunks, "Features", len(chunks)):
        if vectors and time.monotonic() > deadline:
            note(f"The budget affords {len(vectors):,} of {len(order):,} windows.")
            break
        vectors += pipeline.run(Clip("", [windows.samples(n)], is_accepted=True, rate=corpus.rate) for n in chunk)
    done = np.argsort(order[: len(vectors)])
    return windows.select(order[done]), np.split(np.nan_to_num(np.array(vectors)[done]), np.cumsum(sizes)[:-1], 1)


def _parts(windows: Windows) -> tuple[np.ndarray, list[Any]]:
    """For each window, the part that is held out with it: its recording, if there are enough. Returns warnings too."""
    recordings = group_ids(_without_groups(windows.corpus))[windows.rows]
    if len(np.unique(recordings)) >= _FEWEST_PARTS:
        return recordings, []
    text = (
        f"With fewer than {_FEWEST_PARTS} recordings, the threshold comes from other parts of the same ones, so a new "
        "recording may raise more false alarms than stated. Add recordings from other times."
    )
    return np.arange(len(recordings)) * _BLOCKS // len(recordings), [Notice("few_recordings", text)]


def _without_groups(corpus: Corpus) -> Corpus:
    """A model is meant for the machines that it has heard, so meeting them again is no leak."""
    return replace(corpus, recordings=[recording._replace(speaker="") for recording in corpus.recordings])


def _suit_features(data: Path, settings: AnomalyTaskSettings, rate: int) -> Table:
    """Long frames, which part a machine's harmonics."""
    window = int(np.clip(2 ** round(np.log2(1024 * (rate / 16_000) ** (2 / 3))), 64, 4096))
    return {"window": window, "hop": window // 2, "bands": min(64, window // 4)}


TRAINING = TrainingSpec(
    settings=AnomalyTaskSettings,
    presets=read_presets(Path(__file__).parent / "presets"),
    at_once=prepare,
    monitor=Monitor("false_alarm_rate", higher_is_better=False),
    suit_features=_suit_features,
)
