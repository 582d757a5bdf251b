"""The options of the operations. This is read for `--help`, so it imports nothing heavy."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from wavesmith.options import Flag

MAX_SPEAKERS = 100
HOW_TO_RESUME = "Stopped. Finished work is kept: run the same command again to resume."


class NoOptions(TypedDict):
    pass


class WorkerOptions(TypedDict, total=False):
    workers: Annotated[int | None, Flag("the cores to use; default: all", "N", least=1, most=1024)]
    cluster: Annotated[str | None, Flag("a Dask scheduler's address, whose workers then do the work", "ADDRESS")]


class RunOptions(WorkerOptions, total=False):
    overwrite: Annotated[bool, Flag("replace a file that you have edited, or that Wavesmith did not write")]


class ChannelOptions(TypedDict, total=False):
    channel: Annotated[int | None, Flag("read only this channel, counted from 0; default: their mix", "N", least=0)]


RATE_MEANING = "the sample rate of sensor files (.npy, CSV) that do not state their own"


class RateOptions(TypedDict, total=False):
    rate: Annotated[float | None, Flag(RATE_MEANING, "HZ", least=50, most=1_000_000)]


class ClassifyOptions(TypedDict, total=False):
    unsure_below: Annotated[
        float | None, Flag('give the label "unsure" under this, such as 0.8', "CONFIDENCE", least=0, most=1)
    ]
    always_label: Annotated[bool, Flag("give the nearest label even to sound that is none of the classes")]


class SlidingOptions(TypedDict, total=False):
    window: Annotated[float | None, Flag("a row for each window, with start and end", "SECONDS", least=0.1, most=600)]
    hop: Annotated[float | None, Flag("between windows; default: the window", "SECONDS", least=0.01, most=600)]


class WindowOptions(ClassifyOptions, SlidingOptions):
    pass


class DetectOptions(TypedDict, total=False):
    threshold: Annotated[
        float | None, Flag("for every class; default: each one's fitted one", "P", least=0, most=1, is_strict=True)
    ]


class NamingOptions(TypedDict, total=False):
    false_accept: Annotated[
        float | None,
        Flag("the share of strangers who get a name; default: 0.01", "RATE", least=0, most=1, is_strict=True),
    ]
    threshold: Annotated[float | None, Flag("the least score for a name, set by hand", "SCORE", least=-1, most=1)]


class VoiceOptions(ChannelOptions, total=False):
    one_voice: Annotated[bool, Flag("take each recording as one person's, without checking for several voices")]


class VerifyOptions(VoiceOptions, total=False):
    false_accept: Annotated[
        float | None, Flag("the share of strangers who may pass", "RATE", least=0, most=1, is_strict=True)
    ]
    threshold: Annotated[float | None, Flag("the least score that passes, set by hand", "SCORE", least=-1, most=1)]


class IdentifyOptions(NamingOptions, VoiceOptions):
    pass


class SegmentOptions(NamingOptions, ChannelOptions):
    pass


class EnrolOptions(VoiceOptions, WorkerOptions, total=False):
    name: Annotated[str | None, Flag("the data is a file, or a folder, of this one person", "NAME")]
    label_column: Annotated[str | None, Flag("the manifest's column of speakers", "NAME")]
    group_column: Annotated[str | None, Flag("the same as --label-column", "NAME")]


class SpeakerCountOptions(TypedDict, total=False):
    speakers: Annotated[int | None, Flag("how many there are; default: found", "N", least=1, most=MAX_SPEAKERS)]
    min_speakers: Annotated[int | None, Flag("at least this many", "N", least=1, most=MAX_SPEAKERS)]
    max_speakers: Annotated[int | None, Flag("at most this many", "N", least=1, most=MAX_SPEAKERS)]
    channels: Annotated[
        Literal["auto", "mix", "split"] | None, Flag("default: auto, which splits them if they carry different people")
    ]


class TurnOptions(SpeakerCountOptions, total=False):
    segmentation: Annotated[Any, Flag("a segmentation model, which finds overlap and short turns", "MODEL")]


class DiarizeOptions(TurnOptions, NamingOptions, total=False):
    gallery: Annotated[Any, Flag("name the people who are enrolled in it", "GALLERY")]


class BasecallOptions(RunOptions, total=False):
    format: Annotated[
        Literal["fastq", "sam", "bam"] | None, Flag("of standard output; default: fastq, or sam if aligned")
    ]
    by_barcode: Annotated[bool, Flag("a file for each of MinKNOW's barcode folders")]
    reference: Annotated[str | Path | None, Flag("align the calls to this", "FASTA")]
    decoder: Annotated[Literal["greedy", "viterbi", "beam"] | None, Flag("default: the model's")]
    read_ids: Annotated[str | Path | None, Flag("call only the reads listed here", "FILE")]
    min_quality: Annotated[float, Flag("leave out reads of a lower mean quality", "Q", least=0)]
    trim: Annotated[bool, Flag("cut off stalls, adapters and blocked ends; default: yes", has_negative=True)]
    rna: Annotated[bool | None, Flag("reverse the calls; default: if RNA", has_negative=True)]
    any_chemistry: Annotated[bool, Flag("call the reads that the model is wrong for too, at the lowest quality")]
    restart: Annotated[bool, Flag("discard the calls of earlier commands")]
