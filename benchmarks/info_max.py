"""Whether PASE's info-max workers learn, on speakers that they never heard. DATA holds train/ and test/.

An accuracy is how often a related chunk scores above an unrelated one, so chance is a half. Loudness alone tells
sessions apart a little, so each is also measured with all chunks brought to one level.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from common import last_weights, report
from scipy import stats

import wavesmith
from wavesmith.augment.effects import rms
from wavesmith.engine.recipe import BatchKey
from wavesmith.engine.world import World
from wavesmith.files import read_json
from wavesmith.settings import merge
from wavesmith.tasks.common.training_spec import Job
from wavesmith.tasks.pretrain.recipe import PretrainRecipe
from wavesmith.tasks.pretrain.settings import PretrainSettings
from wavesmith.tasks.pretrain.training import set_up

VARIANTS = {
    "preset": {},
    "joined": {"workers.mi.compare": "joined", "workers.cmi.compare": "joined"},
    "random_scale": {"batch.random_scale": True},
}
TEST_BATCHES = 96


def recipe_on(run: Path, test: Path) -> PretrainRecipe:
    """With new weights. Its batches are drawn from `test`, and are the same for every variant."""
    table = merge(read_json(run / "run.json")["settings"], {"batch": {"random_scale": False}})
    return set_up(Job(PretrainSettings(**table), test, test, None, run, World(torch.device("cpu")))).recipe


@torch.no_grad()
def accuracies(recipe: PretrainRecipe, one_level: bool) -> dict:
    """The intervals are over batches of chunks, from the same test speakers."""
    objective = recipe.objective.eval()
    torch.manual_seed(0)
    outputs = []
    for index in range(TEST_BATCHES):
        batch = recipe.batch(BatchKey(0, index)).tensors
        if one_level:
            chunks = batch["chunks"].flatten(0, 1).float()
            batch["chunks"] = (chunks * (rms(chunks).median() / rms(chunks))).view(batch["chunks"].shape)
        outputs.append(objective(1.0, **batch))
    figures = {}
    for worker in ("mi", "cmi"):
        shares = np.array([float(output[f"accuracy_{worker}"]) for output in outputs])
        figures[worker] = shares.mean()
        figures[f"{worker}_interval"] = list(stats.ttest_1samp(shares, 0.5).confidence_interval())
    return figures


def measure(options: argparse.Namespace, folder: Path) -> None:
    """The preset runs once for each seed, and each change to it once."""
    test = options.data / "test"
    for variant, changes in VARIANTS.items():
        for seed in range(1 if changes else options.seeds):
            run = folder / f"{variant}-{seed}"
            settings = changes | {"validation.count": 1}
            training = {"preset": "pase-small", "steps": options.steps, "seed": seed, "settings": settings}
            wavesmith.train("pretrain", options.data / "train", out=run, **training)
            torch.manual_seed(seed)
            recipe = recipe_on(run, test)
            if not changes and seed == 0:
                report(variant="untrained", as_recorded=accuracies(recipe, False), one_level=accuracies(recipe, True))
            recipe.objective.load_state_dict(last_weights(run))
            figures = {"as_recorded": accuracies(recipe, False), "one_level": accuracies(recipe, True)}
            report(variant=variant, seed=seed, steps=options.steps, chunks=TEST_BATCHES * recipe.size, **figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, help="keep the runs in this folder, and resume those that are there")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(arguments, arguments.out or Path(scratch))
