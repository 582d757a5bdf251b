"""The chosen candidates as one model, and all of them as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wavesmith.apps.selection.candidates import Candidate
from wavesmith.inference.torch_runtime import weights_under
from wavesmith.metrics.answers import Answers
from wavesmith.models.card import Card
from wavesmith.models.provenance import Provenance
from wavesmith.models.store import SavedModel
from wavesmith.settings import as_table
from wavesmith.tasks.classifier.network import MemberSettings


def blended_model(
    folder: Path,
    members: Mapping[Candidate, float],
    labels: list[str],
    preprocessing: dict[str, Any],
    provenance: Provenance,
    thresholds: dict[str, float],
) -> SavedModel:
    """Each member's weight goes into its own `blend`, so the network only has to add their logits."""
    weights: dict[str, np.ndarray] = {}
    for place, (member, weight) in enumerate(members.items()):
        own = member.weights | {"blend": member.weights["blend"] * np.float32(weight)}
        prefix = f"others.{place - 1}." if place else ""
        weights |= {prefix + name: array for name, array in own.items()}
    first, *others = (as_table(member.settings) for member in members)
    tables = [{name: table[name] for name in MemberSettings.model_fields} for table in others]
    card = Card(
        task="classifier",
        settings=first | {"ensemble": {"members": tables}},
        labels=labels,
        preprocessing=preprocessing,
        thresholds=thresholds,
        seen_speakers=provenance.speakers,
        imported=provenance.imported,
        licence=provenance.licence,
    )
    return SavedModel(folder, card, weights, provenance.extras)


def members_of(name: str, model: SavedModel) -> dict[str, SavedModel]:
    """A blend's networks as models of their own, by name. Any other model is its only member."""
    tables = model.card.settings.get("ensemble", {}).get("members")
    if not tables:
        return {name: model}
    members = {f"{name}, member 1": model}
    for place, table in enumerate(tables):
        card = model.card.model_copy(update={"settings": model.card.settings | table})
        weights = weights_under(f"others.{place}.", model.weights)
        members[f"{name}, member {place + 2}"] = replace(model, card=card, weights=weights)
    return members


def candidate_table(
    candidates: Sequence[Candidate], members: Mapping[Candidate, float], answers: Answers
) -> list[dict[str, Any]]:
    """The `shared_` figures are on the clips that judged every candidate."""
    shared = np.all([candidate.entry.is_judged for candidate in candidates], axis=0)
    rows = []
    for candidate in candidates:
        row: dict[str, Any] = {"name": candidate.name, "method": candidate.method}
        for prefix, clips in (("", candidate.entry.is_judged), ("shared_", shared)):
            logits = candidate.crossed_logits[clips]
            measure, score = score_of(logits, answers.select(clips))
            loss = float(answers.select(clips).losses(logits).mean())
            row |= {f"{prefix}{measure}": score, f"{prefix}loss": loss, f"{prefix}clips": int(clips.sum())}
        row |= {
            "megabytes": candidate.entry.megabytes,
            "times_real_time": 1 / candidate.cost,
            "weight": members.get(candidate, 0.0) / sum(members.values()),
            "licence": candidate.source.card.licence,
        }
        rows.append(row)
    return rows


def score_of(logits: np.ndarray, answers: Answers) -> tuple[str, float]:
    """A figure that readers know, and its name. The choice goes by the loss."""
    from sklearn.metrics import average_precision_score

    if answers.kind == "classes":
        return "accuracy", float(np.mean(logits.argmax(1) == answers.rows.argmax(1)))
    present = np.flatnonzero(answers.rows.any(0))
    precisions = [average_precision_score(answers.rows[:, label], logits[:, label]) for label in present]
    return "average_precision", float(np.mean(precisions or 0))
