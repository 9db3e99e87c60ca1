"""Improved policies, judged by their true values."""

import json
import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pe_cli
from pe_cli import InputError, improve
from pe_cli.control import table
from pe_cli.generators import generate as generated
from pe_cli.generators import pendulum
from pe_cli.store.checkpoint import read_checkpoint
from reference.lspi import lspi
from support import ROOT, Run, generate, pe, read_csv, refusal, run
from worlds import Regulator, Table, holds, save

WORLD = Table()


def improved(data, **flags):
    return Run(json.loads(pe("improve", data=data, json=True, **flags).stdout)["out"])


@settings(max_examples=4)
@given(st.integers(0, 1000), st.sampled_from([None, 170]))
def test_plain_lspi_matches_its_twin_at_each_iteration(seed, chunk_rows):
    logs = generated("pendulum", seed=seed, episodes=80).datasets
    names = ("features", "actions", "rewards", "next_features", "terminals")
    flags = {"gamma": 0.95, "holdout": 0, "chunk_rows": chunk_rows, "overwrite": True}
    improve({name: logs[name] for name in names}, plain=True, out="a", **flags)
    ours = [
        each["weights"] for each in read_checkpoint(Path("a/checkpoint.h5"))["records"].values()
    ]
    theirs = lspi(*map(logs.get, names[:4]), 0.95 * ~logs["terminals"], 3)
    assert len(ours) > 1
    for mine, twins in zip(ours, islice(theirs, len(ours)), strict=True):
        np.testing.assert_allclose(mine, twins, atol=1e-5 * np.abs(twins).max())


@pytest.mark.parametrize("algo", ["auto", "svrg-aa", "saga"])
def test_the_papers_chain_is_solved(algo):
    generate("chain-walk", "chain-walk.h5")
    pe("improve", config=ROOT / "configs" / "lspi-chain-walk.toml", algo=algo, out="a")
    result = pe_cli.load("a")
    assert result.policy(np.arange(20)).argmax(axis=1).tolist() == [0] * 10 + [1] * 10
    assert result.value.estimate is None
    assert "no episodes were kept back" in str(result)


def test_a_cycle_ends_with_its_best_policy():
    path = generate("chain-walk", n=300)
    result = improve(path, plain=True, holdout=0, features="poly:degree=2")
    turns, starts = 4, generated("chain-walk", seed=0, n=300).datasets["observations"][::25]
    assert (result.status, result.message[:21]) == ("finished", "4 policies took turns")
    assert result.predict(starts).mean() == pytest.approx(result.history["score"][-turns:].max())


def test_a_failed_solve_is_not_a_success_and_resumes_with_a_larger_budget():
    flags = {"plain": True, "algo": "svrg-aa", "holdout": 0, "out": "a", "resume": True}
    path = generate("chain-walk")
    assert "failed" in pe("improve", data=path, code=3, max_epochs=1, **flags).stderr
    assert improved(path, **flags)["status"] == "converged"


def test_on_a_table_the_gain_is_real_and_the_verdict_holds():
    results = [improve(WORLD.logs(300, seed=seed)) for seed in range(8)]
    truths = [WORLD.value(each.policy(np.arange(8))) for each in results]
    assert min(truths) > 0.95 * WORLD.value(WORLD.greedy)
    assert sum(each.value.low <= truth for each, truth in zip(results, truths, strict=True)) >= 7
    assert all("the gain is real" in str(each) for each in results)
    assert "each without one fifth of the 300 episodes" in results[0].summary["interval_for"]


def test_where_no_action_is_better_no_gain_is_claimed():
    world = Table()
    world.rewards[:], world.moves[:] = world.rewards[:, :1], world.moves[:, :1]
    results = [improve(world.logs(100, seed=seed)) for seed in range(10)]
    assert sum(each.gain.low > 0 for each in results) <= 1
    assert sum(each.summary["policy"] == "the logging policy" for each in results) >= 4


@pytest.mark.parametrize("holdout", [0.2, None])
def test_no_episode_judges_a_policy_that_it_helped_to_find(holdout):
    logs = WORLD.logs(100)
    ends = logs["terminals"] | logs["timeouts"]
    is_held = (np.random.default_rng([0, 1]).permutation(100) < 20)[np.cumsum(ends) - ends]
    lucky = 30 * is_held * (logs["actions"] == 0)
    results = [
        improve(logs | {"rewards": logs["rewards"] + k * lucky}, holdout=holdout) for k in (0, 1)
    ]
    first, second = (each.policy.stand_in or each.policy for each in results)
    assert first.weights.tobytes() == second.weights.tobytes()
    assert (results[0].theta.tobytes() == results[1].theta.tobytes()) == bool(holdout)
    assert results[0].value != results[1].value


def test_the_pendulum_balances_from_a_hundred_episodes():
    result = improved(generate("pendulum", episodes=100), holdout=0)
    policy, rng = pe_cli.load(result.folder).policy, np.random.default_rng(0)
    state = pendulum.starts(1, rng)
    for _ in range(1000):
        state, fell = pendulum.step(state, np.array([policy.act(state[0])]), rng)
        assert not fell
    assert (policy(state[0]).shape, policy(state).shape) == ((3,), (1, 3))
    with pytest.raises(InputError, match="shapes"):
        policy(np.zeros(3))
    pe("plot", result.folder, out="policy.svg")
    assert "likeliest action" in Path("policy.svg").read_text()
    assert "two of these" in refusal("plot", result.folder, dims="0,7", out="other.svg")


def test_the_folder_predicts_and_is_a_policy_for_logs_that_name_things_in_another_order():
    def named(logs):
        states, actions = np.array(list("hgfedcba")), np.array(["up", "=down", "stay"])
        texts = {name: states[logs[name]] for name in ("observations", "next_observations")}
        return logs | texts | {"actions": actions[logs["actions"]]}

    improve(named(WORLD.logs(300)), out="better")
    policy = pe_cli.load("better").policy
    chosen = [["up", "=down", "stay"].index(policy.act(state)) for state in "hgfedcba"]
    judged = pe_cli.evaluate(named(WORLD.logs(300, seed=5)), policy="better")
    assert holds(judged.value, WORLD.value(np.eye(3)[chosen]))
    np.savez("states.npz", observations=np.array(list("hgfedcba")))
    pe("predict", run="better", data="states.npz", out="a.csv")
    rows = read_csv("a.csv")
    assert [row["action"] for row in rows] == [["up", "'=down", "stay"][each] for each in chosen]
    assert all(float(row[f"p_{row['action'].lstrip(chr(39))}"]) >= 1 / 3 for row in rows)
    assert all(float(row["value"]) >= float(row["q_stay"]) - 0.3 for row in rows)


def test_it_resumes_where_it_stopped(monkeypatch):
    path, calls, original = save(WORLD.logs()), [], table.iterate_policy
    whole = improved(path)

    def counted(self, caution):
        calls.append(caution)
        if len(calls) == 12:
            raise KeyboardInterrupt
        return original(self, caution)

    monkeypatch.setattr(table, "iterate_policy", counted)
    with pytest.raises(KeyboardInterrupt):
        improve(path, out="a")
    resumed = improved(path, out="a", resume=True)
    assert calls.count(table.CAUTIONS[0]) == 5 * 6  # with each of its folds, in each search
    assert (resumed.theta.tobytes(), resumed.log) == (whole.theta.tobytes(), whole.log)
    assert "seed" in refusal("improve", data=path, out="a", resume=True, seed=1)
    assert "another command" in refusal("run", data=path, out="a", resume=True)


def test_relabelling_the_actions_finds_the_same_policy():
    logs = WORLD.logs(200)
    first, second = (improve(logs | {"actions": k * logs["actions"]}) for k in (1, 40))
    assert second.policy(np.arange(8))[:, ::40] == pytest.approx(first.policy(np.arange(8)))
    assert second.gain == first.gain


def test_a_checkpoint_lists_a_tables_states_in_the_tables_order():
    """Checkpoints of earlier releases do, and must resume."""
    logs = WORLD.logs(300)
    grid = np.array([(row, column) for row in (1, 2) for column in range(4)])
    logs |= {name: grid[logs[name]] for name in ("observations", "next_observations")}
    result = improve(logs, out="a")
    record = read_checkpoint(Path("a/checkpoint.h5"))["records"][result.summary["policy"]]
    assert record["actions"].tolist() == result.policy(grid).argmax(axis=1).tolist()


def test_refusals():
    assert "at least 300" in refusal("improve", data=save(few := Regulator().logs(4)))
    assert "Drop --plain" in refusal("improve", data=save(few), plain=True)
    assert "the most is 100" in refusal(
        "improve", data=save(few | {"actions": np.arange(len(few["rewards"])) * 3 % 101})
    )
    path = save(WORLD.logs(9))
    assert "--plain" in refusal("improve", data=path, features="onehot")
    assert "online" in refusal("improve", data=path, plain=True, algo="td")
    assert "--rule and --memory" in refusal("improve", data=path, rule=2, memory=True)
    assert "--rule" in refusal("improve", data=path, rule=0)
    assert not Path("runs").exists()
    shutil.copytree(run(path).folder, "plain-run")
    assert "not one that pe improve wrote" in refusal("run", data=path, policy="plain-run")


def test_the_saved_policy_breaks_a_near_tie_as_the_search_did():
    logs = {
        "features": np.ones((40, 1)),
        "actions": np.arange(40) % 2,
        "rewards": 1 + 1e-12 * (np.arange(40) % 2),
        "terminals": np.ones(40, bool),
    }
    assert improve(logs, plain=True, gamma=0.9, holdout=0).policy.act(np.ones(1)) == 0


def test_features_that_cannot_be_built_leave_no_folder():
    path = generate("pendulum", episodes=20)
    assert "features" in refusal("improve", data=path, plain=True, features="rbf:bins=999", out="a")
    assert not Path("a").exists()
