"""Several processes, for every task, and the path that a GPU takes."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import wavesmith
from support import (
    COMMAND,
    SMALL_BASECALLER,
    SMALL_CLASSIFIER,
    SMALL_PASE,
    SMALL_PRETRAIN,
    TINY,
    asked_settings,
    set_flags,
)
from toy import Toy, records, train_toy
from wavesmith.engine import launch
from wavesmith.engine.launch import launch_processes
from wavesmith.engine.prefetch import prefetch
from wavesmith.engine.recipe import BatchKey
from wavesmith.engine.stepper import Stepper
from wavesmith.engine.world import World
from wavesmith.errors import WavesmithError
from wavesmith.settings import flatten
from wavesmith.tasks.common.training_spec import Job
from wavesmith.tasks.registry import find_task

CPU = World(torch.device("cpu"))
SMALL = {"speaker": TINY, "classifier": SMALL_CLASSIFIER, "pretrain": SMALL_PRETRAIN, "basecaller": SMALL_BASECALLER}


@pytest.fixture
def data(voices, words, chunks):
    return {"speaker": voices, "classifier": words, "pretrain": words, "basecaller": chunks}


def prepared(name, source, folder, world, changes=(), preset=None):
    small = {"budget.steps": 1} | (SMALL_PASE if preset else SMALL[name])
    settings = asked_settings(name, preset=preset, overrides=(small, dict(changes)))
    torch.manual_seed(0)
    return find_task(name).training().set_up(Job(settings, source, None, None, folder, world))


def plain_settings(name):
    """Without what is drawn on the device, which differs with the size of a batch."""
    augment = {
        key: type(value)()
        for key, value in flatten(asked_settings(name).augment.model_dump()).items()
        if type(value) in (int, float)
    }
    changes = {f"augment.{key}": value for key, value in augment.items()}
    changes |= {"augment.tempo": [1, 1]} if name in ("classifier", "pretrain") else {}
    extra = {"speaker": {"batch.speeds": [1.0]}, "classifier": {"loss.dropout": 0, "batch.crop_seconds": 0.6}}
    return changes | extra.get(name, {})


def gradient(recipe, world, tensors):
    for module in recipe.objective.modules():
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
            module.eval()
    wrapped = world.wrap(recipe.objective)
    wrapped(0.5, **tensors)["loss"].backward()
    return torch.cat([weight.grad.flatten() for weight in recipe.objective.parameters() if weight.grad is not None])


def joined(batches):
    def join(name, parts):
        if name == "labels" and parts[0].ndim == 2:
            return torch.nn.utils.rnn.pad_sequence([row for part in parts for row in part], batch_first=True)
        return parts[0] if name == "chosen" else torch.cat(parts, dim=int(name == "chunks"))

    return {name: join(name, [batch[name] for batch in batches]) for name in batches[0]}


def test_two_processes_give_the_gradient_of_the_joined_batch_and_validate_each_clip_once(data, tmp_path):
    def work(world):
        results = {}
        for name, source in data.items():
            folder = tmp_path / f"{name}-{world.size}"
            folder.mkdir(exist_ok=True)
            (folder / "metrics.jsonl").touch()
            recipe = prepared(name, source, folder, world, plain_settings(name)).recipe
            batches = [recipe.batch(BatchKey(0, 3, rank, 2)).tensors for rank in (0, 1)]
            own = gradient(recipe, world, batches[world.rank] if world.size == 2 else joined(batches))
            with torch.no_grad():
                recipe.objective.eval()
                results[name] = own, recipe.validate(0)
        return results

    with launch_processes(work, "cpu", 2) as world:
        together = work(world)
    for name, (expected, figures) in work(CPU).items():
        assert (together[name][0] - expected).norm() < 1e-3 * expected.norm(), name
        numbers = {key: value for key, value in figures.items() if isinstance(value, int | float)}
        assert {key: together[name][1][key] for key in numbers} == pytest.approx(numbers, rel=0.03), name


@pytest.mark.parametrize("task", SMALL)
def test_a_run_resumes_on_another_number_of_processes_and_only_one_writes(task, data, tmp_path):
    options = {"out": tmp_path, "settings": SMALL[task] | {"training.log_every": 1}, "device": "cpu"}
    wavesmith.train(task, data[task], steps=3, processes=2, **options)
    assert wavesmith.train(task, data[task], steps=5, **options)["steps"] == 5
    lines = records(tmp_path, "train")
    assert [line["step"] for line in lines] == [1, 2, 3, 4, 5]
    first, *_, last = np.diff([0] + [line["signal_seconds"] for line in lines])
    assert first == pytest.approx(2 * last, rel=0.25)


def test_epochs_count_batches_however_many_processes_made_them(tmp_path):
    def work(world):
        return train_toy(tmp_path, Toy(), {"budget.epochs": 2}, world)

    with launch_processes(work, "cpu", 2) as world:
        assert work(world).step == 10
    assert train_toy(tmp_path, Toy(), {"budget.epochs": 3}).step == 20


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="finds the child process through Linux's /proc")
def test_a_dead_process_is_named_and_a_signal_stops_all(words, tmp_path):
    command = [
        *COMMAND,
        "train",
        "classifier",
        words,
        "--out",
        tmp_path,
        "--steps=100000",
        "--processes=2",
        "--device=cpu",
    ]
    for victim, code, message in (("child", 2, "Process 1: killed by signal 9"), ("parent", 143, "Saved at step")):
        (tmp_path / "metrics.jsonl").unlink(missing_ok=True)
        with subprocess.Popen([*command, *set_flags(SMALL_CLASSIFIER)], stderr=subprocess.PIPE, text=True) as process:
            while not (tmp_path / "metrics.jsonl").exists() or not (tmp_path / "metrics.jsonl").stat().st_size:
                assert process.poll() is None
                time.sleep(0.05)
            child = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()[-1])
            os.kill(*((child, signal.SIGKILL) if victim == "child" else (process.pid, signal.SIGTERM)))
            error = process.communicate(timeout=60)[1]
        assert process.returncode == code and message in error and "Traceback" not in error
        assert not Path(f"/proc/{child}").exists()


@pytest.mark.parametrize(
    ("task", "preset"), [("speaker", None), ("classifier", None), ("pretrain", None), ("pretrain", "pase+")]
)
def test_an_objective_never_reads_a_value_back_from_its_device(task, preset, data, tmp_path, monkeypatch):
    """Tensors on the meta device have no values, so whatever would wait for a GPU fails there."""
    recipe = prepared(task, data[task], tmp_path, CPU, {"distortions.codec.chance": 0} if preset else {}, preset).recipe
    monkeypatch.setattr(torch, "autocast", lambda *_, real=torch.autocast, **__: real("cpu", enabled=False))
    for index in range(3):
        tensors = {name: value.to("meta") for name, value in recipe.batch(BatchKey(0, index)).tensors.items()}
        recipe.objective.to("meta")(0.5, **tensors)["loss"].backward()
    assert next(recipe.objective.parameters()).grad.is_meta


def test_outcomes_read_late_as_on_a_gpu_give_the_same_records(tmp_path, monkeypatch):
    def poisoned():
        return Toy(on_batch=lambda index, x: x.fill_(torch.nan) if index in (0, 13) else None)

    for name in ("sgd", "muon"):
        settings = {"budget.steps": 25, "optimiser.name": name, "training.log_every": 20}
        toys = (poisoned(), poisoned())
        for ahead, toy in zip((0, 10), toys, strict=True):
            monkeypatch.setattr("wavesmith.engine.loop._STEPS_AHEAD", {"cpu": ahead})
            train_toy(tmp_path / f"{name}{ahead}", toy, settings)
        torch.testing.assert_close(*(toy.objective.state_dict() for toy in toys), atol=0, rtol=0)
        now, late = (
            [(r["step"], r["loss"], r["skipped"]) for r in records(tmp_path / f"{name}{n}", "train")] for n in (0, 10)
        )
        assert now == late and [skipped for *_, skipped in late] == [1, 1, 0]


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("task", SMALL)
def test_a_step_on_a_gpu_never_waits_for_it(task, precision, data, tmp_path):
    world = World(torch.device("cuda", 0))
    recipe, settings, *_ = prepared(task, data[task], tmp_path, world, {"training.precision": precision})
    stepper = Stepper(recipe.objective.train(), settings, world)
    batches = prefetch(recipe, 0, 0, world)
    for _ in range(20):  # kernels and constants are made on first use, and the loss scale settles
        stepper.step(batches, 1e-4, 0.5)
    torch.cuda.set_sync_debug_mode("error")
    try:
        steps = [stepper.step(batches, 1e-4, 0.5) for _ in range(3)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not steps[-1].read().skipped and all(
        tensor.is_pinned() for tensor in next(batches)[1].tensors.values() if tensor.numel()
    )


@pytest.mark.gpu
@pytest.mark.parametrize("task", SMALL)
def test_every_task_trains_compiled_on_all_gpus(cli, task, data, tmp_path):
    flags = [f"--processes={torch.cuda.device_count()}", *set_flags(SMALL[task] | {"training.compile": "true"})]
    code, output, _ = cli("train", task, data[task], "--out", tmp_path, "--steps=60", "--device=cuda", "--json", *flags)
    losses = [record["loss"] for record in records(tmp_path, "train") if record["loss"]]
    assert code == 0 and json.loads(output)["steps"] == 60 and min(losses[1:]) < losses[0]


def test_several_processes_are_refused_on_windows(monkeypatch):
    monkeypatch.setattr(launch, "sys", SimpleNamespace(platform="win32"))
    with pytest.raises(WavesmithError, match="does not work on Windows"), launch.launch_processes(print, "cpu", 2):
        pass
