"""Policies with a memory: functions, objects and recurrent graphs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper
from test_networks import graph

import pe_cli
from pe_cli import InputError
from pe_cli.api.logs import Logs
from pe_cli.api.settings import RunSettings
from pe_cli.data.policy import with_choices

node = helper.make_node


def logs(lengths, is_discrete=False, seed=0):
    """Every other episode times out."""
    rng, rows, ends = np.random.default_rng(seed), sum(lengths), np.cumsum(lengths) - 1
    here, there = rng.normal(size=(2, rows, 1)).astype(np.float32)
    goes_on = ~np.isin(np.arange(rows), ends)
    there[goes_on] = here[np.flatnonzero(goes_on) + 1]
    actions = rng.integers(2, size=rows) if is_discrete else rng.normal(size=(rows, 1))
    return {
        "observations": here,
        "next_observations": there,
        "actions": actions,
        "rewards": rng.normal(size=rows),
        "terminals": np.isin(np.arange(rows), ends[::2]),
        "timeouts": np.isin(np.arange(rows), ends[1::2]),
    }


def bound(data, policy, **more):
    asked = RunSettings.of({"gamma": 0.9} | more)
    episodes, _, (found,) = Logs.of(data, asked, {"p": policy}).read(None)
    return episodes, found


def replay(data, policy, **more):
    """Its choices at each row, and after each timeout."""
    chunks = list(with_choices(*bound(data, policy, **more), 0).chunks())
    here = [each.choices[: each.n] for each in chunks]
    after = [each.choices[each.successors[each.ends & ~each.terminals]] for each in chunks]
    return np.concatenate(here), np.concatenate(after)


def running_sums(data):
    """The twin of `replay`, for a policy that adds up what it sees."""
    cuts = np.flatnonzero(data["terminals"] | data["timeouts"])[:-1] + 1
    sums = np.concatenate([each.cumsum(axis=0) for each in np.split(data["observations"], cuts)])
    return sums, (sums + data["next_observations"])[data["timeouts"]]


def summing(observations, memory):
    total = observations + (0 if memory is None else memory)
    return total, total


def summing_a_table(table, memory=None):
    total = table["observations"] + (0 if memory is None else memory)
    return total.to_frame("action"), total


class Summer:
    def reset(self):
        self.total = 0

    def step(self, observations):
        self.total = self.total + observations
        return self.total

    __call__ = step


def rsl_rl():
    """One episode at a time, with the state's batch on its second axis."""
    nodes = [
        node("Add", ["obs", "h_in"], ["h_out"]),
        node("Neg", ["c_in"], ["c_out"]),
        node("Squeeze", ["h_out", "first"], ["actions"]),
    ]
    inputs = {"obs": [1, 1], "c_in": [1, 1, 1], "h_in": [1, 1, 1]}
    return graph(nodes, inputs, ["actions", "h_out", "c_out"], first=np.int64([0]))


def rllib(state="state_in_0", after="state_out_0"):
    nodes = [node("Add", ["obs", state], [after]), node("Identity", [after], ["output"])]
    inputs = {"obs": ["m", 1], state: ["m", 1], "seq_lens": ["m"]}
    return graph(nodes, inputs, ["output", after])


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 12), min_size=2, max_size=6), st.sampled_from([None, 1, 5]))
def test_a_replay_follows_each_episode_across_chunks(lengths, chunk_rows):
    data = logs([3, 4, *lengths])
    found = replay(data, summing, chunk_rows=chunk_rows)
    for ours, theirs in zip(found, running_sums(data), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: summing_a_table,
        Summer,
        lambda: Summer().step,
        rsl_rl,
        rllib,
        lambda: rllib("onnx::Add_1", "17"),
    ],
)
def test_every_form_remembers(make):
    data = logs([3, 9, 2, 5, 4])
    np.testing.assert_allclose(replay(data, make())[0], running_sums(data)[0], atol=1e-5)


def test_a_row_stays_its_episodes_when_others_end():
    step, rng = bound(logs([3, 4]), Summer())[1].start(3), np.random.default_rng(0)
    step(np.array([[1.0], [2.0], [3.0]]), np.arange(3), rng)
    assert step(np.array([[10.0], [20.0]]), np.array([0, 2]), rng).tolist() == [[11], [23]]


def test_a_sampler_that_remembers_its_draws_follows_the_logged_ones():
    def never_twice(observations, memory, rng):
        acts = (rng.random(len(observations)) < 0.5) & (True if memory is None else ~memory)
        return acts, acts

    data = logs([2] * 400, is_discrete=True)
    second, has_acted = replay(data, never_twice)[0][1::2, 1], data["actions"][::2] == 1
    assert (second[has_acted] == 0).all()
    assert second[~has_acted].mean() == pytest.approx(0.5, abs=0.05)


class Leaky(Summer):
    total = 0

    def reset(self):
        pass


class Sized(Summer):
    def reset(self, count):
        self.total = np.zeros(count)


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (Leaky(), "clear all of it in its reset"),
        (Sized(), "needs count"),
        (
            lambda x, memory: (x + (0 if memory is None else memory), x.mean()),
            "others in its batch",
        ),
        (lambda x, memory, rng: (x + rng.random(), None), "one for each row"),
    ],
)
def test_a_memory_that_mixes_episodes_is_refused(policy, words):
    with pytest.raises(InputError, match=words):
        bound(logs([30, 40]), policy)


def test_a_table_is_not_taken_for_the_state_of_a_policy_with_memory():
    """An action pays if it repeats the observation, which is the action before."""
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(300, 4))
    before = np.column_stack([np.zeros(300, int), actions[:, :-1]])
    data = {
        "observations": before.ravel(),
        "actions": actions.ravel(),
        "rewards": 1.0 * (actions == before).ravel(),
        "terminals": np.tile([0, 0, 0, 1], 300) > 0,
    }

    def twice_each(observations, memory):
        step = memory or 0
        return np.full(len(observations), step // 2), step + 1

    found = pe_cli.rank(data, {"p": twice_each}, gamma=0.5)["p"].value
    assert found.estimate == pytest.approx(1 + 0.5 + 0 + 0.125, abs=0.03)
