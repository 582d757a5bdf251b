"""Scalars, confusion images, weight histograms, the embedding projector and the graph."""

import contextlib
import copy
import io
import warnings
from typing import Any

import numpy as np
import torch

from wavesmith.engine.recipe import Metrics, Objective
from wavesmith.engine.run_folder import RunFolder
from wavesmith.metrics.counts import dense_counts
from wavesmith.tracking.base import Tracker

_MOST_LABELS_SHOWN = 40


class TensorBoardLog(Tracker):
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder.path / "tensorboard"
        self._has_graph = False
        self._writer: Any = None

    def scalars(self, step: int, values: dict[str, float]) -> None:
        if self._writer is None:
            from torch.utils.tensorboard import SummaryWriter

            # Steps that a killed run logged past its checkpoint are about to be made again.
            self._writer = SummaryWriter(str(self.folder), purge_step=step, flush_secs=10)
        for name, value in values.items():
            self._writer.add_scalar(name, value, step)

    def validated(self, step: int, metrics: Metrics, objective: Objective) -> None:
        for name, weight in objective.named_parameters():
            self._writer.add_histogram(f"weights/{name}", weight.detach().float().nan_to_num(0, 0, 0), step)
        if "confusion" in metrics:
            self._writer.add_image("validation/confusion", _picture(metrics), step, dataformats="HWC")
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            if points := metrics.get("details", {}).get("points"):
                labels = [" ".join(label.split()) for label in points["labels"]]
                self._writer.add_embedding(np.array(points["vectors"]), labels, global_step=step)
            if not self._has_graph:
                model = copy.deepcopy(objective.model).cpu().eval()
                self._has_graph = True
                self._writer.add_graph(model, torch.linspace(0, 900, 16_000).sin()[None])

    def close(self, status: str) -> None:
        if self._writer:
            self._writer.close()


def _picture(metrics: Metrics) -> np.ndarray:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    counts = dense_counts(metrics["confusion"])
    labels = metrics["labels"]
    figure = Figure(figsize=(6, 6), layout="constrained")
    canvas = FigureCanvasAgg(figure)
    axes = figure.subplots(subplot_kw={"xlabel": "taken for", "ylabel": "label"})
    axes.imshow(counts / counts.sum(1, keepdims=True).clip(min=1), cmap="Blues", vmin=0, vmax=1)
    if len(labels) <= _MOST_LABELS_SHOWN:
        axes.set_xticks(range(len(labels)), labels, rotation=90, parse_math=False)
        axes.set_yticks(range(len(labels)), labels, parse_math=False)
    with warnings.catch_warnings(action="ignore"):  # of letters that the font lacks
        canvas.draw()
    return np.asarray(canvas.buffer_rgba())[:, :, :3]
