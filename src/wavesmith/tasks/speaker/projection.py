"""A picture of embeddings in two dimensions."""

import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from wavesmith.files import atomic_write


def save_projection(path: Path, embeddings: np.ndarray, speakers: list[str], title: str) -> None:
    from matplotlib.figure import Figure

    method, points = _project(embeddings)
    figure = Figure(figsize=(7, 5), layout="constrained")
    axes = figure.subplots()
    names = sorted(set(speakers))
    marks = [axes.scatter(group[:, 0], group[:, 1], s=16) for group in (points[np.array(speakers) == n] for n in names)]
    for text in figure.legend(marks, names, loc="outside right upper", title="Speaker").get_texts():
        text.set_parse_math(False)  # a name may hold dollar signs
    axes.set(title=f"{title} ({method})", xticks=[], yticks=[])
    with atomic_write(path) as file, warnings.catch_warnings(action="ignore"):  # of letters that the font lacks
        figure.savefig(file, format="png")


def _project(embeddings: np.ndarray) -> tuple[str, np.ndarray]:
    if find_spec("umap") and len(embeddings) > 15:
        from umap import UMAP

        return "UMAP", UMAP(metric="cosine", random_state=0, n_jobs=1).fit_transform(embeddings)
    return "PCA", principal_components(embeddings, 2)


def principal_components(vectors: np.ndarray, count: int) -> np.ndarray:
    left, spreads, _ = np.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
    return left[:, :count] * spreads[:count]
