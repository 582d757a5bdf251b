"""An anomaly model's run in its report, and on a terminal."""

from typing import Any

import numpy as np

from wavesmith.reports.charts import Axis, chart, steps
from wavesmith.reports.history import History
from wavesmith.reports.page import Panel, Result, table
from wavesmith.reports.presenter import Presenter
from wavesmith.tasks.anomaly.picture import picture, where_unusual
from wavesmith.text import aligned, amount_of, share_with_interval, text_table

_BASELINES = {"loudness": "Loudness alone", "spectrum": "A plain spectrum"}
_BINS = 24


def headline(metrics: dict[str, Any]) -> Result:
    basis = amount_of(metrics["normal"], "normal recordings")
    if metrics.get("roc_auc") is None:
        remark = ("Normal sound only", "Whether the model finds faults is unknown until you evaluate it on some.")
        rate = metrics["false_alarm_rate"]
        interval = metrics["false_alarm_rate_interval"]
        return Result("False alarms", rate, interval, True, basis, None, [*_alarms(metrics), remark], is_error=True)
    basis += f" and {metrics['abnormal']:,} abnormal"
    remarks = [*_findings(metrics), *_alarms(metrics)]
    return Result("ROC area", metrics["roc_auc"], metrics["roc_auc_interval"], False, basis, None, remarks)


def text(metrics: dict[str, Any]) -> str:
    said = [f"{verdict}. {reason}" for verdict, reason in headline(metrics).remarks]
    said += [f"Left out: {sentence}" for sentence in metrics.get("left_out", [])]
    lines = [aligned(_summary(metrics)), "", *said]
    for title, rows in _breakdowns(metrics).items():
        lines += ["", f"{title}:", text_table(rows)]
    return "\n".join(lines)


def panels(history: History, audio: bool) -> list[Panel]:
    judged = history.headline
    if judged is None:
        return []
    metrics = judged.figures
    details = judged.details
    where = f"{judged.where}."
    found = [Panel("Figures", table((), _summary(metrics).items()), where)]
    if scores := details.get("scores"):
        edges = np.histogram_bin_edges([metrics["threshold"], *np.concatenate(list(scores.values()))], _BINS).tolist()
        areas = {name: steps(edges, np.histogram(own, edges)[0].tolist()) for name, own in scores.items()}
        top = max(share for outline in areas.values() for _, share in outline)
        threshold = {"threshold": [(metrics["threshold"], 0), (metrics["threshold"], top)]}
        plot = chart(Axis("score"), Axis("recordings", percent=True), areas=areas, lines=threshold)
        found.append(Panel("Scores", plot, where))
    if roc := details.get("roc"):
        axes = (Axis("false alarms", percent=True), Axis("abnormal recordings found", percent=True))
        found.append(Panel("ROC curve", chart(*axes, lines={"model": roc, "chance": [(0, 0), (1, 1)]}), where))
    found += [Panel(title, table(rows[0], rows[1:]), where, True) for title, rows in _breakdowns(metrics).items()]
    for example in details.get("examples", []):
        side = "above" if example["score"] > metrics["threshold"] else "within"
        caption = f"It scores {example['score']:.1f}, {side} the threshold. {where_unusual(example)}"
        found.append(Panel(example["id"], picture(example), caption))
    return found


def _findings(metrics: dict[str, Any]) -> list[tuple[str, str]]:
    if not metrics["beats_chance"]:
        reason = (
            "Guessing has an ROC area of 0.5, and the model may be no better on these recordings. The faults may not "
            "be audible, normal sound may vary more than they do, or the recordings may be too few to tell."
        )
        return [("Found nothing", reason)]
    findings = [("Beats chance", "Guessing has an ROC area of 0.5, and the whole interval lies above that.")]
    for name, area in metrics["baselines"].items():
        if area >= metrics["roc_auc"]:
            findings.append((f"{_BASELINES[name]} does as well", f"Its ROC area is {area:.3f}."))
    return findings


def _alarms(metrics: dict[str, Any]) -> list[tuple[str, str]]:
    stated = metrics["stated_false_alarm_rate"]
    if metrics["false_alarm_rate_interval"][0] <= stated:
        return []
    reason = f"The threshold was set for {stated:.1%}. These normal recordings differ from the training data."
    return [("More false alarms than stated", f"{reason} Train with some like them.")]


def _summary(metrics: dict[str, Any]) -> dict[str, str]:
    rows = {}
    if metrics.get("roc_auc") is not None:
        rows["ROC area"] = _area(metrics)
        rows |= {f"  {_BASELINES[name]}": f"{area:.3f}" for name, area in metrics["baselines"].items()}
        rows["  Each view alone"] = ", ".join(f"{name} {area:.3f}" for name, area in metrics["views"].items())
        rows["Abnormal found"] = share_with_interval(metrics["sensitivity"], metrics["sensitivity_interval"])
    rows["False alarms"] = share_with_interval(metrics["false_alarm_rate"], metrics["false_alarm_rate_interval"])
    rows["Threshold"] = f"{metrics['threshold']:.2f}, set for {metrics['stated_false_alarm_rate']:.1%} false alarms"
    return rows | {"Recordings": headline(metrics).basis}


def _breakdowns(metrics: dict[str, Any]) -> dict[str, list[list[object]]]:
    """By their titles."""
    tables = {}
    for column, parts in metrics.get("subgroups", {}).items():
        rows: list[list[object]] = [["", "ROC area", "abnormal found", "false alarms", "normal", "abnormal"]]
        for value, part in parts.items():
            shares = ["" if part[key] is None else f"{part[key]:.1%}" for key in ("sensitivity", "false_alarm_rate")]
            area = "" if part["roc_auc"] is None else _area(part)
            rows.append([value, area, *shares, part["normal"], part["abnormal"]])
        tables[f"By {column}"] = rows
    return tables


def _area(metrics: dict[str, Any]) -> str:
    low, high = metrics["roc_auc_interval"]
    return f"{metrics['roc_auc']:.3f}  (95% interval {low:.3f} to {high:.3f})"


PRESENTER = Presenter(headline=headline, text=text, panels=panels)
