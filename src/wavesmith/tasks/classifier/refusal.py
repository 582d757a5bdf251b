"""Teaching a finished classifier to refuse sound that is none of its classes. Its choice among them stays as it is."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wavesmith.audio.backgrounds import recorded_elsewhere
from wavesmith.audio.clips import Clip
from wavesmith.augment.backgrounds import Backgrounds
from wavesmith.console import note
from wavesmith.data.corpus import Corpus
from wavesmith.data.splits import group_ids
from wavesmith.inference.pipeline import Outputs, Pipeline, sounding_windows
from wavesmith.inference.torch_runtime import TorchRuntime, load_weights, weights_of
from wavesmith.metrics.linear_head import logistic_head
from wavesmith.metrics.thresholds import robust_spread, upper_bound
from wavesmith.models.provenance import Provenance
from wavesmith.models.store import SavedModel
from wavesmith.nn.distance import fit_distance
from wavesmith.settings import as_table
from wavesmith.tasks.classifier.labelling import REFUSAL, has_several_labels, least_strangeness, refusal_of
from wavesmith.tasks.classifier.network import ClassifierNetwork, build
from wavesmith.tasks.classifier.settings import ClassifierSettings
from wavesmith.tasks.classifier.strangeness import Strangeness, StrangenessShape

_FEWEST_CLIPS = 32
_MOST_CLIPS = 600
_WINDOWS_A_CLIP = 4
"""About this many windows are heard in all, for each training clip that is."""
_TIME_SHARE = 0.08
_LEAST_SECONDS = 5
_HELD_WINDOWS = 4
_DIRECTIONS = 24
_REFERENCES = 64
_PENALTY_A_FEATURE = 0.3
_DISTANCE_VOTE = 0.5
_DOUBT = 12
"""So that the logits get half the trust where they tell backgrounds apart with an ROC area of 0.97."""
_ALTERED_RATE = 0.08
"""The most that may be refused of held-out clips with another microphone, room or length."""
_CLIPS_A_GROUP = 4
"""One group's clips are alike, so they tell no more about a new group than this many clips would."""
_CLASS_PRIOR = 5


class Heard(NamedTuple):
    """What the network made of some windows."""

    vectors: np.ndarray
    own_logits: np.ndarray
    logits: np.ndarray
    clips: np.ndarray
    """The number of each window's clip."""

    def select(self, rows: np.ndarray) -> "Heard":
        return Heard(*(array[rows] for array in self))


@torch.no_grad()
def with_refusal(
    saved: SavedModel,
    settings: ClassifierSettings,
    training: Corpus,
    held_out: Corpus,
    device: torch.device,
    before_refit: SavedModel | None = None,
) -> SavedModel:
    """The model as `settings.refusal` and `settings.background` ask for it. The caller writes it.

    It must not have learned from `held_out`. If its heads were fitted to those clips too, give it `before_refit`.
    """
    if not settings.refusal.enabled or refusal_of(saved.card):
        return saved
    network = build(before_refit or saved)
    load_weights(network, before_refit or saved)
    window_seconds = saved.card.preprocessing["window_seconds"]
    ear = _Ear(network.to(device).eval(), device, window_seconds, training.rate)
    backgrounds = Backgrounds(settings.background, training, ear.length, settings.training.seed + 1)
    random = np.random.default_rng(settings.training.seed)
    count = _affordable_clips(ear, training, settings.budget.minutes)

    crops = _crops(training, count, ear.length, random)
    known = ear.hear([*crops, *(_altered(crop, training.rate, random) for crop in crops[: count // 2])])
    chosen = held_out.sample(_MOST_CLIPS if count == len(training) else count)
    held = ear.hear(chosen.samples(row)[: _HELD_WINDOWS * ear.length] for row in range(len(chosen)))
    others = _crops(held_out, max(count // 3, _FEWEST_CLIPS), ear.length, random)
    altered = ear.hear(_altered(crop, training.rate, random) for crop in others)
    kinds = {
        name: ear.hear(sound[: len(crops[random.integers(count)])] for sound in sounds)
        for name, sounds in _background_sounds(backgrounds, settings.splices, count, random)
    }

    layer = fit_strangeness(known, held, altered, kinds, has_several_labels(saved.card))
    groups = len(np.unique(group_ids(chosen)))
    refused = set_thresholds(layer, held, altered, settings.refusal.rate, _CLIPS_A_GROUP * groups)
    facts = {"shape": as_table(layer.shape), "held_out": len(chosen), "refused": refused}
    note(f"The model now refuses unfamiliar sound, and with it {refused:.1%} of {len(chosen):,} held-out clips.")
    return _joined(saved, layer, facts, backgrounds)


def fit_strangeness(
    known: Heard, held: Heard, altered: Heard, kinds: dict[str, Heard], is_multi_label: bool
) -> Strangeness:
    """All but its thresholds. `kinds` are backgrounds by name, and those named `own` are the user's."""
    classes = known.logits.shape[1]
    distance = fit_distance(known.vectors, _DIRECTIONS, max(_REFERENCES, 2 * classes), standardise=True)
    # A generated sound that lies among the user's clips may well be one of their classes.
    usual = np.median(distance.of(held.vectors))
    foreign = [heard.select((distance.of(heard.vectors) > usual) | (name == "own")) for name, heard in kinds.items()]
    foreign = [heard for heard in foreign if len(heard.vectors)]
    layer = Strangeness(StrangenessShape(**as_table(distance.shape), backgrounds=len(foreign)), classes)
    layer.distance = distance
    if foreign:
        sets = [known.vectors, *(heard.vectors for heard in foreign)]
        numbers = np.repeat(np.arange(len(sets)), list(map(len, sets)))
        head = logistic_head(np.vstack(sets), numbers, penalty=_PENALTY_A_FEATURE * distance.shape.size)
        layer.weight.copy_(torch.from_numpy((head.weight[1:] - head.weight[0]) * head.scale).T)
        at_mean = head.logits(distance.mean.numpy())
        layer.bias.copy_(torch.from_numpy(at_mean[1:] - at_mean[0]))
    familiar = np.vstack([_signs(layer, held), _signs(layer, altered)])
    layer.centres.copy_(torch.from_numpy(np.median(familiar, 0)))
    layer.spreads.copy_(torch.from_numpy(robust_spread(familiar)))
    # A network that met backgrounds in training is its own best judge of them, and then the other signs count less.
    # With several labels, a familiar clip may have none, and so no high logit.
    trust = 0.0
    if foreign and not is_multi_label:
        strange = np.concatenate([_signs(layer, heard)[:, 2] for heard in foreign])
        trust = _separation(familiar[:, 2], strange) ** _DOUBT
    layer.votes.copy_(torch.tensor([_DISTANCE_VOTE * (1 - 0.7 * trust), 1 - trust, trust]))
    return layer


def set_thresholds(layer: Strangeness, held: Heard, altered: Heard, rate: float, most_count: int) -> float:
    """So that about `rate` of new clips are refused. Returns the share of the held-out clips that are."""
    scores = np.concatenate([_scores(layer, held), _scores(layer, altered)])
    nearest = np.concatenate([held.logits, altered.logits]).argmax(1)
    for number in np.unique(nearest):
        own = scores[nearest == number]
        excess = max(float(np.median(own) - np.median(scores)), 0)
        layer.thresholds[number] = excess * len(own) / (len(own) + _CLASS_PRIOR)
    clean, changed = (_by_clip(layer, heard) for heard in (held, altered))
    spread = float(robust_spread(np.concatenate([clean, changed])))
    threshold = max(upper_bound(clean, rate, most_count, spread), float(np.quantile(changed, 1 - _ALTERED_RATE)))
    layer.thresholds += threshold
    return float(np.mean(clean > threshold))


class _Ear:
    """Runs the network on sounds, in the windows that it will meet in use."""

    def __init__(self, network: ClassifierNetwork, device: torch.device, window_seconds: float, rate: int) -> None:
        def outputs(waveforms: Tensor, lengths: Tensor | None) -> Tensor:
            return torch.cat(network.hear(waveforms, lengths), 1)

        def rows(clip: Clip, heard: Outputs) -> np.ndarray:
            return np.stack([output for _, output in heard])

        self.length = round(window_seconds * rate)
        self._classes = network.head.out_features
        runtime = TorchRuntime(outputs, device)
        self._pipeline = Pipeline(runtime, lambda clip: sounding_windows(clip, window_seconds), rows, rate)

    def hear(self, sounds: Iterable[np.ndarray]) -> Heard:
        clips = (Clip("", [sound], is_accepted=True, rate=self._pipeline.rate) for sound in sounds)
        outputs = self._pipeline.run(clips)
        parts = np.split(np.nan_to_num(np.vstack(outputs)), [-2 * self._classes, -self._classes], 1)
        return Heard(parts[0], parts[1], parts[2], np.repeat(np.arange(len(outputs)), list(map(len, outputs))))


def _affordable_clips(ear: _Ear, training: Corpus, minutes: float | None) -> int:
    count = min(len(training), _MOST_CLIPS)
    if minutes:
        crops = _crops(training, 4, ear.length, np.random.default_rng(0))
        ear.hear(crops[:1])
        started = time.perf_counter()
        ear.hear(crops)
        seconds_a_clip = _WINDOWS_A_CLIP * (time.perf_counter() - started) / len(crops)
        count = min(count, math.floor(max(_TIME_SHARE * 60 * minutes, _LEAST_SECONDS) / seconds_a_clip))
    return max(count, _FEWEST_CLIPS)


def _crops(corpus: Corpus, count: int, length: int, random: np.random.Generator) -> list[np.ndarray]:
    """A window from each of so many clips. Rare labels come first, and no clip comes twice until all have come."""
    sizes = Counter(recording.label for recording in corpus.recordings)
    lots = random.exponential(size=len(corpus)) * [sizes[recording.label] for recording in corpus.recordings]
    rows = random.permutation(np.resize(np.argsort(lots), count))
    return [corpus.random_crops(row, min(length, corpus.lengths[row[0]]), random)[0] for row in rows[:, None]]


def _altered(crop: np.ndarray, rate: int, random: np.random.Generator) -> np.ndarray:
    """Users trim their clips differently, and choose windows of other lengths."""
    if random.random() < 0.3:
        length = math.ceil(len(crop) * random.uniform(0.3, 0.9))
        start = int(np.clip(np.abs(crop).argmax() - length // 2, 0, len(crop) - length))
        crop = crop[start : start + length]
    return recorded_elsewhere(crop, rate, random)


def _background_sounds(
    backgrounds: Backgrounds, splices: bool, count: int, random: np.random.Generator
) -> Iterator[tuple[str, np.ndarray]]:
    if len(backgrounds.numbers):
        yield "generated", backgrounds.at_usual_levels(backgrounds.numbers[: max(2 * count // 3, 54)], random)
    if splices:
        yield "spliced", backgrounds.spliced(count // 3, random)
    if backgrounds.own:
        yield "own", backgrounds.draw_own(max(2 * count // 3, 54), random)


def _signs(layer: Strangeness, heard: Heard) -> np.ndarray:
    return layer.signs(*map(torch.from_numpy, heard[:2])).numpy()


def _scores(layer: Strangeness, heard: Heard) -> np.ndarray:
    return np.asarray(layer(*map(torch.from_numpy, heard[:3])).numpy())


def _by_clip(layer: Strangeness, heard: Heard) -> np.ndarray:
    windows = np.split(_scores(layer, heard), np.flatnonzero(np.diff(heard.clips)) + 1)
    return np.array(list(map(least_strangeness, windows)))


def _separation(familiar: np.ndarray, strange: np.ndarray) -> float:
    """Twice the ROC area less 1, and at least 0."""
    return max(float(np.sign(strange[:, None] - familiar).mean()), 0.0)


def _joined(saved: SavedModel, layer: Strangeness, facts: dict[str, Any], backgrounds: Backgrounds) -> SavedModel:
    provenance = Provenance.of(saved)
    for corpus in backgrounds.own:
        provenance = provenance.adding("training", corpus)
    card = saved.card.model_copy(update={"calibration": {REFUSAL: facts}})
    weights = saved.weights | {f"strangeness.{name}": array for name, array in weights_of(layer).items()}
    return replace(saved, card=card, weights=weights, extras=saved.extras | provenance.extras)
