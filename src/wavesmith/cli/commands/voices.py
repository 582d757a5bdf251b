"""verify, calibrate, enrol and gallery: knowing people by their voices."""

from typing import Any

from wavesmith import api
from wavesmith.cli.grammar import (
    DATA,
    GALLERY,
    MODEL,
    Commands,
    add_columns,
    add_command,
    add_device,
    add_options,
    given,
    load_for,
    show,
)
from wavesmith.inference.options import EnrolOptions, VerifyOptions
from wavesmith.text import aligned, share_with_interval, text_table


def add_commands(commands: Commands) -> None:
    summary = "Say whether one person speaks in two recordings, or whether a gallery's person speaks in one."
    parser = add_command(commands, "verify", verify, summary, json=True)
    parser.add_argument("model", metavar="MODEL|GALLERY", help=f"{MODEL}; or {GALLERY}")
    parser.add_argument("first", metavar="A|NAME", help="an audio or video file; with a gallery, the name to check")
    parser.add_argument("second", metavar="B", help="an audio or video file")
    add_options(parser, VerifyOptions)
    add_device(parser)

    summary = "Fit a speaker model's back end and probabilities to your recordings."
    parser = add_command(commands, "calibrate", calibrate, summary, model=True, json=True)
    parser.add_argument("data", metavar="DATA", help=f"{DATA}, with speakers")
    parser.add_argument("--out", metavar="MODEL", required=True, help="a new folder")
    parser.add_argument(
        "--keep-backend", action="store_true", help="fit only the probabilities, so that the embeddings stay"
    )
    add_columns(parser)

    for spelling, summary in (("enrol", "Add people's voices to a gallery."), ("enroll", "The same as enrol.")):
        parser = add_command(commands, spelling, enrol, summary, model=True, json=True)
        data = "NAME/clip folders, a manifest, corrected turns as CSV or RTTM, or a gallery to move to this model"
        parser.add_argument("data", metavar="DATA", help=data)
        parser.add_argument("--out", metavar="GALLERY", required=True, help="a new folder, or a gallery to add to")
        add_options(parser, EnrolOptions)

    parser = add_command(commands, "gallery", gallery, "List a gallery's people, or change them.", json=True)
    parser.add_argument("path", metavar="GALLERY", help=GALLERY)
    parser.add_argument("--clips", action="store_true", help="list each person's clips, and where they came from")
    change = parser.add_mutually_exclusive_group().add_argument
    change("--remove", metavar="NAME", nargs="+", action="extend", default=[], help="delete them and their vectors")
    twice: dict[str, Any] = {"nargs": 2, "action": "append", "default": []}
    change("--remove-clip", metavar=("NAME", "CLIP"), help="delete one clip, given by its id or its file", **twice)
    change("--rename", metavar=("NAME", "NEW"), help="give someone a name that nobody else has", **twice)
    change("--merge", metavar=("NAME", "INTO"), help="make two people one, under the second name", **twice)


def verify(model: str, first: str, second: str, device: str, as_json: bool, **options: Any) -> None:
    from wavesmith.workflows.load import is_gallery

    judge = api.load(model, device=device) if is_gallery(model) else load_for("verify", "speaker", model, device)
    show(judge.verify(first, second, **given(options)).as_json(), _verdict_text, as_json)


def calibrate(model: str, data: str, out: str, as_json: bool, **options: Any) -> None:
    show(api.calibrate(model, data, out=out, **given(options)), _calibration_text, as_json)


def enrol(model: str, data: str, out: str, as_json: bool, **options: Any) -> None:
    show(api.enrol(model, data, out=out, **given(options)), _enrolment_text, as_json)


def gallery(path: str, remove: list[str], clips: bool, as_json: bool, **changes: list[list[str]]) -> None:
    """Each of `changes` is named after the gallery's method."""
    opened = api.load(path, task="gallery")
    if remove:
        opened.remove(*remove)
    for method, pairs in changes.items():
        for pair in pairs:
            getattr(opened, method)(*pair)
    show({"people": opened.people} | ({"clips": opened.clips} if clips else {}), _people_text, as_json)


def _verdict_text(verdict: dict[str, Any]) -> str:
    probability = "unknown" if verdict["probability"] is None else f"{verdict['probability']:.3f}"
    same = {True: "yes", False: "no", None: "unknown"}[verdict["same"]]
    threshold = {} if verdict["threshold"] is None else {"threshold": f"{verdict['threshold']:.3f}"}
    return aligned({"score": f"{verdict['score']:.3f}", **threshold, "probability": probability, "same": same})


def _calibration_text(result: dict[str, Any]) -> str:
    shrinkage = result["shrinkage"]
    return aligned(
        {
            "Back end": "kept" if shrinkage is None else f"adapted, with shrinkage {shrinkage:g}",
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
    if not result["people"]:
        return "Nobody is enrolled."
    if "clips" not in result:
        return text_table([("name", "clips"), *result["people"].items()])
    rows = [(name, clip, source or "") for name, own in result["clips"].items() for clip, source in own.items()]
    return text_table([("name", "clip", "source"), *rows])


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
