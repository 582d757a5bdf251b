import os
import signal

import pytest
import torch

from toy import Toy, records, train_toy
from wavesmith.engine import schedules
from wavesmith.engine.optimisers import _NEWTON_SCHULZ, orthogonalise
from wavesmith.engine.schedules import Position
from wavesmith.errors import Interrupted, WavesmithError

CONSTANT = {"schedule.kind": "constant", "optimiser.rate": 0.02}


def assert_same_weights(first, second, **tolerance):
    torch.testing.assert_close(first.objective.state_dict(), second.objective.state_dict(), **tolerance)


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("adamw", lambda p: torch.optim.AdamW(p, 0.02, weight_decay=0.1)),
        ("adam", lambda p: torch.optim.Adam(p, 0.02, weight_decay=0.1)),
        ("sgd", lambda p: torch.optim.SGD(p, 0.02, 0.9, weight_decay=0.1)),
    ],
)
def test_the_loop_matches_a_plain_torch_loop(tmp_path, name, peer):
    toy = Toy()
    plain = Toy()
    options = {"name": name, "weight_decay": 0.1, "decay_vectors": True, "clip_norm": 0.5}
    train_toy(tmp_path, toy, {"budget.steps": 12, "optimiser": options} | CONSTANT)
    optimiser = peer(plain.objective.parameters())
    for x in plain.table.split(8)[:12]:
        optimiser.zero_grad()
        plain.objective(0, x)["loss"].backward()
        torch.nn.utils.clip_grad_norm_(plain.objective.parameters(), 0.5)
        optimiser.step()
    assert_same_weights(toy, plain)


@pytest.mark.parametrize("shape", [(3, 16, 80), (1, 48, 16), (2, 8, 8)])
def test_muon_maps_each_singular_value_through_its_polynomials(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, -3, shape[2])
    left, values, right = torch.linalg.svd(matrices.double(), full_matrices=False)
    values = values / values.norm(dim=1, keepdim=True)
    for linear, cubic, quintic in _NEWTON_SCHULZ:
        values = linear * values + cubic * values**3 + quintic * values**5
    torch.testing.assert_close(orthogonalise(matrices), (left * values[:, None] @ right).float(), atol=2e-4, rtol=0)


def test_muon_follows_the_polar_factor_and_learns(tmp_path):
    torch.manual_seed(0)
    matrix = torch.randn(48, 16)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    aligned = left.T @ orthogonalise(matrix[None])[0] @ right.T
    torch.testing.assert_close(aligned, torch.eye(16), atol=0.7, rtol=0)
    torch.testing.assert_close(aligned, aligned.diag().diag(), atol=1e-4, rtol=0)
    state = train_toy(tmp_path, Toy(), {"budget.steps": 150, "optimiser.name": "muon", "optimiser.rate": 0.05})
    assert state.best["error"] < 0.01


def test_accumulation_equals_a_larger_batch(tmp_path):
    whole = Toy(rows=12)
    parts = Toy(rows=4)
    settings = {"budget.steps": 5, "optimiser.name": "sgd"} | CONSTANT
    train_toy(tmp_path / "whole", whole, settings)
    state = train_toy(tmp_path / "parts", parts, settings | {"optimiser.accumulate": 3})
    assert_same_weights(whole, parts)
    assert state.signal_seconds == 60


def test_groups_freeze_parameters_and_must_match(tmp_path):
    toy = Toy()
    start = Toy()
    train_toy(tmp_path / "a", toy, {"budget.steps": 3, "optimiser.groups": [{"match": "model.*", "rate_scale": 0}]})
    assert torch.equal(toy.objective.model[0].weight, start.objective.model[0].weight)
    assert not torch.equal(toy.objective.head.weight, start.objective.head.weight)
    with pytest.raises(WavesmithError, match="matches none"):
        train_toy(tmp_path / "b", toy, {"budget.steps": 3, "optimiser.groups": [{"match": "typo.*"}]})


@pytest.mark.parametrize(
    ("ours", "peer"),
    [
        (schedules.Constant(), lambda o: torch.optim.lr_scheduler.ConstantLR(o, 1.0)),
        (schedules.Cosine(warmup=0, floor=0.1), lambda o: torch.optim.lr_scheduler.CosineAnnealingLR(o, 40, 0.1)),
        (schedules.Polynomial(warmup=0), lambda o: torch.optim.lr_scheduler.PolynomialLR(o, 40, 0.9)),
        (schedules.Triangular(cycles=2), lambda o: torch.optim.lr_scheduler.CyclicLR(o, 1e-5, 1, 10)),
        (schedules.Triangular(half_cycle_steps=7), lambda o: torch.optim.lr_scheduler.CyclicLR(o, 1e-5, 1, 7)),
        (schedules.Step(every_epochs=3), lambda o: torch.optim.lr_scheduler.StepLR(o, 12)),
        (schedules.Anneal(divisor=2), lambda o: torch.optim.lr_scheduler.StepLR(o, 4, 0.5)),
    ],
)
def test_schedules_match_torchs(ours, peer):
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    scheduler = peer(optimiser)
    for step in range(40):
        assert ours.factor(Position(step / 40, step, step // 4)) == pytest.approx(scheduler.get_last_lr()[0])
        optimiser.step()
        scheduler.step()


def test_warmup_rises_to_the_peak():
    factors = [schedules.Cosine(warmup=0.1).factor(Position(share, 0, 0)) for share in (0, 0.05, 0.1, 1)]
    assert factors == pytest.approx([0.01, 0.505, 1, 0])


def test_budgets_and_records(tmp_path):
    assert train_toy(tmp_path / "epochs", Toy(), {"budget.epochs": 3, "optimiser.accumulate": 2}).step == 15
    last = records(tmp_path / "epochs", "train")[-1]
    assert (last["step"], last["signal_seconds"], last["epoch"]) == (15, 240, 3)
    assert all(last[key] > 0 for key in ("loss", "rate", "seconds", "data_seconds", "update_seconds"))
    assert last["forward_seconds"] + last["backward_seconds"] < last["seconds"]
    untrained = Toy()
    assert train_toy(tmp_path / "none", untrained, {"budget.steps": 0}).step == 0 and len(untrained.published) == 1


def test_a_budget_in_minutes_includes_validation(tmp_path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("wavesmith.engine.loop.time.monotonic", lambda: now[0])

    class Slow(Toy):
        def validate(self, step):
            now[0] += 3
            return super().validate(step)

    toy = Slow(on_batch=lambda *_: now.__setitem__(0, now[0] + 0.25))
    state = train_toy(tmp_path, toy, {"budget.minutes": 2})
    assert state.seconds == pytest.approx(120, abs=0.25) and state.validated_step == state.step
    assert records(tmp_path, "train")[-1]["rate"] < 1e-6 and len(records(tmp_path, "validation")) == 3


def test_early_stopping_keeps_the_best(tmp_path):
    toy = Toy(errors=[5.0, 3.0, 4.0, 3.5, 1.0])
    settings = {"budget.steps": 500, "validation.patience": 2}
    state = train_toy(tmp_path, toy, settings)
    assert (state.step, state.best_step, toy.published) == (200, 100, [{"error": 5.0}, {"error": 3.0}])
    assert train_toy(tmp_path, Toy(), settings).step == 200


def test_a_bad_batch_is_skipped_and_leaves_no_trace(tmp_path):
    poisoned = Toy(stochastic=True, on_batch=lambda index, x: x.fill_(torch.nan) if index == 4 else None)
    clean = Toy(stochastic=True)
    train_toy(tmp_path / "poisoned", poisoned, {"budget.steps": 5} | CONSTANT)
    train_toy(tmp_path / "clean", clean, {"budget.steps": 4} | CONSTANT)
    assert_same_weights(poisoned, clean, atol=0, rtol=0)
    assert sum(record["skipped"] for record in records(tmp_path / "poisoned", "train")) == 1


def test_a_run_of_bad_steps_stops_with_a_diagnosis(tmp_path):
    with pytest.raises(WavesmithError, match=r"diverged.*25 steps in a row.*optimiser\.rate"):
        train_toy(tmp_path, Toy(), {"budget.steps": 999, "optimiser.name": "sgd", "optimiser.rate": 1e6})


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("stop_at", [17, 49])
def test_a_signal_saves_and_the_resume_is_exact(tmp_path, number, stop_at):
    settings = {"budget.steps": 100}
    straight = Toy(stochastic=True)
    resumed = Toy(stochastic=True)
    train_toy(tmp_path / "straight", straight, settings)
    stopped = Toy(stochastic=True, on_batch=lambda index, _: index == stop_at and os.kill(os.getpid(), number))
    with pytest.raises(Interrupted):
        train_toy(tmp_path / "run", stopped, settings)
    assert (tmp_path / f"run/checkpoints/step-{stop_at + 1:09d}.pt").exists()
    train_toy(tmp_path / "run", resumed, settings)
    assert_same_weights(straight, resumed, atol=0, rtol=0)
    assert [record["step"] for record in records(tmp_path / "run", "validation")] == [50, 100]


def test_retention_backups_and_a_damaged_checkpoint(tmp_path, capsys):
    first = Toy(stochastic=True)
    second = Toy(stochastic=True)
    settings = {"budget.steps": 8, "checkpoints": {"every_seconds": 0, "keep": 3, "backup_minutes": 1e-9}}
    train_toy(tmp_path, first, settings)
    kept = sorted((tmp_path / "checkpoints").glob("*.pt"))
    backups = sorted((tmp_path / "checkpoints/backups").iterdir())
    assert (len(kept), len(backups)) == (3, 8)
    kept[-1].write_bytes(kept[-1].read_bytes()[:-100])
    backups[-1].write_bytes(b"")
    train_toy(tmp_path, second, settings)
    assert "is damaged" in capsys.readouterr().err
    assert_same_weights(first, second, atol=0, rtol=0)


def test_a_model_lost_after_its_checkpoint_is_published_again(tmp_path):
    best = train_toy(tmp_path, Toy(), {"budget.steps": 5}).best
    again = Toy()
    train_toy(tmp_path, again, {"budget.steps": 5})
    assert again.published == [best]
