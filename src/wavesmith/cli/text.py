"""Results as text for people."""

from collections import Counter
from typing import Any

from wavesmith.errors import some_of


def figures(result: dict[str, Any]) -> str:
    by_task = {
        "speaker": _speaker_figures,
        "classifier": _classifier_figures,
        "pretrain": _pretrain_figures,
        "basecaller": _basecaller_figures,
    }
    return by_task[result["task"]](result) if result["task"] in by_task else f"Loss  {result['loss']:.4f}"


def study(result: dict[str, Any]) -> str:
    rows = {
        "Trials": ", ".join(f"{n} {ending}" for ending, n in Counter(t["ending"] for t in result["trials"]).items())
    }
    if best := result["best"]:
        rows["Best"] = f"trial {best['trial']}, with a validation {result['monitor']} of {best['value']:.4g}"
        rows |= {f"  {key}": str(value) for key, value in best["settings"].items()}
    return _aligned(rows)


def _pretrain_figures(result: dict[str, Any]) -> str:
    if "controls" not in result:
        losses = {
            name.removeprefix("loss_"): f"{loss:.4f}" for name, loss in result.items() if name.startswith("loss_")
        }
        return _aligned({"Loss": f"{result['loss']:.4f}"} | {f"  {name}": loss for name, loss in losses.items()})
    probes = {
        "This model": result,
        "Untrained": result["controls"]["untrained"],
        "Log-mel": result["controls"]["log_mel"],
    }
    rows = {
        name: "{:.2%}  (95% interval {:.2%} to {:.2%})".format(own["accuracy"], *own["accuracy_interval"])
        for name, own in probes.items()
    }
    method = "cross-validated on" if result["cross_validated"] else "on"
    return f"Accuracy of a linear probe, {method} {result['recordings']:,} recordings:\n{_aligned(rows)}"


def _basecaller_figures(result: dict[str, Any]) -> str:
    if "chunks" in result:
        accuracy = f"median {result['median_accuracy']:.2%}, mean {result['mean_accuracy']:.2%}"
        return _aligned({"Accuracy": accuracy, "Chunks": f"{result['chunks']:,}"})
    (low, high), expected = result["median_identity_interval"], result["identity_by_quality"]
    return _aligned(
        {
            "Median identity": f"{result['median_identity']:.2%}  (95% interval {low:.2%} to {high:.2%})",
            "Mean identity": f"{result['mean_identity']:.2%}  (an unaligned read counts as 0)",
            "Aligned": f"{result['aligned']:.1%} of {result['reads']:,} reads, {result['aligned_bases']:.1%} of bases",
            "Errors": ", ".join(f"{kind} {result[kind]:.2%}" for kind in ("substitutions", "insertions", "deletions")),
            "Qualities": "no read aligned" if expected is None else f"promise a median of {expected:.2%}",
        }
    )


def basecalled(result: dict[str, Any]) -> str:
    causes = {"low_quality": "of low quality", "empty": "with no bases", "damaged": "damaged reads or files"}
    return _aligned(
        {
            "Written": f"{result['written']:,} reads, {result['bases']:,} bases",
            "Left out": ", ".join(f"{result[key]:,} {cause}" for key, cause in causes.items() if result[key]) or "none",
            "Speed": f"{result['samples'] / result['seconds']:,.0f} samples a second",
        }
    )


def labelled(result: dict[str, Any]) -> str:
    rows = {
        "Reads": f"{result['reads_used']:,} of {result['reads']:,} gave chunks",
        "Chunks": f"{result['training_chunks']:,} for training, {result['validation_chunks']:,} for validation",
    }
    return _aligned(rows | {f"Dropped: {name.replace('_', ' ')}": f"{n:,}" for name, n in result["dropped"].items()})


def _classifier_figures(result: dict[str, Any]) -> str:
    low, high = result["accuracy_interval"]
    rows = {
        "Accuracy": f"{result['accuracy']:.2%}  (95% interval {low:.2%} to {high:.2%})",
        "Macro F1": f"{result['macro_f1']:.3f}",
        "Recordings": f"{result['recordings']:,}",
    }
    if "calibration_error" in result:
        rows["Calibration"] = f"confidence is off by {result['calibration_error']:.1%} on average"
    if "fold_accuracies" in result:
        each = ", ".join(f"{accuracy:.1%}" for accuracy in result["fold_accuracies"])
        rows["Folds"] = f"mean {result['accuracy_mean']:.2%}, deviation {result['accuracy_deviation']:.2%}  ({each})"
    table = [["label", "precision", "recall", "F1", "clips", "taken for:", *result["labels"]]]
    for (label, own), counts in zip(result["classes"].items(), result["confusion"], strict=True):
        shares = [f"{own[key]:.3f}" for key in ("precision", "recall", "f1")]
        table.append([label, *shares, str(own["support"]), "", *map(str, counts)])
    # The matrix of many classes is unreadable here. --json has it.
    columns = list(zip(*table, strict=True))[: None if len(table) <= 21 else 5]
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
    lines = [_aligned(rows), "", *("  ".join(line) for line in zip(*padded, strict=True))]
    if result.get("suspects"):
        lines += ["", "Labels most likely to be wrong:"]
        lines += [
            f"  {row['path']}: labelled {row['label']}, sounds like {row['predicted']} ({row['confidence']:.0%})"
            for row in result["suspects"][:10]
        ]
    return "\n".join(lines)


def _speaker_figures(result: dict[str, Any]) -> str:
    eer, min_dcf = result["eer_interval"], result["min_dcf_interval"]
    return _aligned(
        {
            "EER": f"{result['eer']:.2%}  (95% interval {eer[0]:.2%} to {eer[1]:.2%})",
            "minDCF": f"{result['min_dcf']:.3f}  (95% interval {min_dcf[0]:.3f} to {min_dcf[1]:.3f})",
            "Trials": f"{result['trials']:,}, of which {result['target_trials']:,} target",
            "Speakers": f"{result['speakers']:,}",
        }
    )


def verdict(result: dict[str, Any]) -> str:
    if result["probability"] is None:
        return _aligned({"score": f"{result['score']:.3f}", "probability": "unknown", "same": "unknown"})
    same = "yes" if result["same"] else "no"
    return _aligned({"score": f"{result['score']:.3f}", "probability": f"{result['probability']:.3f}", "same": same})


def imported(result: dict[str, Any]) -> str:
    return f"Imported {result['format']} as a {result['task']} model of {result['parameters']:,} parameters."


def exported(result: dict[str, Any]) -> str:
    rows = {"": f"{'size':>10}  {'time':>9}  {result['metric']}"}
    for name, stage in result["stages"].items():
        metric = "not measured" if stage["metric"] is None else f"{stage['metric']:.2%}"
        rows[name] = f"{stage['megabytes']:7.2f} MB  {stage['seconds']:7.2f} s  {metric}"
    lines = [_aligned(rows), f"On {result['inputs']:,} inputs. Outputs differ by {result['relative_error']:.3%}."]
    if result["int8"]:
        kept = [layer for layer, form in result["layers"].items() if form == "float"]
        lines.append(f"Of {len(result['layers'])} layers, kept in float: {', '.join(kept) or 'none'}")
    return "\n".join(lines)


def summary(result: dict[str, Any]) -> str:
    seconds = result["seconds"]
    rows = {
        "Recordings": f"{result['recordings']:,} usable, {result['unlabelled']:,} of them unlabelled",
        "Hours": f"{result['hours']:.2f}",
        "Speakers": f"{result['speakers']:,}, {result['speakers_with_several_sessions']:,} with several sessions",
        "Labels": some_of(f"{label} ({count:,})" for label, count in result["labels"].items()) or "none",
        "Lengths": f"{seconds['min']:.1f} to {seconds['max']:.1f} s, median {seconds['median']:.1f} s",
        "Sample rates": ", ".join(f"{rate} Hz ({count:,})" for rate, count in result["sample_rates"].items()),
        "Channels": ", ".join(f"{channels} ({count:,})" for channels, count in result["channels"].items()),
        "Problems": f"{len(result['problems']):,}"
        + "".join(f"\n  {p['id']}: {p['cause']}" for p in result["problems"]),
        "Duplicates": f"{len(result['duplicates']):,}" + "".join(f"\n  {' = '.join(d)}" for d in result["duplicates"]),
    }
    return _aligned(rows)


def _aligned(rows: dict[str, str]) -> str:
    width = max(map(len, rows))
    return "\n".join(f"{name:<{width}}  {value}" for name, value in rows.items())
