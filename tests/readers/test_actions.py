"""Which actions were available, actions in several columns, and the last step of a horizon."""

import json
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest

from pe_cli.api.inspection import inspect
from pe_cli.api.settings import RunSettings
from pe_cli.data import combine
from pe_cli.data.actions import ActionSet
from pe_cli.data.joint import by_column
from pe_cli.data.schema import Schema
from pe_cli.policies.logged import Logged
from pe_cli.policies.settings import PolicySettings
from pe_cli.readers.source import Source
from pe_cli.system.errors import InputError
from support import episodes_of, pe, run

N = 600
WORDS = np.array(["wait", "call", "call twice"])


def offers(actions=(0, 1, 2)):
    """Each of three actions is sometimes ruled out, and one of the others is taken evenly."""
    rng = np.random.default_rng(0)
    allowed = rng.random((N, 3)) < 0.6
    allowed[~allowed.any(axis=1), 0] = True
    taken = (rng.random((N, 3)) * allowed).argmax(axis=1)
    columns = {f"can_{name}": 1 * own for name, own in zip(actions, allowed.T, strict=True)}
    table = {"episode": np.arange(N) // 3, "obs_x": rng.normal(size=N), "reward": rng.random(N)}
    table |= {"action": np.array(actions)[taken], "pscore": 1 / allowed.sum(axis=1)}
    return pd.DataFrame(table | columns), allowed


def read(data, **options):
    episodes = episodes_of(data, True, **{"ends": "terminal"} | options)
    rows = combine.join(list(episodes.chunks()))
    return episodes, rows, rows.states.algebra()[: rows.n]


def allowed_in(data, actions, **options):
    episodes, _, states = read(data, **options)
    stored = Schema.from_record(json.loads(json.dumps(episodes.schema.record())))
    assert stored == episodes.schema
    return stored.observations.allowed(states, list(map(str, actions)))


@pytest.mark.parametrize("actions", [(0, 1, 2), (5, 20, 10), tuple(WORDS)])
def test_each_action_finds_its_column(actions):
    table, allowed = offers(actions)
    files = [table[:300], table[300:]]
    np.testing.assert_array_equal(allowed_in(files, actions, key="available=can_*"), allowed)


def test_a_mask_beside_an_array_is_kept_from_a_function_of_the_observations():
    table, allowed = offers()
    states = np.column_stack([table.obs_x, table.obs_x**2])
    with h5py.File("a.h5", "w") as file:
        for number, rows in enumerate(np.split(np.arange(N), 4)):
            own = {"observations": states[np.append(rows, 0)], "infos/mask": allowed[rows]}
            own |= {"actions": table.action[rows] + 1, "rewards": table.reward[rows]}
            file.create_group(f"run_{number}").update(own)
    options = {"key": "available=infos/mask", "ends": "timeout"}
    np.testing.assert_array_equal(allowed_in("a.h5", (1, 2, 3), **options), allowed)
    episodes, _, rows = read("a.h5", **options)
    np.testing.assert_array_equal(episodes.header.observations.shaped(rows), states)


def trial(actions=(0, 1), flags=(0, 1)):
    """The chance that is logged for a forced step is anything but 1."""
    rng = np.random.default_rng(0)
    is_free = rng.random(N) < 0.5
    is_treated = is_free & (rng.random(N) < 0.3)
    return offers()[0][["episode", "obs_x", "reward"]].assign(
        free=np.array(flags)[1 * is_free],
        action=np.array(actions)[1 * is_treated],
        chance=np.where(is_free, 0.3, rng.choice([0.9, np.nan], N)),
    )


@pytest.mark.parametrize(
    ("actions", "flags", "obs_keys"),
    [((0, 1), (0, 1), None), ((1, 2), (False, True), "free,obs_x"), (WORDS, ("no", "yes"), None)],
)
def test_a_flag_forces_one_action_whatever_chance_was_logged(actions, flags, obs_keys):
    table = trial(actions, flags)
    options = {"key": ["available=free", "treatment_probs=chance"], "obs_keys": obs_keys}
    is_free = (table.free == flags[1]).to_numpy()
    allowed = allowed_in(table, actions[:2], **options)
    np.testing.assert_array_equal(allowed, np.column_stack([np.ones(N), is_free]))
    episodes, rows, _ = read(table, **options)
    chances = np.where(table.action == actions[1], 0.3, np.where(is_free, 0.7, 1))
    np.testing.assert_allclose(np.exp(rows.behavior), chances)
    assert episodes.header.observations.available.appended == (() if obs_keys else ("free",))


def test_next_states_need_not_say_what_is_available():
    table = trial().assign(next_obs_x=lambda rows: rows.obs_x.shift(-1, fill_value=0))
    assert read(table, key="available=free")[1].n == N
    flagged = table.assign(terminal=table.index % 3 == 2).drop(columns="episode")
    with pytest.raises(InputError, match="next_observations=none"):
        read(flagged, key="available=free")


@pytest.mark.parametrize(
    ("table", "columns", "cause"),
    [
        (offers()[0].eval("can_1 = can_1 * (index != 4)").assign(action=1), "can_*", "not avail"),
        (offers()[0], "can_0,can_1", "whether the action 2 was available"),
        (offers(WORDS)[0].rename(columns={"can_wait": "can_rest"}), "can_*", "action wait"),
        (trial().eval("action = 1 - action"), "free", "0 forces one action, '0'"),
        (trial(flags=(0, 2)), "free", "'free' holds 2 in row"),
        (trial(actions=(0, 0.5)), "free", "actions are amounts"),
    ],
)
def test_availability_that_does_not_fit_is_refused(table, columns, cause):
    with pytest.raises(InputError, match=cause):
        read(table.drop(columns="pscore", errors="ignore"), key=f"available={columns}")


def drugs():
    rng = np.random.default_rng(0)
    table = offers()[0][["episode", "obs_x", "reward"]]
    table = table.assign(statin=rng.choice(["low", "high"], N), aspirin=rng.choice([0, 75], N))
    return table.sort_values(["statin", "episode"]).assign(episode=range(N))


def test_discrete_columns_make_one_action_that_keeps_their_labels():
    table = drugs()
    episodes, rows, _ = read([table[:99], table[99:]], key="actions=statin,aspirin", chunk_rows=50)
    space = Schema.from_record(json.loads(json.dumps(episodes.schema.record()))).actions
    assert space == episodes.header.actions
    assert ActionSet.of(episodes).labels[:2] == (
        "statin=high, aspirin=0",
        "statin=high, aspirin=75",
    )
    for name, cells in by_column(space, rows.actions[:, 0].astype(int)).items():
        np.testing.assert_array_equal(cells, table[name])
    answers = Logged.of(episodes, PolicySettings()).answers("p")
    for answer in (
        {"aspirin": [75.0, 80], "statin": ["Low", "low"]},
        [["low", 75], ["low", 80]],
        ["statin=low, aspirin=75", "statin=low, aspirin=80"],
    ):
        assert answers.choices(answer, 2).argmax(axis=1).tolist() == [3, 4]
    with pytest.raises(InputError, match="Give each of those"):
        answers.choices({"aspirin": [0]}, 1)


@pytest.mark.parametrize("doses", [np.linspace(0, 1, N), np.arange(N) % 50])
def test_columns_of_amounts_stay_amounts(doses):
    episodes = read(drugs().assign(statin=doses), key="actions=statin,aspirin")[0]
    assert (ActionSet.of(episodes).count, ActionSet.of(episodes).width) == (0, 2)


def up_to(horizon, data, **options):
    described = inspect(data, RunSettings(horizon=horizon, features="raw", **options))[0]
    return described.n, described.truncated


def test_an_episode_cut_at_the_horizon_keeps_its_last_step():
    table = offers()[0]
    assert up_to(3, table, ends="timeout") == up_to(3, table) == (N, N // 3)
    assert up_to(4, table, ends="timeout") == (N - N // 3, N // 3)
    followed = table.assign(next_obs_x=table.obs_x.shift(-1, fill_value=0))
    with pytest.raises(InputError, match="terminated or were cut off"):
        up_to(3, followed)
    longer = table.assign(episode=-1 - table.index // 6)
    assert up_to(3, [table, longer], ends="timeout") == (2 * N - N // 2, N // 2)


def test_a_run_that_began_without_those_steps_resumes_without_them(monkeypatch):
    offers()[0].to_csv("a.csv", index=False)
    flags = {"horizon": 3, "ends": "timeout", "features": "raw", "out": "run"}
    with monkeypatch.context() as release:
        release.setattr(Source, "__init__", with_no_horizon(Source.__init__))
        begun = run("a.csv", **flags).summary
    assert run("a.csv", resume=True, **flags).summary == begun
    assert (begun["n"], run("a.csv", overwrite=True, **flags)["n"]) == (N - N // 3, N)
    assert run("a.csv", resume=True, **flags)["n"] == N


def with_no_horizon(make):
    return lambda source, data, options, needs, spool: make(
        source, data, options, replace(needs, horizon=None), spool
    )


def test_an_open_bandit_table_needs_no_flags():
    rng = np.random.default_rng(0)
    table = {"timestamp": "2019-11-24 00:00:17.004101+00:00", "item_id": rng.integers(8, size=N)}
    table |= {"position": rng.integers(1, 4, N), "click": rng.random(N) < 0.1}
    table |= {"propensity_score": 1 / 8, "user-item_affinity_0": 0.0}
    table |= {f"user_feature_{at}": rng.choice(["81ce12", "cef339"], N) for at in range(2)}
    pd.DataFrame(table).to_csv("all.csv")
    found = json.loads(pe("inspect", "all.csv", json=True).stdout)
    assert (found["episodes"], found["behavior_probs"]["max"]) == (N, pytest.approx(1 / 8))
    assert found["columns"]["observations"] == ["position", "user_feature_0", "user_feature_1"]
    assert found["rewards"]["mean"] == table["click"].mean()


def test_nan_in_an_array_is_a_gap_unless_it_is_the_whole_state():
    states = np.random.default_rng(0).normal(size=(9, 2))
    arrays = {"observations": states, "rewards": np.arange(9), "terminals": np.arange(9) % 3 == 2}
    states[4, 1] = np.nan
    assert episodes_of(arrays).header.missing == {"observations[1]": 1}
    states[7] = np.nan
    with pytest.raises(InputError, match="'observations' holds nan in row 7"):
        episodes_of(arrays)
