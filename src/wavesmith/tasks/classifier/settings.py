"""The classifier task's settings."""

from dataclasses import replace
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from wavesmith.augment.backgrounds import BackgroundSettings
from wavesmith.data.recording import Part, ReadOptions
from wavesmith.data.settings import GroupedDataSettings
from wavesmith.engine.settings import Report
from wavesmith.settings import AUTO, Auto, Dropout, Section
from wavesmith.tasks.classifier.network import ClassifierNetworkSettings
from wavesmith.tasks.common.audio_settings import TransferSettings
from wavesmith.tasks.common.clip_recipe import ClipTaskSettings
from wavesmith.tasks.common.samplers import BatchSettings
from wavesmith.tasks.common.selection_settings import CandidateSettings


class DataSettings(GroupedDataSettings):
    label_columns: tuple[str, ...] = ()
    """With output.multi_label: the manifest has a yes-or-no column for each of these labels."""

    def read_options(self, part: Part) -> ReadOptions:
        options = replace(super().read_options(part), label_columns=self.label_columns, keep_cells=True)
        optional = () if part == "train" else (*options.optional_columns, *self.label_columns)
        return replace(options, optional_columns=optional)


class LossSettings(Section):
    balance: float = Field(1.0, ge=0, le=1)
    """How classes are weighted: 0 lets every clip count equally, and 1 every class."""
    smoothing: float = Field(0.0, ge=0, lt=1)
    """Label smoothing: the share of each target's probability that is spread over all classes."""
    label_noise: float = Field(0.0, ge=0, lt=1)
    """The share of labels that are taken to be random. The loss then gives up on a clip that contradicts the others."""
    dropout: Dropout = 0.0
    """Dropout on the encoder's output."""
    log_confusion: bool = False
    """Put the batches' confusion matrix in each training record. With training.log_every = 1, each batch's."""


class ProbeSettings(Section):
    copies: Annotated[int, Field(ge=0, le=32)] | Auto = AUTO
    """Augmented copies of each clip, beside the clip itself. auto is as many as the budget affords, up to 4."""
    clips: Annotated[int, Field(ge=2)] | Auto = AUTO
    """The most clips that the head is fitted to, drawn evenly from the classes. auto is as many as the budget
    affords."""
    penalty: PositiveFloat = 0.4
    """The ridge penalty, for each feature of a regression."""


class RefusalSettings(Section):
    enabled: bool = False
    """Once training ends, learn to give no label to sound that is none of the classes."""
    rate: float = Field(0.02, gt=0, le=0.5)
    """The share of held-out clips that may be refused. A higher one refuses more of other sounds too."""


class SelectionSettings(CandidateSettings):
    fine_tune: bool = True
    """Also fine-tune an encoder's top layers, if time allows."""
    most_members: int = Field(3, ge=1, le=8)
    """The most models in the blend."""


class ReportSettings(Report):
    by: tuple[str, ...] = ()
    """Columns of the manifest. Figures are also given for each of their values."""
    by_subject: bool = False
    """Also give figures with each group's clips of one label pooled."""


class ClassifierSettings(ClassifierNetworkSettings, ClipTaskSettings):
    data: DataSettings = DataSettings()
    batch: BatchSettings = BatchSettings()
    loss: LossSettings = LossSettings()
    background: BackgroundSettings = BackgroundSettings()
    refusal: RefusalSettings = RefusalSettings()
    probe: ProbeSettings = ProbeSettings()
    selection: SelectionSettings = SelectionSettings()
    report: ReportSettings = ReportSettings()

    @property
    def learns_backgrounds(self) -> bool:
        """Whether batches hold them. A released encoder tells such sounds apart already."""
        return self.background.is_used and self.output.head == "linear"

    @property
    def splices(self) -> bool:
        """Whether spliced clips are background. With several labels a clip, they would have their pieces' labels."""
        return self.background.generated and not self.output.multi_label

    def unused(self) -> dict[str, str]:
        unused = super().unused()
        if not self.refusal.enabled:
            unused["refusal.rate"] = "it needs refusal.enabled"
        if not (self.refusal.enabled or self.output.head == "linear"):
            unused["background"] = "it needs refusal.enabled"
        if not self.selection.enabled:
            unused["selection"] = "it needs --preset auto"
        if not (self.selection.enabled or self.output.head == "probe"):
            unused["probe"] = "it needs --preset released or auto"
        if self.output.multi_label:
            keys = ("output.spectrum_model", "loss.log_confusion", "loss.label_noise")
            unused |= dict.fromkeys(keys, "it needs one label a clip")
        return unused

    @model_validator(mode="after")
    def _can_be_trained(self) -> Self:
        if self.data.label_columns and (self.data.label_column or not self.output.multi_label):
            raise ValueError("data.label_columns needs output.multi_label = true, and no data.label_column")
        if self.ensemble.members or self.output.anchors:
            raise ValueError("ensemble.members and output.anchors describe what --preset auto made. Leave them out")
        self.selection.check_budget(self.budget)
        if self.selection.enabled and self.transfer != TransferSettings():
            raise ValueError("the preset auto decides what is frozen. See selection.fine_tune")
        return self
