"""verify."""

from dataclasses import asdict
from typing import Any

from wavesmith.cli.grammar import Commands, add_command, load_for, show
from wavesmith.text import aligned


def add_commands(commands: Commands) -> None:
    parser = add_command(
        commands, "verify", verify, "Say whether one person speaks in both recordings.", model=True, json=True
    )
    parser.add_argument("first", metavar="A", help="an audio or video file")
    parser.add_argument("second", metavar="B", help="another")
    parser.add_argument("--false-accept", type=float, metavar="RATE", help="the share of strangers who may pass")
    parser.add_argument("--threshold", type=float, metavar="SCORE", help="the least score that passes, set by hand")


def verify(model: str, first: str, second: str, device: str, as_json: bool, **point: float | None) -> None:
    show(asdict(load_for("verify", "speaker", model, device).verify(first, second, **point)), _verdict_text, as_json)


def _verdict_text(verdict: dict[str, Any]) -> str:
    probability = "unknown" if verdict["probability"] is None else f"{verdict['probability']:.3f}"
    same = {True: "yes", False: "no", None: "unknown"}[verdict["same"]]
    threshold = {} if verdict["threshold"] is None else {"threshold": f"{verdict['threshold']:.3f}"}
    return aligned({"score": f"{verdict['score']:.3f}", **threshold, "probability": probability, "same": same})
