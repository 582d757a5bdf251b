"""From what a user asks for to checked settings: the preset, an --init model, files, overrides and flags."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

from wavesmith.audio.decode import SAMPLE_RATE
from wavesmith.audio.sensor_rates import rate_stated
from wavesmith.console import note, warn
from wavesmith.data.in_memory import Data, as_source
from wavesmith.data.sensor_scale import chosen_scale
from wavesmith.data.settings import FolderSettings
from wavesmith.engine.run_folder import RunFolder
from wavesmith.engine.settings import EngineSettings
from wavesmith.errors import WavesmithError
from wavesmith.models.card import Card, read_card
from wavesmith.models.store import CARD, find_model
from wavesmith.options import check_options
from wavesmith.settings import AUTO, Table, check, flatten, in_british, merge, nest, updated
from wavesmith.tasks.common.built_in import is_spectrum
from wavesmith.tasks.common.training_spec import TrainingSpec
from wavesmith.tasks.registry import find_task
from wavesmith.tasks.spec import TaskSpec
from wavesmith.workflows.released import locate
from wavesmith.workflows.sample_rate import with_sample_rate
from wavesmith.workflows.training_options import TrainingOptions, as_list, settings_of

_TABLES_OF_A_WHOLE_CONFIG = {*EngineSettings.model_fields, "encoder", "batch"}
"""A file with all of these is such as a run's config.toml, where unset means unset."""
_PASSED_ON = ("preset", "device", "processes", "stream")


@dataclass(frozen=True, kw_only=True)
class TrainRequest:
    """The arguments of `train` or `tune`, as plain data."""

    task: str
    data: Path
    out: Path
    preset: str | None = None
    configs: tuple[Path, ...] = ()
    overrides: tuple[Mapping[str, Any], ...] = ()
    """Each by dotted keys, and laid over the one before."""
    valid: Path | None = None
    inits: Mapping[str, Path] = field(default_factory=dict)
    """The --init models, by what the user called them."""
    device: str = "auto"
    processes: int = 1
    stream: bool = False
    restart: bool = False
    folds: int | None = None
    unlabelled: Path | None = None
    max_megabytes: float | None = None
    is_teacher: bool = False

    @classmethod
    def of(
        cls, task: str, data: Data, out: str | Path, settings: Mapping[str, Any] | None, audio: bool, options: Any
    ) -> "TrainRequest":
        """From a caller's `TrainingOptions`."""
        check_options(TrainingOptions, options)
        valid = options.get("valid")
        return cls(
            task=task,
            data=Path(as_source(data)),
            out=Path(out),
            configs=tuple(map(Path, as_list(options.get("config")))),
            overrides=(dict(settings or {}), settings_of(options) | ({} if audio else {"report.audio": False})),
            valid=None if valid is None else Path(as_source(valid)),
            inits={name: Path(name) for name in as_list(options.get("init"))},
            **{name: options[name] for name in _PASSED_ON if options.get(name) is not None},
        )


class Basis(NamedTuple):
    """What a run's settings rest on, besides the request. It is stored, so that a preset can change under old runs."""

    preset: str | None
    """None, like the values, in a run of format 1."""
    preset_values: Table | None
    is_default: bool
    """Whether the user left the choice of preset to us."""
    legacy_settings: Mapping[str, Any]
    """For settings that came after the run began, the values under which it goes on as before."""
    chosen_features: Table | None = None
    """What the data decided of [features], such as a sample rate of "auto"."""


@dataclass(frozen=True)
class ResolvedRequest:
    request: TrainRequest
    settings: EngineSettings
    """They may lack a budget, and may hold "auto"."""
    basis: Basis
    selects: bool = False
    """Whether the --init models are candidates, rather than the start."""
    teacher: "ResolvedRequest | None" = None
    """With --unlabelled, the rest describes the student."""


def with_models_located(request: TrainRequest) -> TrainRequest:
    """A released model's name gives way to its folder."""
    return replace(request, inits={name: locate(model) for name, model in request.inits.items()})


def stored_basis(request: TrainRequest) -> Basis | None:
    folder = RunFolder(request.out)
    if request.restart or not (folder.is_run and folder.has_work):
        return None
    return Basis(**folder.read_identity()["basis"])


def resolve(request: TrainRequest, stored: Basis | None = None) -> ResolvedRequest:
    """`stored` is the basis of the run or study that is being resumed."""
    task = find_task(request.task)
    training = task.training()
    if request.folds is not None and training.cross_validate is None:
        raise WavesmithError(f"--folds: the {task.name} task has no cross-validation.")
    cards = [_init_card(folder, task) for folder in request.inits.values()]
    init = cards[-1] if cards else None
    files = [in_british(training.read_config(path)) for path in request.configs]
    overrides = [in_british(nest(layer)) for layer in request.overrides]
    named = [layer.pop("preset", None) for layer in (*files, *overrides)]
    basis = _basis(training, next(filter(None, [request.preset, *named]), None), init, stored)
    table = dict(basis.preset_values or {})
    selects = bool(flatten(reduce(merge, (*files, *overrides), table)).get("selection.enabled"))
    selects = selects or training.at_once is not None
    if selects:
        init = None
    elif len(cards) > 1:
        raise WavesmithError("A run starts from one model, so give --init once. Only --preset auto compares several.")
    if init is None and "encoder" not in table and not training.at_once:
        raise WavesmithError(f"The preset {basis.preset} fine-tunes a model. Name one with --init.")
    network = _network_of(init, training) if init else {}
    table |= network
    for layer in (*files, nest(basis.legacy_settings), *overrides):
        table = _laid_over(table, layer)
    if task.reads_audio:
        with rate_stated(_sensor_rate(table)):
            table, basis = _at_its_rate(table, [*files, *overrides], basis, init, request, training)
    changed = [key for key, value in flatten(network).items() if flatten(table).get(key) != value]
    if changed and not (init and is_spectrum(init)):
        note(f"Changed from the --init model: {', '.join(changed)}")
    if "transfer" in table and "transfer" not in training.settings.model_fields:
        raise WavesmithError(
            f"--freeze and transfer.freeze do not apply to {task.name}. optimiser.groups can freeze parts."
        )
    settings = check(training.settings, table, ", ".join(map(str, request.configs)) or "train")
    settings = _with_sensor_scale(settings, request.data, init)
    _warn_of_unused(
        settings, [layer for layer in (*files, *overrides) if not layer.keys() >= _TABLES_OF_A_WHOLE_CONFIG]
    )
    return ResolvedRequest(request, settings, basis, selects)


def _sensor_rate(table: Table) -> float | None:
    """A wrong value is reported when the settings are checked."""
    rate = flatten(table).get("data.rate")
    return rate if isinstance(rate, int | float) else None


def _with_sensor_scale(settings: EngineSettings, source: Path, init: Card | None) -> EngineSettings:
    """An --init model of sensor data keeps its scale, so that levels mean to it what they did."""
    data = getattr(settings, "data", None)
    if not isinstance(data, FolderSettings) or data.scale:
        return settings
    with rate_stated(data.rate):
        scale = chosen_scale(source, data.read_options("train"))
    if data.rate and not scale:
        warn("--rate has no effect: no sensor file could be read at it. --sample-rate sets the model's rate.")
    if scale is None:
        return settings
    return updated(settings, {"data.scale": (init and init.sensor_scale) or scale})


def _at_its_rate(
    table: Table,
    layers: list[Table],
    basis: Basis,
    init: Card | None,
    request: TrainRequest,
    training: TrainingSpec[Any],
) -> tuple[Table, Basis]:
    features = table.get("features")
    if not isinstance(features, dict) or "sample_rate" not in features:
        return table, basis
    base = basis.preset_values or {}
    given: set[str] = set()
    for layer in layers:
        is_whole = layer.keys() >= _TABLES_OF_A_WHOLE_CONFIG
        base = layer if is_whole else base
        given = set() if is_whole else given | set(layer.get("features", ()))
        if is_whole and init and is_spectrum(init):
            given = set(layer.get("features", ()))

    chosen = dict(basis.chosen_features or {})
    usable = init.settings["features"] if init else base.get("features", {})
    start = partial(check, training.settings, table | {"features": usable}, "train")

    def choose_rate() -> int:
        chosen["sample_rate"] = chosen.get("sample_rate") or training.choose_rate(request.data, start())
        return int(chosen["sample_rate"])

    base_rate = base.get("features", {}).get("sample_rate", SAMPLE_RATE)
    features = with_sample_rate(features, base_rate, given, init, choose_rate)
    if training.suit_features and base_rate == AUTO and not init and "kind" not in given:
        chosen = training.suit_features(request.data, start(), features["sample_rate"]) | chosen
        features |= {key: value for key, value in chosen.items() if key not in given}
    return table | {"features": features}, basis._replace(chosen_features=chosen or None)


def _init_card(path: Path, task: TaskSpec) -> Card:
    folder = find_model(path)
    card = read_card(folder / CARD)
    if card.export:
        raise WavesmithError(f"{folder}: is exported, and cannot be trained. Use the model that it came from.")
    if find_task(card.task, must_be_registered=False).reads_audio != task.reads_audio:
        raise WavesmithError(f"{folder}: is a {card.task} model, and cannot start a {task.name} run.")
    if "kind" not in card.settings.get("encoder", {}):
        raise WavesmithError(f"{folder / CARD}: is damaged: its settings lack the encoder.")
    return card


def _basis(training: TrainingSpec[Any], asked: object, init: Card | None, stored: Basis | None) -> Basis:
    default = training.preset_for_init(init) if init else "fast"
    name = str(asked or default)
    if stored is None:
        return Basis(name, training.preset(name), not asked, {})
    if name == stored.preset or (not asked and stored.is_default):
        return stored
    values = training.format_1_presets.get(name) if stored.preset is None else None
    return Basis(name, values or training.preset(name), not asked, stored.legacy_settings)


def _network_of(init: Card, training: TrainingSpec[Any]) -> Table:
    network = {name: table for name, table in init.settings.items() if name in training.network_tables}
    for table, key in (dotted.split(".") for dotted in training.keys_of_the_data):
        network[table] = {name: value for name, value in network.get(table, {}).items() if name != key}
    if network.get("adapter", {}).get("size") in (0, AUTO):  # the model has none, and the run may add one
        del network["adapter"]
    if network.pop("compensation", {}).get("enabled"):  # likewise, and how it is fitted is the run's choice
        network["compensation"] = {"enabled": True}
    return network


def _laid_over(table: Table, layer: Table) -> Table:
    if layer.keys() >= _TABLES_OF_A_WHOLE_CONFIG:
        return layer
    if layer.get("budget"):  # a budget has one unit
        table = table | {"budget": {}}
    return merge(table, layer)


def _warn_of_unused(settings: EngineSettings, layers: list[Table]) -> None:
    given = {key: value for layer in layers for key, value in flatten(layer).items()}
    for key, value in given.items():
        if value and (reason := why_unused(settings, key)):
            warn(f"{key} has no effect: {reason}.")


def why_unused(settings: EngineSettings, key: str) -> str | None:
    unused = settings.unused()
    return unused.get(key) or unused.get(key.partition(".")[0])
