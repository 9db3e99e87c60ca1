"""A policy with a memory acts along whole episodes, however their rows are stored."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from test_stated_rows import visits

import pe_cli
from pe_cli.policies.neural import RATES, Reading, RecurrentPolicy
from support import pe, refusal, write

FRAME = visits(count=30, longest=12)


@pytest.fixture(scope="module")
def model():
    result = pe_cli.evaluate(FRAME, gamma=0.9, features="raw", policy=lambda x: 1 * (x > 0))
    schema, actions = result.model.schema, result.model.acting.actions
    reading = Reading.fit(FRAME[["obs"]].to_numpy(), np.arange(1), schema.observations)
    layers = (np.random.default_rng(0).normal(size=(4 * len(RATES) + 2, 2)),)
    policy = RecurrentPolicy(
        schema=schema, actions=actions, reading=reading, layers=layers, is_greedy=False
    )
    return replace(result.model, policy=policy)


@pytest.fixture
def chances(model, monkeypatch):
    """Of the second action, when the policy is called step by step."""
    monkeypatch.setattr("pe_cli.store.weights.read_model", lambda _: model)
    monkeypatch.setattr("pe_cli.data.part.CHUNK_ROWS", 20)
    policy, chances, memory = model.policy, [], None
    for row in FRAME.itertuples():
        own, memory = policy(row.obs, memory if row.step else None)
        chances.append(own[1])
    assert np.abs(chances - policy.outputs(FRAME[["obs"]].to_numpy())[:, 1]).max() > 0.1
    return np.array(chances)


def predicted(data, **flags):
    if isinstance(frame := data, pd.DataFrame):
        frame.to_csv(data := "a.csv", index=False)
    pe("predict", run="run", data=data, out="out.csv", overwrite=True, **flags)
    return pd.read_csv("out.csv")


def test_rows_in_any_order_and_in_several_files(chances):
    shuffled = FRAME[["episode", "step", "obs"]].sample(frac=1, random_state=0)
    np.testing.assert_allclose(predicted(shuffled).p_1, chances[shuffled.index])
    late = FRAME.step > 2
    FRAME[~late].to_csv("day1.csv", index=False)
    FRAME[late].to_parquet("day2.parquet")
    found = predicted(["day1.csv", "day2.parquet"])
    np.testing.assert_allclose(found.p_1, [*chances[~late], *chances[late]])
    assert found.step.tolist() == [*FRAME.step[~late], *FRAME.step[late]]


def test_episodes_that_flags_or_groups_delimit(chances):
    np.testing.assert_allclose(predicted(FRAME[["obs", "terminal"]]).p_1, chances)
    groups = {}
    for number, own in FRAME.groupby("episode"):
        groups[f"episode_{number}/obs"] = np.append(own.obs, 0)
        groups[f"episode_{number}/rewards"] = own.reward.to_numpy()
    np.testing.assert_allclose(predicted(write("a.h5", groups)).p_1, chances)


def test_states_with_no_sign_of_episodes_are_asked_about(chances):
    first = FRAME[FRAME.episode == 0][["obs"]]
    first.to_csv("a.csv", index=False)
    assert "episode=none" in refusal("predict", run="run", data="a.csv", out="out.csv")
    np.testing.assert_allclose(predicted(first, key="episode=none").p_1, chances[: len(first)])


def test_a_state_that_it_cannot_read_leaves_the_rest_of_its_episode_blank(chances):
    is_after = (FRAME.episode == 0) & (FRAME.step > 0)
    found = predicted(FRAME.assign(obs=FRAME.obs.mask(FRAME.index == 1)))
    np.testing.assert_allclose(found.p_1, np.where(is_after, np.nan, chances))
    assert found.unseen[is_after].all()
