"""Typed results, and the keywords that each call takes."""

import dataclasses
import json
import re

import numpy as np
import pytest

import pe_cli
from pe_cli.store.json_files import plain_values
from support import MC, Run, pe, refusal, write

RNG = np.random.default_rng(0)
STATES, ACTIONS = RNG.integers(3, size=(2, 900))
LOGS = {
    "observations": STATES,
    "actions": ACTIONS,
    "rewards": (STATES == ACTIONS) + RNG.normal(0, 0.1, 900),
    "terminals": np.arange(900) % 6 == 5,
    "gamma": 0.9,
}
MATCHING = {"matching": np.arange(3)}
CALLS = {
    "logged": lambda **more: pe_cli.evaluate(LOGS, holdout=0.2, **more),
    "policy": lambda **more: pe_cli.evaluate(LOGS, policy=np.arange(3), **more),
    "stopped short": lambda **more: pe_cli.evaluate(
        MC, algo="saga", max_epochs=1, check=False, **more
    ),
    "improved": lambda **more: pe_cli.improve(LOGS, **more),
    "unjudged": lambda **more: pe_cli.improve(LOGS, holdout=0, **more),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_result_comes_back_from_its_folder_as_it_was(call):
    result = CALLS[call](out="run")
    loaded = pe_cli.load("run")
    assert type(loaded) is type(result)
    assert loaded.summary == result.summary == Run("run").summary
    assert (loaded.value, loaded.gain, loaded.status) == (result.value, result.gain, result.status)
    assert loaded.answer.verdict is result.answer.verdict
    assert str(loaded) == str(result)
    data = (plain_values(dataclasses.asdict(each.record.context.data)) for each in (loaded, result))
    assert next(data) == next(data)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.record.answer.value.low = 0


def test_the_solver_and_the_logs_have_a_verdict_each():
    result = pe_cli.evaluate(LOGS, policy=np.full(3, 7), check=False)
    assert result.solve.solver_status == "converged"
    assert result.answer.is_undetermined
    assert (result.status, result.message) == ("undetermined", result.answer.advice)


def test_the_summary_is_the_same_for_either_caller():
    path = write("a.h5", {"observations": np.arange(8.0), "rewards": np.ones(8)}, gamma=0.5)
    flags = {"features": "raw", "algo": "lstd"}
    printed = json.loads(pe("run", data=path, json=True, code=None, **flags).stdout)
    result = pe_cli.evaluate(path, check=False, **flags)
    assert "`key`" in result.warnings[0]
    assert "--key" in printed["warnings"][0]
    assert result.summary["warnings"] == printed["warnings"]


def test_history_keeps_the_candidates_names():
    result = pe_cli.improve(LOGS)
    assert set(result.history["candidate"]) == result.summary["candidates"].keys()
    assert result.history["iteration"][0] == 1


@pytest.mark.parametrize(
    "keyword",
    [{"low": 5}, {"max_epochs": 1}, {"tol": 0.1}, {"checkpoint_seconds": 1}, {"init": np.zeros(3)}],
)
def test_a_ranking_refuses_what_it_would_ignore(keyword):
    with pytest.raises(pe_cli.InputError, match=f"`{next(iter(keyword))}`"):
        pe_cli.rank(LOGS, MATCHING, **keyword)


@pytest.mark.parametrize("keyword", [{"max_epochs": 1}, {"log_every": 3}])
def test_improving_refuses_what_it_would_ignore(keyword):
    with pytest.raises(pe_cli.InputError, match=f"`{next(iter(keyword))}`"):
        pe_cli.improve(LOGS, **keyword)


def test_predicting_refuses_what_it_would_ignore():
    with pytest.raises(pe_cli.InputError, match="`time_limit`"):
        pe_cli.evaluate(LOGS).predict([0], time_limit=3)


def test_a_ranking_writes_its_folder_and_keeps_an_earlier_one():
    ranking = pe_cli.rank(LOGS, MATCHING, out="ranked")
    with open("ranked/ranking.json") as file:
        assert json.load(file) == ranking.summary
    with pytest.raises(pe_cli.InputError, match="already holds a ranking"):
        pe_cli.rank(LOGS, MATCHING, out="ranked")


def test_a_fixed_models_value_has_a_column_of_its_own():
    ranking = pe_cli.rank(LOGS, MATCHING, features="onehot", reg=0.05)
    row = next(line for line in str(ranking).splitlines() if line.startswith("matching"))
    assert f"{ranking['matching'].answer.model_value:.5g}" in re.split(r"\s{2,}", row)
    assert "best:     matching, beyond doubt" in str(ranking)


def test_a_damaged_summary_is_named():
    pe_cli.evaluate(LOGS, out="run")
    summary = Run("run").summary | {"epochs": "many"}
    with open("run/summary.json", "w") as file:
        json.dump(summary, file)
    assert "summary.json is damaged" in refusal("plot", "run", out="a.png")
