"""A saved policy or model, on other logs: by name, and never on the episodes it learned from."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pe_cli
from bandits import PLACES, WORDS, bandit, choices, shop
from pe_cli import InputError, evaluate, improve
from pe_cli.policies.training import Training
from support import episodes_of, pe, read_csv
from worlds import Table, save

WORLD = Table()
IN_FILE_ORDER = {"gamma": 1, "obs_keys": "obs_stock,obs_day"}


@pytest.mark.parametrize("trained", [{"gamma": 1}, IN_FILE_ORDER])
def test_a_saved_policy_reads_columns_by_name(trained):
    improve(shop(), out="better", holdout=0, **trained)
    new = shop(seed=1)
    for logs, keys in ((new, None), (new, "obs_stock,obs_day"), (new.assign(obs_aisle=1), None)):
        value = evaluate(logs, policy="better", gamma=1, obs_keys=keys).value
        assert value.estimate == pytest.approx(2, abs=0.01)
    with pytest.raises(InputError, match="no 'obs_stock'"):
        choices(new.rename(columns={"obs_stock": "obs_price"}), "better")
    with pytest.raises(InputError, match="has the actions 0, 1, but these logs have no, yes"):
        choices(new.assign(action=np.array(["no", "yes"])[new.action]), "better")
    result, best = pe_cli.load("better"), (new.obs_stock > 2).tolist()
    for given_as in (
        new,
        new.iloc[:, ::-1],
        pl.DataFrame(new.to_dict("list")),
        new.to_dict("list"),
    ):
        assert result.policy.act(given_as).tolist() == best
    assert result.policy.act(new.iloc[0]) == best[0]
    array = new[["obs_stock", "obs_day"]].to_numpy()
    if "obs_keys" in trained:
        assert result.policy.act(array).tolist() == best
        assert (result.predict(array) == result.predict(new)).all()
    for use in () if "obs_keys" in trained else (result.policy, result.predict):
        with pytest.raises(InputError, match="either order"):
            use(array)


def test_labels_are_matched_by_their_words():
    policy = improve(bandit(PLACES, WORDS), holdout=0).policy
    assert policy.act(list(PLACES)).tolist() == list(WORDS)
    assert policy.act(list(PLACES), np.random.default_rng(0)).tolist() == list(WORDS)
    assert policy.act("home") == "medium"
    fewer = bandit(PLACES[:2], WORDS[:2], copies=7)
    fewer["rewards"] += 0.5
    assert evaluate(fewer, policy=policy).value.estimate == pytest.approx(3.5)
    with pytest.raises(InputError, match="never saw 'moon'"):
        choices(bandit(("moon", "home"), WORDS), policy)
    with pytest.raises(InputError, match="but the data has numbers"):
        choices(bandit((0, 1, 2), WORDS), policy)


def test_an_unknown_label_gets_no_value():
    result = improve(bandit(PLACES, WORDS), holdout=0, out="a")
    values, unseen = result.predict(["moon", "home"], with_unseen=True)
    assert (np.isnan(values).tolist(), unseen.tolist()) == ([True, False], [True, False])
    assert np.isnan(result.action_values(["moon"])).all()
    Path("states.csv").write_text("state\nmoon\nhome\n")
    pe("predict", run="a", data="states.csv", out="values.csv")
    unknown, known = read_csv("values.csv")
    assert {name: cell for name, cell in unknown.items() if cell} == {"unseen": "1"}
    assert known["action"] == "medium"
    with pytest.raises(InputError, match="`nonsense`"):
        result.predict(["home"], nonsense=1)


def frame_of(logs, first=0):
    frame = pd.DataFrame({name: each for name, each in logs.items() if name != "gamma"})
    ends = frame.terminals | frame.timeouts
    return frame.assign(episode=first + ends.cumsum() - ends)


def shuffled(frame, seed=0):
    order = np.random.default_rng(seed).permutation(frame.episode.max() + 1)
    return frame.assign(episode=order[frame.episode]).sort_values("episode", kind="stable")


def test_training_episodes_are_left_out_however_they_come_back():
    logs = WORLD.logs(100, limit=12)
    result, old = improve(logs, out="better", holdout=0.2), frame_of(logs)
    shuffled(old).astype({"rewards": np.float32}).to_csv("other.csv", index=False)
    mixed = shuffled(pd.concat([old, frame_of(WORLD.logs(50, seed=1), 100)]))
    for data, policy, left in (
        (save(logs), "better", 20),
        ("other.csv", result.policy, 20),
        (mixed, "better", 70),
        (old.assign(rewards=old.rewards - old.actions), "better", 20),
        (logs, lambda states: result.policy(states), 20),
        (WORLD.logs(100, seed=2), "better", 100),
    ):
        judged = evaluate(data, policy=policy, gamma=0.9, check=False)
        assert judged.summary["data"]["episodes"] == left
        assert ("learned from 80 of these" in " ".join(judged.warnings)) == (left < 100)
    ranking = pe_cli.rank(mixed, {"a": "better", "b": WORLD.greedy}, gamma=0.9, check=False)
    assert ranking.summary["data"]["episodes"] == 70
    with pytest.raises(InputError, match="cannot tell which"):
        evaluate(mixed.round(3), policy="better", gamma=0.9)
    with pytest.raises(InputError, match="learned from these episodes"):
        evaluate(logs, policy=improve(logs, holdout=0).policy)


def test_a_container_without_next_states_holds_the_same_episodes():
    logs = WORLD.logs(100, limit=5)
    whole, bare = episodes_of(logs, True), episodes_of(logs | {"next_observations": None}, True)
    assert bare.n < whole.n
    for trained, judged in ((whole, bare), (bare, whole)):
        assert Training.of(trained, trained).among(judged, lambda rows: rows, "It").all()


def coins(states, rows, rng):
    """A world so small that unrelated episodes are often equal."""
    columns = 1 + rng.integers([[states], [2], [2]], size=(3, rows))
    names = ("observations", "actions", "rewards")
    return pd.DataFrame(dict(zip(names, columns, strict=True))).assign(terminals=True)


def marked(old, new):
    logged, given = (
        episodes_of(each.assign(episode=range(len(each))), True) for each in (old, new)
    )
    training = Training.of(logged.hold_out(0.2, 0)[0], logged)
    return training.among(given, lambda rows: rows, "It")


def seen(old, new):
    return marked(old, new).sum()


@pytest.mark.parametrize("states", [3, 10**6])
def test_episodes_are_the_same_whatever_their_rewards(states):
    rng = np.random.default_rng(0)
    old, new = (coins(states, 400, rng).assign(rewards=rng.normal(size=400)) for _ in range(2))
    used = marked(old, old)
    assert used.sum() == 320
    assert (marked(old, old[:100]) == used[:100]).all()
    for rewards in (old.rewards - (old.actions == 1), 100 * old.rewards, old.rewards.round()):
        changed = pd.concat([new, old.assign(rewards=rewards)])
        assert marked(old, changed).tolist() == [False] * 400 + used.tolist()
    backwards = old.assign(rewards=old.rewards - (old.actions == 1))[::-1]
    if states > 3:
        assert (marked(old, backwards) == used[::-1]).all()
    else:
        with pytest.raises(InputError, match="cannot tell which"):
            marked(old, backwards)


def test_the_case_of_an_action_does_not_hide_a_copy():
    old = coins(10**6, 400, np.random.default_rng(0))
    old["actions"] = np.where(old.actions == 1, "go", "stay")
    assert seen(old, old.assign(actions=old.actions.str.upper())) == 320


def test_rounded_copies_are_refused():
    rng = np.random.default_rng(0)
    old = coins(1, 400, rng).assign(observations=rng.normal(size=400), rewards=rng.normal(size=400))
    with pytest.raises(InputError, match="rounded otherwise"):
        marked(old, old.round(3))


@given(st.integers(0, 10**6), st.sampled_from([1, 3, 30, 1000]), st.sampled_from([50, 500, 3000]))
def test_episodes_that_coincide_are_not_taken_for_copies(seed, states, rows):
    rng = np.random.default_rng(seed)
    assert not seen(coins(states, 500, rng), coins(states, rows, rng))


@pytest.mark.parametrize("states", [3, 30, 1000])
def test_copies_are_found_among_episodes_that_coincide(states):
    rng = np.random.default_rng(0)
    old, new = coins(states, 1000, rng), coins(states, 500, rng)
    assert seen(old, old.sample(frac=1, random_state=0)) == 800
    assert seen(old, pd.concat([new, old])) == 800
    if states > 3:
        assert seen(old, pd.concat([new, old]).sample(frac=1, random_state=0)) == 800
        with pytest.raises(InputError, match="cannot tell which"):
            seen(old, old[:600])


def test_a_folder_without_a_schema_or_fingerprints():
    logs = WORLD.logs(100)
    expected = improve(logs, out="old", holdout=0.2).policy(np.arange(8))
    with h5py.File("old/weights.h5", "a") as file:
        del file["policy/trained_on"], file["policy/logged"], file["reading"]
        file["reading"] = json.dumps({"keys": {}, "parts": {"": []}, "vocabulary": {}})
    assert (pe_cli.load("old").policy(np.arange(8)) == expected).all()
    judged = evaluate(logs, policy="old", check=False)
    assert (
        judged.value == evaluate(logs, policy=improve(logs, holdout=0.2).policy, check=False).value
    )
    with pytest.raises(InputError, match="no record of which episodes"):
        evaluate(shuffled(frame_of(logs)), policy="old", gamma=0.9)
    assert "without a record" in " ".join(evaluate(WORLD.logs(seed=1), policy="old").warnings)
