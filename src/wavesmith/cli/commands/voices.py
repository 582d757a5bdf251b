"""calibrate, enrol and gallery: knowing people by their voices."""

from typing import Any

from wavesmith import api
from wavesmith.cli.grammar import (
    DATA,
    GALLERY,
    Commands,
    add_columns,
    add_command,
    given,
    show,
)
from wavesmith.text import aligned, share_with_interval, text_table


def add_commands(commands: Commands) -> None:
    summary = "Fit a speaker model's back end and probabilities to your recordings."
    parser = add_command(commands, "calibrate", calibrate, summary, model=True, json=True)
    parser.add_argument("data", metavar="DATA", help=f"{DATA}, with speakers")
    parser.add_argument("--out", metavar="MODEL", required=True, help="a new folder")
    parser.add_argument(
        "--keep-backend", action="store_true", help="fit only the probabilities, so that embeddings and galleries hold"
    )
    add_columns(parser)

    for spelling, summary in (("enrol", "Add people's voices to a gallery."), ("enroll", "The same as enrol.")):
        parser = add_command(commands, spelling, enrol, summary, model=True, json=True)
        parser.add_argument("data", metavar="DATA", help="NAME/clip folders or a manifest")
        parser.add_argument("--out", metavar="GALLERY", required=True, help="a new folder, or a gallery to add to")
        parser.add_argument("--name", help="DATA is a file, or a folder, of this one person")
        add_columns(parser)

    parser = add_command(commands, "gallery", gallery, "List a gallery's people, or remove some.", json=True)
    parser.add_argument("path", metavar="GALLERY", help=GALLERY)
    parser.add_argument(
        "--remove", metavar="NAME", nargs="+", action="extend", default=[], help="delete them and their vectors"
    )


def calibrate(model: str, data: str, out: str, as_json: bool, **options: Any) -> None:
    show(api.calibrate(model, data, out=out, **given(options)), _calibration_text, as_json)


def enrol(model: str, data: str, out: str, as_json: bool, **options: Any) -> None:
    show(api.enrol(model, data, out=out, **given(options)), _enrolment_text, as_json)


def gallery(path: str, remove: list[str], as_json: bool) -> None:
    opened = api.load(path, task="gallery")
    if remove:
        opened.remove(*remove)
    show({"people": opened.people}, _people_text, as_json)


def _calibration_text(result: dict[str, Any]) -> str:
    shrinkage = result["shrinkage"]
    return aligned(
        {
            "Back end": "kept" if shrinkage is None else f"adapted, with shrinkage {shrinkage:g}: enrol galleries anew",
            "EER before": f"{result['eer_before']:.2%}",
            "EER": share_with_interval(result["eer"], result["eer_interval"]),
            "Cllr": f"{result['cllr']:.3f}",
            "Measured on": f"{result['trials']:,} trials of held-out speakers, in {result['folds']} folds",
            "Fitted to": f"{result['recordings']:,} clips of {result['speakers']:,} speakers",
            "--false-accept": f"down to about {result['least_false_accept']:.2g}",
        }
    )


def _enrolment_text(result: dict[str, Any]) -> str:
    return aligned(
        {"Clips added": f"{result['added']:,}", "People": f"{result['people']:,}", "Clips": f"{result['clips']:,}"}
    )


def _people_text(result: dict[str, Any]) -> str:
    return text_table([("name", "clips"), *result["people"].items()]) if result["people"] else "Nobody is enrolled."


def evaluation_text(metrics: dict[str, Any]) -> str:
    rows = {}
    if metrics["enrolled_clips"]:
        rows["Named"] = share_with_interval(metrics["named"], metrics["named_interval"])
        rows["Given a wrong name"] = f"{metrics['misnamed']:.2%}"
        rows["Called unknown"] = f"{metrics['missed']:.2%}"
        rows["Nearest is right"] = f"{metrics['accuracy']:.2%}"
    if metrics["stranger_clips"]:
        rows["Strangers accepted"] = share_with_interval(metrics["false_accept_rate"], metrics["false_accept_interval"])
    rate = metrics["asked_false_accept"]
    rows["Threshold"] = f"{metrics['threshold']:.3f}" + (f", for {100 * rate:g}% false accepts" if rate else "")
    rows["Enrolled"] = f"{metrics['enrolled_clips']:,} clips of {metrics['enrolled_speakers']:,} people"
    rows["Strangers"] = f"{metrics['stranger_clips']:,} clips of {metrics['strangers']:,} people"
    return aligned(rows)
