"""Policies that are code: what they are given, what they may answer, and how they may behave."""

import itertools
import json
import random
import re
import secrets
import sys
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pe_cli
from bandits import WORDS, bandit, choices, shop
from pe_cli import InputError, evaluate
from pe_cli.policies.logged import Logged
from pe_cli.policies.settings import PolicySettings
from support import ROOT, episodes_of, in_process, refusal
from worlds import Regulator, save

LOGS, WORDED = bandit(states=(0, 1, 2)), bandit((0, 1, 2), WORDS)
FRAME = pd.DataFrame(np.eye(3), columns=WORDS)


def worth(logs, policy, **settings):
    return evaluate(logs, policy=policy, **settings).value.estimate


@pytest.mark.parametrize(
    "policy",
    [
        lambda s: [WORDS[each] for each in s],
        lambda s: np.array(WORDS)[s, None],
        lambda s: pl.Series(np.array(WORDS)[s]),
        lambda s: pd.Series(WORDS, dtype="category")[s],
        lambda s: pd.Series(np.array(WORDS)[s]).sort_values(),
        lambda s: FRAME.loc[s],
        lambda s: pl.DataFrame({"state": s, "action": np.array(WORDS)[s]}).sort("action"),
        lambda s: FRAME.set_axis([2, 0, 1]).iloc[s],
        lambda s: FRAME.loc[s].reset_index(drop=True).iloc[::-1, ::-1],
        lambda s: pl.DataFrame({f"p_{word}": s == at for at, word in enumerate(WORDS)}),
        lambda s: {word: s == at for at, word in enumerate(WORDS)},
        lambda s: [{WORDS[each]: 1.0} for each in s],
        lambda s: pd.DataFrame({"why": "rule", "state": s, "action": np.array(WORDS)[s]}),
    ],
)
def test_answers_are_read_by_their_names(policy):
    assert worth(WORDED, policy) == pytest.approx(3)


def test_continuous_actions_are_read_by_their_names():
    rng = np.random.default_rng(0)
    logs = pd.DataFrame(rng.normal(size=(50, 4)), columns=["obs_x", "dose", "rate", "reward"])
    settings = {"key": "actions=dose,rate", "states": [[2.0]], "ends": "terminal"}
    logs["episode"] = range(50)
    assert choices(logs, lambda x: {"rate": -x, "dose": x}, **settings).tolist() == [[2, -2]]
    with pytest.raises(InputError, match="dose, rate"):
        choices(logs, lambda x: {"speed": -x, "dose": x}, **settings)
    with pytest.raises(InputError, match="dose, rate"):
        choices(logs, lambda x: {"speed": -x, "amount": x}, **settings)


def test_actions_in_two_orders_need_names_only_where_the_order_matters():
    rng = np.random.default_rng(0)
    logs = pd.DataFrame(rng.normal(size=(50, 4)), columns=["obs", "action_1", "action_0", "reward"])
    episodes = episodes_of(logs.assign(terminal=True, episode=range(50)), True)
    space = replace(episodes.header.actions, file_order=("action_1", "action_0"))
    episodes = replace(episodes, header=replace(episodes.header, actions=space))
    answers = Logged.of(episodes, PolicySettings()).answers("p")
    assert answers.choices({"action_1": [2], "action_0": [1]}, 1).tolist() == [[1, 2]]
    assert answers.choices(np.ones((1, 2)), 1).tolist() == [[1, 1]]
    with pytest.raises(InputError, match="key='actions=action_1,action_0'"):
        answers.choices(np.array([[2, 1]]), 1)


@pytest.mark.parametrize(
    ("logs", "policy", "words"),
    [
        (WORDED, lambda s: s, "words, which have no order: high, low, medium"),
        (WORDED, lambda s: s > 0, "are words"),
        (WORDED, lambda s: np.eye(3)[s], "not named after actions"),
        (WORDED, lambda s: pd.DataFrame(np.eye(3)[s]), "not named after actions"),
        (WORDED, lambda s: [None] * len(s), "Give an action"),
        (LOGS, lambda s: s + 1, "never took 3. If the policy counts from 1"),
        (bandit((0, 1, 2), (1, 2, 3)), lambda s: s, "never took 0. If the policy counts from 0"),
        (LOGS, lambda s: np.array(WORDS)[s], "The logs hold numbers"),
        (LOGS, lambda s: s / 2, "0.5 for the observation 1"),
        (bandit(actions=(0, 1)), lambda s: s / 4, "column named p_1"),
        (LOGS, lambda s: [{"abc"[each]: 1.0} for each in s], "what stands for which action"),
        (LOGS, lambda s: 1, r"shape \(\)"),
        (LOGS, lambda s: s > s.mean(), "depends on the others in its batch"),
        (LOGS, lambda s, memory: s, "must return .actions, memory"),
    ],
)
def test_what_could_be_misread_is_refused(logs, policy, words):
    with pytest.raises(InputError, match=words):
        worth(logs, policy)


@pytest.mark.parametrize(
    ("logs", "policy", "name"),
    [
        (WORDED, lambda s: np.array(["low", "medium", "huge"])[s], "'huge'"),
        (WORDED, FRAME.rename(columns={"high": "huge"}), "'huge'"),
        (LOGS, lambda s: np.array([0, 1, 7])[s], "7"),
        (bandit((0, 1, 2), (0, 1, 4)), lambda s: np.array([0, 1, 3])[s], "3"),
    ],
)
def test_an_action_that_was_never_logged_is_named(logs, policy, name):
    ranking = pe_cli.rank(logs, {"odd": policy}, check=False)
    assert f"odd takes the action {name}, which was never logged" in " ".join(ranking.warnings)
    assert ranking["odd"].unsupported == pytest.approx(1 / 3, abs=0.01)


def test_columns_in_two_orders_need_obs_keys_only_where_the_order_matters():
    logs = shop()
    with pytest.raises(InputError, match=r"obs_stock,obs_day.*obs_day,obs_stock"):
        worth(logs, lambda x: x[:, 0] > 2, gamma=1)
    with pytest.raises(InputError, match="obs_keys"):
        worth(
            logs.assign(obs_stock=logs.obs_stock + 10),
            lambda x: np.array([0, 0, 1, 1])[x[:, 0] - 11],
            gamma=1,
        )
    for keys, place in (("obs_stock,obs_day", 0), ("obs_day,obs_stock", 1)):
        value = worth(logs, lambda x, place=place: x[:, place] > 2, gamma=1, obs_keys=keys)
        assert value == pytest.approx(2, abs=0.01)
    assert worth(logs, lambda x: x.sum(axis=1) > 0, gamma=1) == pytest.approx(1, abs=0.15)
    by_name = logs.assign(obs_day=np.array(["-", "mon", "tue", "wed", "thu"])[logs.obs_day])
    assert worth(by_name, lambda x: x["obs_stock"] > 2, gamma=1) == pytest.approx(2, abs=0.01)


def test_many_whole_numbers_are_ids_or_amounts_as_the_user_says():
    logs = bandit(states=(1,), actions=np.arange(1030) * 7, copies=2)
    with pytest.raises(InputError, match="action_type='discrete'"):
        worth(logs, lambda s: s + 6)
    assert choices(logs, lambda s: s + 6, action_type="discrete").argmax() == 1
    assert choices(logs, lambda s: s + 6.5, action_type="continuous").tolist() == [[7.5]]
    assert choices(LOGS, lambda s: s / 2, action_type="continuous").tolist() == [[0], [0.5], [1]]


class Explorer:
    def __init__(self, rate):
        self.rate, self.generator = rate, None

    def __call__(self, states):
        self.generator = self.generator or np.random.default_rng()
        return (states + (self.generator.random(len(states)) < self.rate)) % 3


def samplers(rate):
    own, legacy, python = np.random.default_rng(), np.random.RandomState(), random.Random()
    draw = np.random.default_rng().random
    return {
        "numpy": lambda s: (s + (np.random.random(len(s)) < rate)) % 3,
        "random": lambda s: [(each + (random.random() < rate)) % 3 for each in s],
        "own": lambda s: (s + (own.random(len(s)) < rate)) % 3,
        "method": lambda s: (s + (draw(len(s)) < rate)) % 3,
        "legacy": lambda s: (s + (legacy.rand(len(s)) < rate)) % 3,
        "python": lambda s: [(each + (python.random() < rate)) % 3 for each in s],
        "fresh": lambda s: (s + (np.random.default_rng().random(len(s)) < rate)) % 3,
        "lazy": Explorer(rate),
    }


@pytest.mark.parametrize("kind", samplers(0))
def test_a_sampler_without_rng_is_stochastic_and_seeded(kind):
    policy, before = samplers(0.002)[kind], (np.random.get_state()[1].copy(), random.getstate())
    first, again, other = (choices(LOGS, policy, seed=seed) for seed in (0, 0, 1))
    assert first[[0, 1, 2], [1, 2, 0]] == pytest.approx(0.002, rel=0.5)
    assert (first == again).all()
    assert (first != other).any()
    assert (np.random.get_state()[1] == before[0]).all()
    assert random.getstate() == before[1]


def test_pytorchs_generator_is_seeded_too(monkeypatch):
    class Generator:
        state = 123

        def get_state(self):
            return np.array(self.state)

        def manual_seed(self, seed):
            self.state = int(seed)

        set_state = manual_seed

    torch = SimpleNamespace(Generator=Generator, default_generator=Generator())
    monkeypatch.setitem(sys.modules, "torch", torch)

    def policy(states):
        shared = sys.modules["torch"].default_generator
        shared.state += len(states)
        return np.random.default_rng(shared.state).integers(3, size=len(states))

    assert (choices(LOGS, policy) == choices(LOGS, policy)).all()
    assert choices(LOGS, policy)[:, :3] == pytest.approx(1 / 3, abs=0.02)


def test_one_coin_for_a_whole_batch_is_tossed_many_times():
    for policy in (
        lambda s: (s + (random.random() < 0.2)) % 3,
        lambda s, rng: (s + (rng.random() < 0.2)) % 3,
    ):
        assert worth(LOGS, policy) == pytest.approx(2.6, abs=0.04)


def test_a_sampler_does_not_beat_itself():
    logs = LOGS | {"rewards": LOGS["rewards"] + np.random.default_rng(0).normal(0, 0.1, 180)}
    policy = samplers(0.1)["numpy"]
    ranking = pe_cli.rank(logs, {"one": policy, "other": policy})
    assert ranking["one"].value.estimate == pytest.approx(2.8, abs=0.05)
    assert ranking["one"].beats == ranking["other"].beats == ["logged"]


def test_a_generator_out_of_reach_still_samples_and_is_mentioned():
    result = evaluate(
        bandit(), policy=lambda s: np.frombuffer(secrets.token_bytes(len(s)), "u1") % 2
    )
    assert result.value.estimate == pytest.approx(4 / 3, abs=0.1)
    assert "cannot reach" in " ".join(result.warnings)


def test_a_continuous_sampler_gets_several_draws():
    drawn = choices(Regulator().logs(4), lambda x: np.random.normal(x), states=np.zeros((500, 1)))
    assert drawn.shape == (500, 4)
    assert drawn.std(axis=1, ddof=1).mean() == pytest.approx(0.92, abs=0.08)


class Integrator:
    total = 0

    def __call__(self, states):
        self.total = self.total + states - 1
        return np.abs(self.total) > 4


def with_state():
    calls, turns, last = [], itertools.cycle(range(3)), {}

    def late(states):
        calls.append(1)
        return states * (len(calls) < 60)

    def sticky(states):
        before, last["states"] = last.get("states", states), states
        return before

    def budget(states):
        last["spent"] = last.get("spent", 0) + len(states)
        return states * (last["spent"] < 50_000)

    halves = itertools.cycle(range(2))
    return [
        budget,
        lambda s: [next(halves) for _ in s],
        Integrator(),
        late,
        sticky,
        lambda s: np.full(len(s), next(turns)),
        lambda s: [next(turns) for _ in s],
    ]


@pytest.mark.parametrize("policy", with_state())
def test_a_policy_that_keeps_state_is_refused(policy):
    with pytest.raises(InputError, match="keeps state between calls"):
        worth(LOGS, policy)


def test_state_that_shows_only_while_it_is_valued_is_refused():
    asked = []

    def tiring(states):
        asked.append(len(states))
        return states * (sum(asked) < 400_000)

    with pytest.raises(InputError, match="keeps state between calls"):
        choices(LOGS, tiring, states=np.full((300_000, 1), 0.5))


def test_a_rare_coin_that_cannot_be_seeded_is_not_taken_for_no_coin():
    with pytest.raises(InputError, match="parameter named rng"):
        choices(LOGS, lambda s: (s + (random.SystemRandom().random() < 0.1)) % 3)


def test_answers_that_go_by_the_place_in_the_batch_are_a_mixture():
    found = choices(LOGS, lambda s: np.arange(len(s)) % 2)
    assert found[:, :2] == pytest.approx(0.5, abs=0.01)


def test_a_cache_or_a_count_of_calls_is_no_state():
    counts, cache, cached = [], {}, lru_cache(lambda state: state)
    for policy in (
        lambda s: counts.append(1) or s,
        lambda s: [cache.setdefault(each, each) for each in s],
        lambda s: list(map(cached, s)),
    ):
        assert worth(LOGS, policy) == pytest.approx(3)


@pytest.mark.parametrize("command", ["run", "rank"])
def test_what_a_policy_prints_goes_to_standard_error(command):
    Path("noisy.py").write_text(
        "import atexit, os, sys\nprint('loading')\natexit.register(print, 'bye')\n"
        "def act(states):\n"
        "    print('acting'); os.write(1, b'raw'); sys.__stdout__.write('kept')\n    return states"
    )
    output, errors = in_process(command, data=save(LOGS), policy="noisy.py:act", json=True)
    assert json.loads(output)["status"] == "converged"
    assert all(word in errors for word in ("loading", "acting", "raw", "kept", "bye"))


@pytest.mark.parametrize("source", ["raise SystemExit", "import sys\nact = lambda s: sys.exit(0)"])
def test_a_policy_cannot_end_the_command_as_a_success(source):
    Path("leaves.py").write_text(source)
    assert "sys.exit" in refusal("run", data=save(LOGS), policy="leaves.py:act")


def test_a_file_may_hold_a_table_and_import_its_neighbours():
    Path("rules").mkdir()
    Path("rules/neighbour_rule.py").write_text("BEST = {0: 0, 1: 1, 2: 2}")
    Path("rules/main.py").write_text(
        "from neighbour_rule import BEST\nassert __name__ != '__main__'"
    )
    assert worth(LOGS, "rules/main.py:BEST") == pytest.approx(3)


def test_the_manuals_function_and_table(capsys):
    page = (ROOT / "docs" / "giving-a-policy.md").read_text()
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    exec(blocks["python"].replace("data/", f"{ROOT.as_posix()}/data/"), {})
    assert capsys.readouterr().out.startswith("Value(estimate=")
    Path("table.csv").write_text(blocks["text"])
    assert worth(bandit(actions=WORDS), "table.csv") == pytest.approx((3 + 3 + 2.4) / 3)
