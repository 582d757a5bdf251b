"""A linear regression as a recipe, so that the engine is tested without any task."""

import json

import torch
from torch import nn

from wavesmith.engine.loop import Trainer
from wavesmith.engine.recipe import Batch, Monitor, Objective
from wavesmith.engine.run_folder import RunFolder
from wavesmith.engine.settings import EngineSettings
from wavesmith.engine.world import World
from wavesmith.settings import check, nest


class Regression(Objective):
    def __init__(self, stochastic):
        super().__init__()
        extras = [nn.BatchNorm1d(8), nn.Dropout(0.1)] if stochastic else []
        self.model = nn.Sequential(nn.Linear(4, 8), *extras)
        self.head = nn.Linear(8, 1)

    def output_layers(self):
        return [self.head]

    def forward(self, progress, x):
        return {"loss": (self.head(self.model(x))[:, 0] - x.sum(1)).square().mean()}


class Toy:
    """Rows come from one endless table, so any split into batches and processes sees the same data."""

    monitor = Monitor("error", higher_is_better=False)
    batches_per_epoch = 10
    first_fit = None

    def __init__(self, rows=8, stochastic=False, errors=None, on_batch=lambda index, x: None):
        torch.manual_seed(0)
        self.objective = Regression(stochastic)
        self.rows = rows
        self.errors = errors
        self.on_batch = on_batch
        self.table = torch.randn(960, 4)
        self.published = []

    def batch(self, draw):
        first = (draw.index * draw.processes + draw.rank) * self.rows % len(self.table)
        x = self.table[first : first + self.rows].clone()
        self.on_batch(draw.index, x)
        return Batch({"x": x}, self.rows)

    def validate(self, step):
        assert not self.objective.training and not torch.is_grad_enabled()
        table = self.table.to(self.objective.head.weight.device)
        return {"error": self.errors.pop(0) if self.errors else self.objective(1.0, table)["loss"].item()}

    def publish(self, figures):
        self.published.append(figures)


def train_toy(folder, toy, settings, world=None):
    folder.mkdir(exist_ok=True)
    checked = check(EngineSettings, nest({"training.precision": "float32"} | settings), "test")
    return Trainer(toy, checked, RunFolder(folder), world or World(torch.device("cpu"))).run()


def records(folder, kind):
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [record for record in lines if record["kind"] == kind]


if __name__ == "__main__":  # under torchrun
    import sys
    from pathlib import Path

    from wavesmith.engine.world import join_world

    with join_world("cpu") as world:
        toy = Toy(rows=4)
        train_toy(Path(sys.argv[1]), toy, json.loads(sys.argv[2]), world)
        assert world.divide(list, 5) == [0, 1, 2, 3, 4] and bool(toy.published) == world.is_main
        torch.save(toy.objective.state_dict(), Path(sys.argv[1]) / f"rank{world.rank}.pt")
    threads = [name.read_text() for name in Path("/proc/self/task").glob("*/comm")]
    assert not any("gloo" in name for name in threads), "a thread that outlives its group can abort the exit"
