"""Every task, by name."""

from wavesmith import plugins
from wavesmith.errors import WavesmithError
from wavesmith.tasks.spec import Parts, TaskSpec

_LABELLED_AUDIO = ("label_column", "group_column", "robustness", "noise", "rooms")

SPEAKER = TaskSpec(
    "speaker",
    Parts(
        model="wavesmith.tasks.speaker.model:SpeakerModel",
        network="wavesmith.tasks.speaker.network:build",
        parity_check="wavesmith.tasks.speaker.parity:parity_check",
        training="wavesmith.tasks.speaker.training:TRAINING",
        presenter="wavesmith.tasks.speaker.presenter:PRESENTER",
        demo="wavesmith.tasks.common.demos:voices",
    ),
    evaluate_options=("trials", "norm", "cohort_size", *_LABELLED_AUDIO),
)
CLASSIFIER = TaskSpec(
    "classifier",
    Parts(
        model="wavesmith.tasks.classifier.model:ClassifierModel",
        network="wavesmith.tasks.classifier.network:build",
        parity_check="wavesmith.tasks.classifier.parity:parity_check",
        training="wavesmith.tasks.classifier.training:TRAINING",
        presenter="wavesmith.tasks.classifier.presenter:PRESENTER",
        demo="wavesmith.tasks.common.demos:words",
    ),
    evaluate_options=("by", "by_subject", "background", "predictions", "overwrite", *_LABELLED_AUDIO),
    predicts=True,
)
REGRESSOR = TaskSpec(
    "regressor",
    Parts(
        model="wavesmith.tasks.regressor.model:RegressorModel",
        network="wavesmith.tasks.regressor.network:build",
        parity_check="wavesmith.tasks.regressor.parity:parity_check",
        training="wavesmith.tasks.regressor.training:TRAINING",
        presenter="wavesmith.tasks.regressor.presenter:PRESENTER",
        demo="wavesmith.tasks.regressor.demo:motors",
    ),
    evaluate_options=("by", "predictions", "overwrite", *_LABELLED_AUDIO),
    predicts=True,
)
ANOMALY = TaskSpec(
    "anomaly",
    Parts(
        model="wavesmith.tasks.anomaly.model:AnomalyModel",
        network="wavesmith.tasks.anomaly.network:build",
        parity_check="wavesmith.tasks.anomaly.parity:parity_check",
        training="wavesmith.tasks.anomaly.training:TRAINING",
        presenter="wavesmith.tasks.anomaly.presenter:PRESENTER",
        demo="wavesmith.tasks.anomaly.demo:pump",
    ),
    evaluate_options=("normal", "by", "predictions", "overwrite", "label_column", "group_column"),
    predicts=True,
)
DETECTOR = TaskSpec(
    "detector",
    Parts(
        model="wavesmith.tasks.detector.model:DetectorModel",
        network="wavesmith.tasks.detector.network:build",
        parity_check="wavesmith.tasks.detector.parity:parity_check",
        training="wavesmith.tasks.detector.training:TRAINING",
        presenter="wavesmith.tasks.detector.presenter:PRESENTER",
        demo="wavesmith.tasks.detector.demo:calls",
    ),
    evaluate_options=(
        *("collar", "onsets_only", "segment_seconds", "threshold", "regions", "partly_labelled", "background", "by"),
        *_LABELLED_AUDIO,
    ),
)
PRETRAIN = TaskSpec(
    "pretrain",
    Parts(
        model="wavesmith.tasks.pretrain.model:PretrainedModel",
        network="wavesmith.tasks.pretrain.network:build",
        parity_check="wavesmith.tasks.pretrain.parity:parity_check",
        training="wavesmith.tasks.pretrain.training:TRAINING",
        presenter="wavesmith.tasks.pretrain.presenter:PRESENTER",
        demo="wavesmith.tasks.common.demos:words_to_probe",
    ),
    evaluate_options=("train", "group_pattern", "ignore_names", *_LABELLED_AUDIO),
)
BASECALLER = TaskSpec(
    "basecaller",
    Parts(
        model="wavesmith.tasks.basecaller.model:open_basecaller",
        network="wavesmith.tasks.basecaller.networks.network:build",
        parity_check="wavesmith.tasks.basecaller.parity:parity_check",
        training="wavesmith.tasks.basecaller.training.set_up:TRAINING",
        presenter="wavesmith.tasks.basecaller.presenter:PRESENTER",
        demo="wavesmith.tasks.basecaller.demo:reads",
    ),
    reads_audio=False,
    evaluate_options=("reference", "decoder"),
)
SEGMENTATION = TaskSpec(
    "segmentation",
    Parts(
        model="wavesmith.inference.segmentation:SegmentationModel",
        network="wavesmith.tasks.segmentation.network:build",
        parity_check="wavesmith.tasks.segmentation.parity:parity_check",
    ),
)
_CUSTOM = Parts(
    model="wavesmith.tasks.regressor.own_model:CustomModel",
    network="wavesmith.tasks.regressor.network:build_custom",
    parity_check="wavesmith.tasks.regressor.parity:parity_check",
    training="wavesmith.tasks.regressor.own_training:TRAINING",
    presenter="wavesmith.tasks.regressor.presenter:CUSTOM_PRESENTER",
)

TASKS = {task.name: task for task in (SPEAKER, CLASSIFIER, REGRESSOR, ANOMALY, DETECTOR, PRETRAIN, BASECALLER)}
"""Those that train."""
BUILT_IN = TASKS | {SEGMENTATION.name: SEGMENTATION}


def custom_task(name: str) -> TaskSpec:
    return TaskSpec(name, _CUSTOM, evaluate_options=_LABELLED_AUDIO, predicts=True)


def find_task(name: str, must_be_registered: bool = True) -> TaskSpec:
    """The results of a user's own task can be shown without its code."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    if must_be_registered and name not in plugins.TASKS:
        remedy = plugins.how_to_register("task")
        raise WavesmithError(f"There is no task {name!r}. Choose from {', '.join(TASKS)}. {remedy}")
    return custom_task(name)
