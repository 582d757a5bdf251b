"""The runner and the store, on work that needs no model."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wavesmith.errors import WavesmithError
from wavesmith.inference import runner
from wavesmith.inference.lanes import check_stop
from wavesmith.inference.runner import jobs_of, run
from wavesmith.inference.store import open_store
from wavesmith.inference.work import Item, Outcome
from wavesmith.notices import Notice


def items(count, cost=0.25, stamp="first"):
    return [Item(f"{number:03}", stamp, f"{number:03}", cost, None) for number in range(count)]


def work_of(do):
    """The class is local, so that a child process gets it by value."""

    class Work:
        def open(self):
            pass

        def outcomes(self, items):
            return map(do, items)

    return Work()


def echo(item):
    return Outcome([item.id.encode(), item.stamp.encode()], [Notice("seen", f"{item.id}: give --threshold")])


def saved(store):
    return {item.id: b"".join(parts).decode() for item, parts in store.results()}


def test_only_new_and_changed_items_are_done_again(tmp_path):
    with open_store(tmp_path / "store", "model") as store:
        store.add(items(6))
        assert run(work_of(echo), store) == 6
    with open_store(tmp_path / "store", "model") as store:
        store.add([*items(8)[:0:-1], *items(1, stamp="second")])
        assert run(work_of(echo), store) == 3
        assert list(saved(store).values()) == [f"00{number}first" for number in range(7, 0, -1)] + ["000second"]
        assert (store.notices()[0].kind, store.notices()[0]) == ("seen", "007: give `threshold`")


def test_another_identity_starts_afresh_and_destroys_nothing_until_it_is_pruned(tmp_path):
    def new_items(identity, prune=False):
        with open_store(tmp_path / "store", identity) as store:
            store.add(items(3))
            new = run(work_of(echo), store)
            if prune:
                store.prune()
            return new

    assert [new_items("a"), new_items("b"), new_items("a"), new_items("b", prune=True), new_items("a")] == [
        3,
        3,
        0,
        0,
        3,
    ]


def test_an_unforeseen_error_costs_one_item_which_is_tried_again(tmp_path):
    def fragile(item):
        if item.id == "002":
            raise MemoryError("too long")
        return Outcome(kind="silent", cause="is silent") if item.id == "004" else echo(item)

    with open_store(tmp_path / "store", None) as store:
        store.add(items(6))
        run(work_of(fragile), store)
        assert [(problem.id, problem.kind) for problem in store.problems()] == [("002", "failed"), ("004", "silent")]
        assert "too long" in store.problems()[0].cause and len(saved(store)) == 4
        assert run(work_of(echo), store) == 1 and len(saved(store)) == 5


def test_a_fault_of_the_command_stops_it_and_keeps_what_was_done(tmp_path):
    def failing(item):
        if item.id == "005":
            raise WavesmithError("The disk is full.")
        return echo(item)

    with pytest.raises(WavesmithError, match="disk is full"), open_store(tmp_path / "store", None) as store:
        store.add(items(12))
        run(work_of(failing), store, workers=1)
    with open_store(tmp_path / "store", None) as store:
        store.add(items(12))
        assert list(saved(store))[:4] == ["000", "001", "002", "003"] and "004" not in saved(store)


@pytest.mark.slow
def test_an_item_that_kills_its_worker_costs_only_itself(tmp_path, monkeypatch):
    command = os.getpid()
    mark = tmp_path / "a child has begun"

    def deadly(item):
        if os.getpid() == command:  # This process holds its jobs until the others have taken the rest.
            while not (tmp_path / "011").exists():
                check_stop()
                time.sleep(0.01)
        elif item.id == "009":
            os._exit(1)
        else:
            mark.touch()
            (tmp_path / item.id).touch()
        return Outcome([item.id.encode()])

    monkeypatch.setattr(runner, "_WORTH_A_PROCESS_SECONDS", 0)
    with open_store(None, None) as store:
        store.add(items(12))
        run(work_of(deadly), store, workers=2)
        assert [(problem.id, problem.kind) for problem in store.problems()] == [("009", "failed")]
        assert len(saved(store)) == 11 and mark.exists()


@pytest.mark.slow
def test_an_item_that_killed_the_command_is_next_given_to_a_child(tmp_path):
    script = """if True:
        import os, sys
        from pathlib import Path
        from wavesmith.inference.runner import run
        from wavesmith.inference.store import open_store
        from wavesmith.inference.work import Item, Outcome

        class Work:
            def open(self): ...
            def outcomes(self, items):
                return (os._exit(9) if item.id == "2" else Outcome([b"result"]) for item in items)

        with open_store(Path(sys.argv[1]), None) as store:
            store.add(Item(str(number), "", str(number), 3, None) for number in range(4))
            run(Work(), store, workers=1)
            print([problem.id for problem in store.problems()], len(list(store.results())))
    """
    runs = [subprocess.run([sys.executable, "-c", script, tmp_path / "store"], capture_output=True) for _ in range(2)]
    assert (runs[0].returncode, runs[1].stdout) == (9, b"['2'] 3\n")


def test_an_interruption_stops_the_job_in_hand(monkeypatch):
    began = []

    def endless(item):
        began.append(item.id)
        while True:
            check_stop()
            time.sleep(0.001)

    def interrupted(*_):
        while not began:
            time.sleep(0.001)
        raise KeyboardInterrupt

    monkeypatch.setattr(runner, "wait", interrupted)
    with pytest.raises(KeyboardInterrupt), open_store(None, None) as store:
        store.add(items(12))
        run(work_of(endless), store, workers=1)
    assert began == ["000"]


@given(st.lists(st.tuples(st.floats(0.01, 1.5), st.booleans()), max_size=60), st.randoms())
def test_whatever_jobs_were_finished_the_rest_are_cut_as_before(rows, random):
    group = 0
    listed = []
    for number, (cost, is_new_group) in enumerate(rows):
        group += is_new_group
        listed.append(Item(str(number), "", f"{group:03}", cost, None))
    jobs = list(jobs_of((False, item) for item in listed))
    assert [item for job in jobs for item in job.items] == listed
    assert len({item.group for item in listed}) == sum(len({item.group for item in job.items}) for job in jobs)
    left = [job for job in jobs if random.random() < 0.5]
    assert list(jobs_of((False, item) for job in left for item in job.items)) == left


def test_two_commands_cannot_share_a_store(tmp_path):
    with open_store(tmp_path / "store", None) as store:
        store.add(items(1))
        run(work_of(echo), store)
        with pytest.raises(WavesmithError, match="another command"), open_store(tmp_path / "store", None):
            pass
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


def test_a_damaged_store_is_named_and_an_empty_one_is_not_kept(tmp_path):
    (tmp_path / "store").write_text("no database" * 100)
    with pytest.raises(WavesmithError, match="store: is damaged"), open_store(tmp_path / "store", None):
        pass
    with open_store(tmp_path / "empty", None):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


def test_pruning_leaves_no_trace_of_a_result(tmp_path):
    for count in (2, 1):
        with open_store(tmp_path / "store", None) as store:
            store.add(items(count))
            run(work_of(lambda item: Outcome([f"the voice of {item.id}".encode()])), store)
            store.prune()
    content = (tmp_path / "store").read_bytes()
    assert b"the voice of 000" in content and b"the voice of 001" not in content
    with closing(sqlite3.connect(tmp_path / "store")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
