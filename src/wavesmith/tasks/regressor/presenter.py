"""A regressor's run, or one of a user's own task, in its report and on a terminal."""

from typing import Any

from wavesmith.reports.charts import Axis, chart
from wavesmith.reports.history import History
from wavesmith.reports.page import Panel, Result, table
from wavesmith.reports.presenter import Presenter
from wavesmith.reports.verdicts import not_tried_remarks
from wavesmith.text import aligned, share_with_interval, significant, text_table

_CHOICE = "These errors, on part of the training clips, made the choice. The chosen one was then trained on them all."


def headline(metrics: dict[str, Any]) -> Result:
    basis = f"{metrics['recordings']:,} clips"
    if metrics["groups"] < metrics["recordings"]:
        basis += f" of {metrics['groups']:,} groups"
    name = f"Mean absolute error ({metrics['unit']})" if metrics["unit"] else "Mean absolute error"
    always = f"Always answering the training mean is off by {_amount(metrics, 'baseline_mae')} on average"
    if metrics["beats_baseline"]:
        share = metrics["mae"] / metrics["baseline_mae"]
        remark = ("Beats the mean", f"{always}, and the model's error is {share:.0%} of that.")
    else:
        remark = ("Not shown to beat the mean", f"{always}, and the model may be no better.")
    return Result(name, metrics["mae"], metrics["mae_interval"], False, basis, None, [remark], is_error=True)


def text(metrics: dict[str, Any]) -> str:
    said = [f"{verdict}. {reason}" for verdict, reason in headline(metrics).remarks]
    said += [f"Left out: {sentence}" for sentence in metrics.get("left_out", [])]
    lines = [aligned(_summary(metrics)), "", *said]
    for title, rows in _breakdowns(metrics).items():
        lines += ["", f"{title}:", text_table(rows)]
    if "candidates" in (own := metrics.get("validation", metrics)):
        lines += ["", f"Candidates. {_CHOICE}", text_table(_candidate_rows(own)), *not_tried_remarks(own)]
    return "\n".join(lines)


def panels(history: History, audio: bool) -> list[Panel]:
    judged = history.headline
    if judged is None:
        return []
    metrics = judged.figures
    where = f"{judged.where}."
    unit = f" ({metrics['unit']})" if metrics["unit"] else ""
    pairs = judged.details.get("pairs", [])
    ends = [min(true for true, _ in pairs), max(true for true, _ in pairs)] if pairs else []
    plot = chart(
        Axis(f"true value{unit}"),
        Axis(f"predicted{unit}"),
        lines={"exact": [(end, end) for end in ends]},
        dots={"clips": pairs},
    )
    worst = [
        [name, significant(true), significant(predicted), significant(predicted - true)]
        for name, true, predicted in judged.details.get("largest_errors", [])
    ]
    found = []
    if history.best and history.is_selection:
        header, *rows = _candidate_rows(history.best)
        caption = " ".join([_CHOICE, *not_tried_remarks(history.best)])
        found.append(Panel("Candidates", table(header, rows), caption, True))
    return [
        *found,
        Panel("Predicted against true", plot, f"{where} Each dot is a clip."),
        Panel("Errors", table((), _summary(metrics).items()), f"{where} The intervals are over groups."),
        *(Panel(title, table(rows[0], rows[1:]), where, True) for title, rows in _breakdowns(metrics).items()),
        Panel("Largest errors", table(["clip", "true", "predicted", "error"], worst), where, True),
    ]


def _candidate_rows(metrics: dict[str, Any]) -> list[list[str]]:
    rows = [["candidate", "method", "mean absolute error", "size", ""]]
    for row in metrics["candidates"]:
        chosen = "chosen" if row["weight"] else ""
        rows.append([row["name"], row["method"], significant(row["mae"]), f"{row['megabytes']:,.1f} MB", chosen])
    return rows


def _summary(metrics: dict[str, Any]) -> dict[str, str]:
    names = {
        "mae": "Mean absolute error",
        "baseline_mae": "The same, answering the mean",
        "rmse": "Root mean square error",
        "bias": "Bias",
    }
    rows = {name: f"{_amount(metrics, key)}  {_interval(metrics, key)}" for key, name in names.items()}
    if metrics["r_squared"] is not None:
        low, high = metrics["r_squared_interval"]
        rows["R²"] = f"{metrics['r_squared']:.3f}  (95% interval {low:.3f} to {high:.3f})"
    reach = metrics.get("reach", metrics.get("thresholds", {}).get("reach"))
    if reach is not None:
        rows["90% prediction interval"] = f"± {significant(reach)} {metrics['unit']}".strip()
    if "coverage" in metrics:
        rows["True values within it"] = share_with_interval(metrics["coverage"], metrics["coverage_interval"])
    rows["Recordings"] = f"{metrics['recordings']:,}"
    if "fold_maes" in metrics:
        rows["Each fold's error"] = ";  ".join(map(significant, metrics["fold_maes"]))
    return rows


def _breakdowns(metrics: dict[str, Any]) -> dict[str, list[list[str]]]:
    """By their titles."""
    tables = {}
    for column, parts in metrics.get("subgroups", {}).items():
        rows = [["", "mean absolute error", "answering the mean", "bias", "clips"]]
        for value, part in parts.items():
            error = f"{significant(part['mae'])} {_interval(part, 'mae')}"
            rows.append(
                [value, error, significant(part["baseline_mae"]), significant(part["bias"]), part["recordings"]]
            )
        tables[f"By {column}"] = rows
    return tables


def _amount(metrics: dict[str, Any], key: str) -> str:
    return f"{significant(metrics[key])} {metrics['unit']}".strip()


def _interval(metrics: dict[str, Any], key: str) -> str:
    if metrics["recordings"] < 2:
        return "(one clip gives no interval)"
    low, high = map(significant, metrics[f"{key}_interval"])
    return f"(95% interval {low} to {high})"


def _loss(metrics: dict[str, Any]) -> Result:
    return Result("Loss", metrics["loss"], None, False, f"{metrics['recordings']:,} recordings")


PRESENTER = Presenter(headline=headline, text=text, panels=panels)
CUSTOM_PRESENTER = Presenter(headline=_loss, text=lambda metrics: f"Loss  {metrics['loss']:.4f}")
