"""Threads and a cluster change where the work is done, and nothing else."""

import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import pe_cli
from pe_cli.system.once import cached_property
from pe_cli.system.progress import report
from pe_cli.system.spreading import on_calling_thread, spread
from pe_cli.system.threads import computing


@pytest.fixture(scope="module")
def scheduler():
    """One worker in another process, which so gets true copies."""
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **options) as cluster:
        yield cluster.scheduler_address


def logs(steps, episodes):
    rng = np.random.default_rng(0)
    actions, states = (
        rng.integers(2, size=(episodes, steps)),
        rng.normal(size=(episodes, steps + 1)),
    )
    for step in range(steps):
        states[:, step + 1] += 0.5 * states[:, step] + actions[:, step] - 0.5
    return {
        "observations": states[:, :-1].reshape(-1, 1),
        "next_observations": states[:, 1:].reshape(-1, 1),
        "actions": actions.ravel(),
        "rewards": (np.sin(3 * states[:, :-1]) * actions).ravel(),
        "terminals": np.tile(np.arange(steps) == steps - 1, episodes),
        "gamma": 0.9,
    }


def above(edge):
    return lambda states: 1 * (states[:, 0] > edge)


@pytest.mark.parametrize(("steps", "episodes"), [(1, 400), (8, 40)])
def test_a_ranking_has_the_same_bits_anywhere(scheduler, steps, episodes, caplog):
    policies = {
        "zero": above(0),
        "close": above(0.1),
        "coin": lambda states: np.random.randint(2, size=len(states)),
    }
    alone, *others = (
        pe_cli.rank(logs(steps, episodes), policies, check=False, **where).summary["policies"]
        for where in ({"threads": 1}, {"threads": 2}, {"scheduler": scheduler})
    )
    assert others == [alone, alone]
    assert "runs here" not in caplog.text


def test_a_search_has_the_same_bits_anywhere(scheduler, caplog):
    table = logs(4, 100)
    for name in ("observations", "next_observations"):
        table[name] = 1 * (table[name] > 0)
    alone, *others = (
        pe_cli.improve(table, check=False, **where)
        for where in ({"threads": 1}, {"threads": 2}, {"scheduler": scheduler})
    )
    states = np.array([[0], [1]])
    for other in others:
        assert all(other.summary[k] == alone.summary[k] for k in ("value", "gain", "candidates"))
        assert (other.policy(states) == alone.policy(states)).all()
    assert "runs here" not in caplog.text


def test_a_policy_that_cannot_travel_or_arrives_changed_is_valued_here(
    scheduler, caplog, monkeypatch
):
    from distributed import Client

    Path("rules.py").write_text("EDGE = 0\ndef act(states): return 1 * (states[:, 0] > EDGE)")
    monkeypatch.syspath_prepend(folder := str(Path.cwd()))
    with Client(scheduler, set_as_default=False) as client:
        client.run(lambda: sys.path.append(folder))
    import rules

    rules.EDGE, lock, threads = 1, threading.Lock(), set()

    def locked(states):
        with lock:
            threads.add(threading.current_thread())
            return above(1)(states)

    policies = {"plain": above(1), "changed": rules.act, "locked": locked}
    ranking = pe_cli.rank(logs(1, 300), policies, check=False, scheduler=scheduler, threads=2)
    values = [row["value"] for row in ranking.summary["policies"] if row["name"] in policies]
    assert values == [values[0]] * 3
    assert "gives other answers" in caplog.text and "cannot pickle" in caplog.text
    assert threads == {threading.current_thread()}


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
@pytest.mark.parametrize("pause", [report, lambda: on_calling_thread(int)])
def test_a_failure_stops_the_other_jobs(error, pause):
    has_begun = threading.Event()

    def fail():
        raise error

    def job(number):
        while number:
            has_begun.set()
            pause()
            time.sleep(0.001)
        has_begun.wait()
        on_calling_thread(fail)

    with computing(2), pytest.raises(error):
        spread(job, range(3))


def test_each_owner_fits_once_and_beside_the_others():
    together, fits = threading.Barrier(2, timeout=10), []

    class Owner:
        @cached_property
        def model(self):
            fits.append(self)
            together.wait()
            return object()

    first, second = Owner(), Owner()
    with computing(3):
        models = spread(lambda owner: owner.model, [first, first, second])
    assert len(fits) == 2 and models[0] is models[1] is not models[2]
