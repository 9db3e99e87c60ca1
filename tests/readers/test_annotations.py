"""Weights, clusters, losses, metrics and segments stay with their rows, whatever holds them."""

import h5py
import numpy as np
import pandas as pd
import pytest

from pe_cli.data import combine
from pe_cli.system.errors import InputError
from support import episodes_of, pe

KEYS = {"cluster": "site", "censored": "lost"}
ASKED = {"obs_keys": "x", "ends": "terminal", "metric": "cost:min", "by": ["plan", "age"]}
FIELDS = ("rewards", "terminals", "ends", "weights", "clusters", "censored", "metrics", "segments")


def visits(seed=0, people=30):
    """A quarter are lost, each at some visit whose reward and cost are then blank."""
    rng = np.random.default_rng(seed)
    lengths, is_lost = rng.integers(2, 5, people), np.arange(people) % 4 == 1
    who = np.repeat(np.arange(people), lengths)
    step = np.concatenate(list(map(np.arange, lengths)))
    lost = is_lost[who] & (step == lengths[who] - 1)
    return pd.DataFrame(
        {
            "episode": who,
            "step": step,
            "x": rng.normal(size=len(who)).round(3),
            "action": rng.integers(2, size=len(who)),
            "reward": np.where(lost, np.nan, rng.integers(1, 99, len(who))),
            "cost": np.where(lost, np.nan, rng.integers(1, 99, len(who))),
            "lost": lost.astype(int),
            "sample_weight": rng.integers(1, 9, people)[who] / 2,
            "site": who // 4 * 10,
            "plan": np.array(["pro", "basic", None, "team"])[who * 4 // people],
            "age": np.where(who % 7, 20.5 + who, np.nan),
        }
    )


def rows_of(data, key=KEYS, actions=False, **options):
    episodes = episodes_of(data, actions, key=key, **ASKED | options)
    return combine.join(list(episodes.chunks())), episodes.header


def assert_alike(found, expected, fields=FIELDS):
    for name in fields:
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), name)


def test_each_column_reaches_its_field():
    rows, header = rows_of(table := visits())
    np.testing.assert_array_equal(rows.weights, table.sample_weight)
    np.testing.assert_array_equal(pd.factorize(rows.clusters)[0], table.site // 10)
    np.testing.assert_array_equal(rows.censored, table.lost == 1)
    np.testing.assert_array_equal(rows.rewards, table.reward.fillna(0))
    np.testing.assert_array_equal(rows.metrics[:, 0], table.cost.fillna(0))
    assert header.segments[0].labels == ("basic", "pro", "team")
    plans = table.plan.map({"basic": 0, "pro": 1, "team": 2})
    np.testing.assert_array_equal(rows.segments, np.column_stack([plans, table.age]))
    assert (header.metrics, header.observations.names) == (("cost",), ["x"])


@pytest.mark.parametrize("seed", range(2))
def test_order_files_and_chunks_change_nothing(seed):
    table = visits(seed)
    expected, shuffled = rows_of(table)[0], table.sample(frac=1, random_state=seed)
    assert_alike(rows_of(shuffled, chunk_rows=3 + seed)[0], expected)
    table[table.episode < 9].to_csv("a.csv", index=False)
    table[table.episode >= 9].to_parquet("b.parquet")
    assert_alike(rows_of(["a.csv", "b.parquet"])[0], expected)
    assert_alike(rows_of([shuffled[:40], shuffled[40:]], episode_ids="unique")[0], expected)


def test_episodes_stored_apart_or_padded_may_have_one_weight_each():
    table = visits().drop(columns="plan").rename(columns={"x": "observations"})
    options = {"obs_keys": None, "by": ["age", "observations"]}
    expected, people = rows_of(table, **options)[0], table.groupby("episode")
    once, each = ["sample_weight", "site", "age"], ["observations", "reward", "cost", "lost"]
    with h5py.File("groups.h5", "w") as file:
        for number, own in people:
            columns = {name: own[name].to_numpy() for name in each}
            file.create_group(f"ep_{number}").update(columns | dict(own[once].iloc[0]))
    assert_alike(rows_of("groups.h5", **options)[0], expected)
    shared = {name: people[name].first().to_numpy() for name in once} | {"lengths": people.size()}
    padded = {name: table.pivot(index="episode", columns="step")[name].to_numpy() for name in each}
    for arrays in (padded, {name: table[name].to_numpy() for name in each}):
        assert_alike(rows_of(arrays | shared, **options)[0], expected)


def test_truth_values_and_dates_are_segments_by_their_own_labels():
    table = visits().eval("is_old = age > 40")
    table["joined"] = pd.to_datetime(np.where(table.age > 0, "2026-01-31", None))
    table.to_csv("a.csv", index=False)
    for data in (table, "a.csv"):
        rows, header = rows_of(data, by=["is_old", "joined"])
        assert [each.labels for each in header.segments] == [("False", "True"), ("2026-01-31",)]
        np.testing.assert_array_equal(rows.segments.T, [table.is_old, 0 * table.age])


def test_labels_that_look_alike_and_a_second_reward_draw_warnings():
    table = visits().assign(reward_bonus=1).replace({"team": "Pro"})
    doubts = rows_of(table.assign(site=np.where(table.site, "york", "York")))[1].doubts
    assert len(doubts) == 3
    assert all(name in " ".join(doubts) for name in ("of plan", "of site", "not reward_bonus"))


def test_the_ids_of_people_may_cluster_their_decisions():
    rows = rows_of(visits(), KEYS | {"cluster": "episode"}, one_step=True)[0]
    assert (rows.ends.all(), len(set(rows.clusters))) == (True, 30)


def test_a_segment_may_be_one_number_of_an_array():
    states = np.arange(14.0).reshape(7, 2)
    arrays = {"observations": states, "rewards": np.arange(5.0), "lengths": [2, 3]}
    rows = rows_of(arrays, {}, obs_keys=None, metric=None, by="observations[1]")[0]
    assert rows.segments[rows.firsts, 0].tolist() == [1, 7]
    with pytest.raises(InputError, match=r"2 numbers a row.*observations\[0\]"):
        rows_of(arrays, {}, obs_keys=None, metric=None, by="observations")


def test_named_columns_leave_the_observation_and_keep_their_other_roles():
    table = visits().rename(columns={"x": "obs_x", "cost": "obs_cost", "age": "obs_age"})
    options = {"key": KEYS | {"cluster": "episode"}, "metric": ["obs_cost", "action"]}
    rows, header = rows_of(table, obs_keys=None, by="obs_age", actions=True, **options)
    assert list(header.observations.parts) == ["obs_age", "obs_x"]
    assert len(set(rows.clusters)) == rows.ends.sum() == 30
    np.testing.assert_array_equal(rows.metrics[:, 1], rows.actions[:, 0] * ~rows.censored)
    assert "obs_cost" in rows_of(table, obs_keys="obs_*", by=None, **options)[1].observations.parts
    assert rows_of(visits().rename(columns={"sample_weight": "weight"}))[0].weights is None


def after_losses(table, **cells):
    later = table[table.lost == 1].assign(step=9, **cells)
    return pd.concat([table, later]).sort_values(["episode", "step"])


@pytest.mark.parametrize("flag", [0, 1])
def test_rows_that_fill_a_table_after_a_loss_are_dropped(flag):
    rows, header = rows_of(after_losses(visits(), x=np.nan, lost=flag))
    assert_alike(rows, rows_of(visits())[0])
    assert header.dropped == {"after their episode was lost": 8}
    assert not header.missing


def test_other_ways_to_flag_a_loss():
    table, expected = visits(), rows_of(visits())[0]
    copied = table.assign(lost=table.groupby("episode").lost.transform("max"))
    assert_alike(rows_of(copied)[0], expected)
    missed = after_losses(table, x=np.nan, action=np.nan)
    missed = missed.assign(lost=missed.step == 9)
    assert_alike(rows_of(missed, actions=True)[0], expected)
    ended = table.groupby("episode").step.transform("max") == table.step
    flags_only = table.assign(terminal=ended & (table.lost == 0)).drop(columns=["episode", "step"])
    assert_alike(rows_of(flags_only, ends=None)[0], expected)
    returned = after_losses(table, lost=0, reward=5)
    with pytest.raises(InputError, match=r"outcome after that.*drop_after_terminal"):
        rows_of(returned)
    assert_alike(rows_of(returned, drop_after_terminal=True)[0], expected)


@pytest.mark.parametrize("lost_at", [(0, 1), (0, 0), (1, 1)])
@pytest.mark.parametrize("filler", [{"x": np.nan}, {"action": np.nan}])
def test_two_stages_stacked_from_one_row_a_person(lost_at, filler):
    """Flags stay set after a loss. For losses at the last stage alone, they are copied instead."""
    who, stage = np.divmod(np.arange(12), 2)
    losses = np.append(lost_at, [9] * 4)[who]
    table = pd.DataFrame({"episode": who, "step": stage, "x": who + stage, "action": stage})
    table["baseline"] = np.where(stage, np.nan, 1)
    table["lost"] = (losses < 9) if lost_at == (1, 1) else (stage >= losses)
    table["outcome"] = np.where(losses < 9, None, np.where(who % 2, "Yes", "No"))
    table.loc[stage > losses, list(filler)] = np.nan
    key = {"censored": "lost", "final_reward": "outcome"}
    rows = rows_of(table, key, True, obs_keys="x,baseline", metric="outcome", by=None)[0]
    np.testing.assert_array_equal(rows.censored, (stage == losses)[stage <= losses])
    assert rows.rewards.sum() == rows.metrics.sum() == 2


def test_metrics_and_losses_move_with_late_rewards():
    table, late = visits(), ["reward", "cost", "lost"]
    finals = table.groupby("episode").tail(1).assign(step=9)
    moved = pd.concat([table, finals]).sort_values(["episode", "step"], ignore_index=True)
    moved[late] = moved.groupby("episode")[late].shift(fill_value=0)
    assert_alike(rows_of(moved, reward_timing="arriving")[0], rows_of(table)[0])


def test_beside_a_final_reward_a_metric_with_one_value_counts_once():
    table = visits()
    people = table.groupby("episode")
    is_last = people.step.transform("max") == table.step
    last = {name: table[name][is_last].to_numpy()[table.episode] for name in ("reward", "cost")}
    table = table.assign(
        outcome=last["reward"],
        copied=last["cost"],
        first=np.where(table.step == 0, last["cost"], np.nan),
        early=np.where(table.episode < 9, 1, table.cost),
    ).drop(columns="reward")
    options = {"key": KEYS | {"final_reward": "outcome"}, "chunk_rows": 5}
    files = [table[table.episode < 9], table[table.episode >= 9]]
    rows, header = rows_of(files, metric=["copied", "first", "cost", "early"], **options)
    assert header.counted_once == ("copied", "first")
    once = np.nan_to_num(last["cost"]) * is_last
    expected = np.column_stack([once, once, table.cost.fillna(0), table.early * (1 - table.lost)])
    np.testing.assert_array_equal(rows.metrics, np.nan_to_num(expected))
    np.testing.assert_array_equal(rows.rewards, np.nan_to_num(last["reward"]) * is_last)


def changed(column, value, row=1):
    table = visits()
    return table.assign(**{column: table[column].astype(object).mask(table.index == row, value)})


REFUSED = {
    "cannot be negative": (visits().assign(sample_weight=-1), {}),
    "'sample_weight' holds inf in row 1": (changed("sample_weight", np.inf), {}),
    "zero in every episode": (visits().assign(sample_weight=0), {}),
    "changes inside an episode, in row 1.*sampling weight": (
        changed("sample_weight", 99),
        {"chunk_rows": 1},
    ),
    "changes inside an episode, in row 1.*cluster": (changed("site", 99), {}),
    "needs a cluster": (changed("site", None), {}),
    "no number in row 1.*censored=COLUMN": (changed("cost", None), {}),
    "'reward' holds no number.*censored=COLUMN": (visits(), {"key": {}}),
    "key='censored=censored'": (visits().rename(columns={"lost": "censored"}), {"key": {}}),
    "'is_censored' seems": (
        visits().drop(columns="episode").rename(columns={"lost": "is_censored"}),
        {"key": {}, "one_step": True},
    ),
    "nothing shows where": (visits().drop(columns=["episode", "step"]), {"ends": None}),
    "flag must be 0 or 1": (changed("lost", 2), {}),
    "named like a sampling weight": (visits(), {"obs_keys": "x,sample_weight"}),
    "has sampling weights, but": (
        [visits(), visits().drop(columns="sample_weight")],
        {"episode_ids": "reused"},
    ),
    "`metric`: no column 'profit'": (visits(), {"metric": "profit:min"}),
    "both with :min and without": (visits(), {"metric": ["cost", "cost:min"]}),
    "holds text": (visits(), {"metric": "plan"}),
    "'age' differs between episodes but never": (visits().fillna({"age": 1}), {"metric": "age"}),
    "'age' holds 'old' in row 0": (changed("age", "old", 0), {}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_bad_columns_are_refused_by_name(cause):
    data, options = REFUSED[cause]
    with pytest.raises(InputError, match=cause):
        rows_of(data, **options)


def test_inspect_says_how_they_were_read():
    visits().to_csv("visits.csv", index=False)
    flags = "--obs-keys x --ends terminal --key cluster=site --key censored=lost --metric cost:min"
    text = pe("inspect", "visits.csv", *flags.split(), "--by", "plan").stdout
    for said in (
        "22 terminated, 8 lost",
        "'sample_weight' weights the episodes, from 0.5 to 4",
        "'site' puts the episodes in 8 clusters",
        "'cost' is a metric, counted at every step",
        "'plan' gives the segments: basic, pro, team; missing in 8 episodes",
    ):
        assert said in text
