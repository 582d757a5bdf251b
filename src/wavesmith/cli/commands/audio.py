"""embed, verify, classify, detect and features: an audio model at work."""

from dataclasses import asdict
from typing import Any

from wavesmith.cli.grammar import INPUT, Commands, add_command, load_for, show
from wavesmith.console import note
from wavesmith.text import aligned, amount_of


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "embed", embed, "Write a voice embedding for each recording.", model=True)
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help=INPUT)
    parser.add_argument("--out", metavar="FILE.npz", required=True, help="gets the arrays ids and embeddings")

    parser = add_command(
        commands, "verify", verify, "Say whether one person speaks in both recordings.", model=True, json=True
    )
    parser.add_argument("first", metavar="A", help="an audio or video file")
    parser.add_argument("second", metavar="B", help="another")
    parser.add_argument("--false-accept", type=float, metavar="RATE", help="the share of strangers who may pass")
    parser.add_argument("--threshold", type=float, metavar="SCORE", help="the least score that passes, set by hand")

    parser = add_command(
        commands, "classify", classify, "Write a label and a confidence for each recording.", model=True
    )
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help=INPUT)
    parser.add_argument("--out", metavar="FILE.csv", required=True, help="gets path, label and confidence")
    parser.add_argument("--window", type=float, metavar="SECONDS", help="label each window, with start and end")
    parser.add_argument("--hop", type=float, metavar="SECONDS", help="between windows; default: the window")
    parser.add_argument("--probabilities", action="store_true", help="add a column for each class")
    parser.add_argument("--keep-columns", action="store_true", help="add the manifest's own columns")
    parser.add_argument(
        "--unsure-below", type=float, metavar="CONFIDENCE", help='write "unsure" under this, such as 0.8'
    )
    parser.add_argument(
        "--verbatim", action="store_true", help="put no apostrophe before text that looks like a formula"
    )

    parser = add_command(
        commands, "detect", detect, "Write the events in each recording, with their times.", model=True
    )
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help=INPUT)
    parser.add_argument(
        "--out", metavar="FILE.csv", required=True, help="or a folder, for Audacity's and Raven's files"
    )
    parser.add_argument("--threshold", type=float, metavar="P", help="for every class; default: each one's fitted one")
    parser.add_argument(
        "--verbatim", action="store_true", help="put no apostrophe before text that looks like a formula"
    )

    parser = add_command(commands, "features", features, "Write frame features for each recording.", model=True)
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help=INPUT)
    parser.add_argument("--out", metavar="FILE.npz", required=True, help="gets a frames x size array for each id")


def embed(model: str, inputs: list[str], out: str, device: str) -> None:
    from wavesmith.workflows.predict import write_embeddings

    write_embeddings(load_for("embed", "speaker", model, device), inputs, out)


def verify(model: str, first: str, second: str, device: str, as_json: bool, **point: float | None) -> None:
    show(asdict(load_for("verify", "speaker", model, device).verify(first, second, **point)), _verdict_text, as_json)


def classify(model: str, inputs: list[str], out: str, device: str, **options: Any) -> None:
    from wavesmith.workflows.predict import write_labels

    write_labels(load_for("classify", "classifier", model, device), inputs, out, **options)


def detect(model: str, inputs: list[str], out: str, threshold: float | None, verbatim: bool, device: str) -> None:
    from wavesmith.workflows.detect import write_events

    write_events(load_for("detect events", "detector", model, device), inputs, out, threshold, verbatim)


def features(model: str, inputs: list[str], out: str, device: str) -> None:
    counts = load_for("give frame features", "pretrain", model, device).write_features(*inputs, out=out)
    note(f"Wrote {sum(counts.values()):,} frames of {amount_of(len(counts), 'recordings')} to {out}")


def _verdict_text(verdict: dict[str, Any]) -> str:
    probability = "unknown" if verdict["probability"] is None else f"{verdict['probability']:.3f}"
    same = {True: "yes", False: "no", None: "unknown"}[verdict["same"]]
    threshold = {} if verdict["threshold"] is None else {"threshold": f"{verdict['threshold']:.3f}"}
    return aligned({"score": f"{verdict['score']:.3f}", **threshold, "probability": probability, "same": same})
