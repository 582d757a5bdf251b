"""evaluate, models, import and export: commands for a model of any task."""

from typing import Any

from wavesmith import api
from wavesmith.cli.commands import voices
from wavesmith.cli.grammar import (
    DATA,
    MODEL,
    Commands,
    add_breakdown,
    add_columns,
    add_command,
    add_decoder,
    add_options,
    given,
    metrics_text,
    show,
)
from wavesmith.inference.options import NamingOptions, RateOptions, TurnOptions
from wavesmith.text import aligned, share_with_interval, text_table


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "evaluate", evaluate, "Measure a model on test data.", model=True, json=True)
    parser.add_argument("data", metavar="DATA", help=f"{DATA}; or nanopore reads or chunks")
    add_options(parser, RateOptions)
    add_columns(parser)
    add_breakdown(parser)
    parser.add_argument("--predictions", metavar="FILE.csv", help="write a row for each clip")
    parser.add_argument("--overwrite", action="store_const", const=True, help="let --predictions replace your file")
    parser.add_argument("--background", metavar="DATA", help="sound that is none of the labels: count false alarms")
    parser.add_argument("--normal", metavar="LABEL", action="append", help="anomaly: the label of normal recordings")
    parser.add_argument("--reference", metavar="FASTA", help="the genome that nanopore reads are aligned to")
    add_decoder(parser)
    parser.add_argument("--trials", metavar="FILE", help="a VoxCeleb or Kaldi trial list; default: generated")
    parser.add_argument(
        "--norm", choices=("none", "z", "t", "s"), help="score normalisation, s for AS-norm; default: none"
    )
    parser.add_argument("--cohort-size", type=int, metavar="N", help="closest speakers for --norm; default: 300")
    parser.add_argument(
        "--robustness", action="store_const", const=True, help="also by telephone band, codec, noise and room"
    )
    parser.add_argument("--noise", metavar="FOLDER", help="noise recordings for --robustness; default: synthetic")
    parser.add_argument("--rooms", metavar="FOLDER", help="impulse responses for --robustness; default: synthetic")
    parser.add_argument("--train", metavar="DATA", help="pretrain: fit the probe to this; default: cross-validate")
    parser.add_argument("--group-pattern", metavar="REGEX", help="pretrain: finds the group in a file's name or id")
    parser.add_argument("--ignore-names", action="store_const", const=True, help="pretrain: take no groups from names")
    events = parser.add_argument_group("a detector, which also takes --collar and --threshold")
    events.add_argument("--onsets-only", action="store_const", const=True, help="do not judge the events' ends")
    events.add_argument("--partly-labelled", action="store_const", const=True, help="do not judge unmarked audio")
    events.add_argument("--segment-seconds", type=float, metavar="SECONDS", help="for segment F1; default: 1")
    events.add_argument(
        "--regions", metavar="FILE.uem", help="those that were annotated; default: any in DATA, or the run's"
    )
    turns = parser.add_argument_group("diarization, on a folder with RTTM files")
    turns.add_argument(
        "--collar",
        type=float,
        metavar="SECONDS",
        help="unscored each side of a turn's boundary, default 0; or how far off an event may be",
    )
    add_options(turns, TurnOptions)
    add_options(parser.add_argument_group("identification, with a GALLERY in place of the MODEL"), NamingOptions)

    add_command(commands, "models", models, "List the released models that a name can stand for.", json=True)

    parser = add_command(commands, "import", import_model, "Turn another tool's checkpoint into a model.", json=True)
    parser.add_argument("path", metavar="PATH", help="a checkpoint or its folder, a NAME, or hf:OWNER/REPO")
    parser.add_argument("--out", metavar="MODEL", required=True, help="a new folder")
    parser.add_argument("--config", metavar="FILE", help="the tool's own settings; for ONNX, a preset or TOML")

    parser = add_command(
        commands, "export", export, "Write a model for deployment, checked against its source.", json=True
    )
    parser.add_argument("model", metavar="MODEL", help=MODEL)
    parser.add_argument("--out", metavar="MODEL", required=True, help="a new folder")
    parser.add_argument(
        "--format",
        choices=("onnx", "dorado", "bonito"),
        default="onnx",
        help="the last two are for basecallers; default: onnx",
    )
    unrecorded = "of a basecaller's training reads, if the model does not record it"
    parser.add_argument("--chemistry", metavar="NAME", help=f"{unrecorded}: r10.4.1, r9.4.1, rna004 ...")
    parser.add_argument("--sample-rate", type=int, metavar="HZ", help=unrecorded)
    parser.add_argument("--int8", action="store_true", help="eight bits, in the layers that bear it")
    parser.add_argument("--data", metavar="DATA", help="for the check and for calibration; default: the run's own")
    add_options(parser, RateOptions)


def evaluate(model: str, data: str, as_json: bool, **options: Any) -> None:
    metrics = api.evaluate(model, data, **given(options))
    describe = voices.evaluation_text if metrics["task"] == "gallery" else metrics_text
    show(metrics, _diarization_text if "der" in metrics else describe, as_json)


def models(as_json: bool) -> None:
    show(api.released_models(), _models_text, as_json)


def import_model(path: str, out: str, config: str | None, as_json: bool) -> None:
    show(api.import_model(path, out=out, config=config), _import_text, as_json)


def export(model: str, as_json: bool, **options: Any) -> None:
    show(api.export_model(model, **options), _export_text, as_json)


def _diarization_text(metrics: dict[str, Any]) -> str:
    interval = metrics["der_interval"]
    collar = f"{metrics['collar']:g} s on each side" if metrics["collar"] else "none"
    return aligned(
        {
            "DER": share_with_interval(metrics["der"], interval) if interval else f"{metrics['der']:.2%}",
            "Missed": f"{metrics['missed']:.2%}",
            "False alarm": f"{metrics['false_alarm']:.2%}",
            "Confusion": f"{metrics['confusion']:.2%}",
            "Collar": f"{collar}; overlap is scored",
            "Speech": f"{metrics['speech_seconds']:,.1f} s",
            "Right count": f"{metrics['right_counts']:,} of {metrics['recordings']:,} recordings",
        }
    )


def _models_text(result: dict[str, Any]) -> str:
    rows = [["name", "for", "licence", "size", "source", ""]]
    for model in result["models"]:
        state = "fetched" if model["fetched"] else "gated" if model["gated"] else ""
        rows.append([model["name"], model["use"], model["licence"], f"{model['megabytes']} MB", model["source"], state])
    use = f"A name, or any hf:OWNER/REPO, works wherever a MODEL does. Fetched models are in {result['folder']}."
    return f"{text_table(rows)}\n{use}\nThe encoder `spectrum` is built in, and needs no download."


def _import_text(result: dict[str, Any]) -> str:
    licence = f"\nLicence: {result['licence']}" if result["licence"] else ""
    size = f" of {result['parameters']:,} parameters" if result["parameters"] else ", frozen"
    return f"Imported {result['format']} as a {result['task']} model{size}.{licence}"


def _export_text(result: dict[str, Any]) -> str:
    rows = [["", "size", "time", result["metric"]]]
    for name, stage in result["stages"].items():
        metric = "not measured" if stage["metric"] is None else f"{stage['metric']:.2%}"
        rows.append([name, f"{stage['megabytes']:.2f} MB", f"{stage['seconds']:.2f} s", metric])
    lines = [
        text_table(rows, "right"),
        f"On {result['inputs']:,} inputs. Outputs differ by {result['relative_error']:.3%}.",
    ]
    if interval := list(result["stages"].values())[-1].get("change_interval"):
        lines.append(f"The {result['metric']} changes by {100 * interval[0]:+.2f} to {100 * interval[1]:+.2f} points.")
    if result["int8"]:
        kept = [layer for layer, form in result["layers"].items() if form == "float"]
        lines.append(f"Of {len(result['layers'])} layers, kept in float: {', '.join(kept) or 'none'}")
    return "\n".join(lines)
