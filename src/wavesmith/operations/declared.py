"""Every operation. Its flags, its Python keywords and its fields in the server all come from here.

This is read for `--help`, so it imports nothing heavy.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from wavesmith.apps.exchange.options import FormatOptions, TranscriptOptions
from wavesmith.inference.options import (
    BasecallOptions,
    ChannelOptions,
    ClassifyOptions,
    DetectOptions,
    DiarizeOptions,
    IdentifyOptions,
    NamingOptions,
    NoOptions,
    RateOptions,
    RunOptions,
    SlidingOptions,
    SpeakerCountOptions,
    TurnOptions,
    WindowOptions,
)
from wavesmith.options import Flag


@dataclass(frozen=True, kw_only=True)
class Operation:
    name: str
    summary: str
    task: str
    """That of the model which it needs. clip is any task that `predicts`."""
    out: Flag
    options: type
    """A TypedDict of all that the command and the function take."""
    plan: str = ""
    """The name, as package.module:object, of a function from the model, inputs, output and options to a `Plan`.
    Without one, the model's method of the operation's name makes its own."""
    served: type = NoOptions
    """Those of the options that a request to the server may give."""
    live: type | None = None
    """Those of the options that apply to a live stream, if it takes one."""


class CommandOptions(RunOptions, total=False):
    device: Annotated[Literal["auto", "cpu", "cuda"], Flag("default: auto")]


class AudioCommand(RateOptions, CommandOptions):
    pass


class TableOptions(AudioCommand, total=False):
    verbatim: Annotated[bool, Flag("put no apostrophe before text that looks like a formula")]


class EmbedCommand(ChannelOptions, AudioCommand):
    pass


class ClassifyCommand(WindowOptions, ChannelOptions, TableOptions, total=False):
    probabilities: Annotated[bool, Flag("add a column for each class")]
    keep_columns: Annotated[bool, Flag("add the manifest's own columns")]


class PredictCommand(SlidingOptions, ChannelOptions, TableOptions, total=False):
    keep_columns: Annotated[bool, Flag("add the manifest's own columns")]


class DetectCommand(DetectOptions, ChannelOptions, FormatOptions, TableOptions):
    pass


class IdentifyCommand(IdentifyOptions, FormatOptions, TableOptions, total=False):
    segments: Annotated[bool, Flag("find where each person speaks, with start and end")]
    model: Annotated[object, Flag("an export of the gallery's model, to run in its place", "MODEL")]


class DiarizeCommand(DiarizeOptions, TranscriptOptions, TableOptions):
    pass


class FeaturesCommand(ChannelOptions, AudioCommand):
    pass


class BasecallCommand(BasecallOptions, CommandOptions):
    pass


class IndexCommand(TurnOptions, ChannelOptions, AudioCommand, total=False):
    sample_rate: Annotated[
        int | None, Flag("for `spectrum`; default: one that suits the recordings", "HZ", least=4_000, most=1_000_000)
    ]
    forget_others: Annotated[bool, Flag("drop every recording that these INPUTs do not list")]


class _DiarizeFields(SpeakerCountOptions, NamingOptions):
    pass


EMBED = Operation(
    name="embed",
    summary="Write a voice embedding for each recording.",
    task="speaker",
    out=Flag("gets the arrays ids and embeddings", "FILE.npz"),
    options=EmbedCommand,
    plan="wavesmith.operations.embed:plan",
    served=ChannelOptions,
)
CLASSIFY = Operation(
    name="classify",
    summary="Write a label and a confidence for each recording.",
    task="classifier",
    out=Flag("gets path, label and confidence", "FILE.csv"),
    options=ClassifyCommand,
    plan="wavesmith.operations.classify:plan",
    served=ClassifyOptions,
    live=WindowOptions,
)
PREDICT = Operation(
    name="predict",
    summary="Write a number, an anomaly score or a label for each recording.",
    task="clip",
    out=Flag("gets path and value; or path, score and anomalous; or path and label", "FILE.csv"),
    options=PredictCommand,
    plan="wavesmith.operations.predict:plan",
    served=ChannelOptions,
)
DETECT = Operation(
    name="detect",
    summary="Write the events in each recording, with their times.",
    task="detector",
    out=Flag("or .eaf, .TextGrid, .txt or .selections.txt; or a folder, for each recording's label files", "FILE.csv"),
    options=DetectCommand,
    plan="wavesmith.operations.detect:plan",
    served=DetectOptions,
    live=DetectOptions,
)
IDENTIFY = Operation(
    name="identify",
    summary="Name the speaker of each recording, or say unknown.",
    task="gallery",
    out=Flag("gets path, name (empty if unknown) and score; with --segments, also as for `detect`", "FILE.csv"),
    options=IdentifyCommand,
    plan="wavesmith.operations.identify:plan",
    served=IdentifyOptions,
)
DIARIZE = Operation(
    name="diarize",
    summary="Find who speaks when.",
    task="speaker",
    out=Flag(".csv, .rttm, .html, .srt, .vtt, .json, .eaf, .TextGrid or .txt; or a folder, with --format", "FILE"),
    options=DiarizeCommand,
    plan="wavesmith.operations.diarize:plan",
    served=_DiarizeFields,
)
FEATURES = Operation(
    name="features",
    summary="Write frame features for each recording.",
    task="pretrain",
    out=Flag("gets a frames x size array for each id", "FILE.npz"),
    options=FeaturesCommand,
    plan="wavesmith.tasks.pretrain.archive:plan",
)
BASECALL = Operation(
    name="basecall",
    summary="Write the bases of nanopore reads, and a summary.",
    task="basecaller",
    out=Flag("ends in .fastq, .fastq.gz, .bam or .sam; - is standard output", "FILE"),
    options=BasecallCommand,
)
INDEX = Operation(
    name="index",
    summary="Embed an archive once, so that it can be searched. MODEL may be the built-in `spectrum`.",
    task="index",
    out=Flag("a new folder, or an index to bring up to date", "INDEX"),
    options=IndexCommand,
    plan="wavesmith.operations.index:plan",
)
AUDIO_OPERATIONS = (EMBED, CLASSIFY, PREDICT, DETECT, IDENTIFY, DIARIZE, FEATURES, INDEX)
