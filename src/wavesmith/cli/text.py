"""Results as text for people."""

from typing import Any

from wavesmith.errors import some_of


def figures(result: dict[str, Any]) -> str:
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
    same = "yes" if result["same"] else "no"
    return _aligned({"score": f"{result['score']:.3f}", "probability": f"{result['probability']:.3f}", "same": same})


def summary(result: dict[str, Any]) -> str:
    seconds = result["seconds"]
    rows = {
        "Recordings": f"{result['recordings']:,} usable, {result['unlabelled']:,} of them unlabelled",
        "Hours": f"{result['hours']:.2f}",
        "Speakers": f"{result['speakers']:,}, of which {result['speakers_with_several_sessions']:,} have several sessions",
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
