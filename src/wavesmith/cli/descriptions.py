"""What `inspect` found in reads, a training folder, a model or an index, as text."""

from collections.abc import Mapping
from typing import Any

from wavesmith.errors import some_of
from wavesmith.text import amount_of_bytes, text_table

_Rows = list[tuple[str, str]]


def description_text(result: dict[str, Any]) -> str:
    rows = {"reads": _reads, "training folder": _training_folder, "model": _model, "index": _index}[result["kind"]](
        result
    )
    lines = text_table(row for row in rows if row[1]).splitlines()
    lines += [f"Problem: {problem['id']}: {problem['cause']}" for problem in result.get("problems", ())]
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in result["warnings"])])


def _reads(result: dict[str, Any]) -> _Rows:
    chemistries = [f"{_chemistry(chemistry)}: {chemistry['reads']:,}" for chemistry in result["chemistries"]]
    return [
        ("Reads", f"{result['reads']:,}"),
        ("Files", f"{result['files']:,}"),
        ("Signal", f"{result['samples']:,} samples, {result['hours']:.2f} hours"),
        ("Lengths", _spread(result["samples_a_read"], "samples")),
        ("Chemistry", "\n".join(chemistries)),
        ("Runs", some_of((f"{run} ({count:,})" for run, count in result["runs"].items()), 3)),
        ("Barcodes", ", ".join(f"{barcode} ({count:,})" for barcode, count in result["barcodes"].items())),
    ]


def _training_folder(result: dict[str, Any]) -> _Rows:
    def sizes(part: Mapping[str, int | None]) -> str:
        return ", ".join(f"{count:,} {what}" for what, count in part.items() if count)

    return [
        ("Training", sizes(result["training"])),
        ("Validation", sizes(result["validation"] or {}) or "none; training will hold some out"),
        ("Chunks", f"{result['samples_a_chunk']:,} samples; {_spread(result['bases_a_chunk'], 'bases')}"),
        ("Pace", f"{result['samples_a_base']:.1f} samples a base"),
        *_signal(result),
    ]


def _model(result: dict[str, Any]) -> _Rows:
    figures = result["figures"]
    numbers = {name.replace("_", " "): value for name, value in figures.items() if isinstance(value, int | float)}
    measured = [f"{name} {_figure(value)}" for name, value in numbers.items()]
    origin = "trained with Wavesmith"
    if result["imported"]:
        origin = f"{result['imported']}, then trained or fitted with Wavesmith" if figures else result["imported"]
    audio = [("Sample rate", f"{result['sample_rate'] or 0:,} Hz"), ("Labels", some_of(result["labels"]))]
    return [
        ("Model", f"{result['task']}, exported as ONNX" if result["export"] else result["task"]),
        ("Encoder", result["encoder"]),
        ("Weights", result["weights"] and f"{result['weights']:,}"),
        *(_signal(result) if "chemistry" in result else audio),
        ("Origin", origin),
        ("Licence", result["licence"] or ("unknown: see its source" if result["imported"] else "none recorded")),
        ("Validation", "\n".join(measured) or "no figures"),
    ]


def _index(result: dict[str, Any]) -> _Rows:
    return [
        ("Index", f"of {result['holds']}"),
        ("Model", f"{result['model']}, at {result['sample_rate']:,} Hz"),
        ("Recordings", f"{result['recordings']:,}"),
        ("Hours", f"{result['hours']:,.2f}"),
        ("Vectors", f"{result['vectors']:,}"),
        ("Size", amount_of_bytes(result["bytes"])),
        ("Inputs", some_of(result["inputs"])),
    ]


def _figure(value: float) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"


def _signal(result: dict[str, Any]) -> _Rows:
    constants = dict(result["scaling"])
    method = constants.pop("method") or "unknown"
    values = (
        f"{name} {value:.5g}" if isinstance(value, float) else f"{name} {value}" for name, value in constants.items()
    )
    return [("Chemistry", _chemistry(result["chemistry"])), ("Scaling", ", ".join([method, *values]))]


def _chemistry(chemistry: Mapping[str, Any]) -> str:
    products = ", ".join(filter(None, [chemistry["flow_cell"], chemistry["kit"]]))
    return f"{chemistry['description']} ({products})" if products else str(chemistry["description"])


def _spread(spread: Mapping[str, int], unit: str) -> str:
    return f"{spread['min']:,} to {spread['max']:,} {unit}, median {spread['median']:,}"
