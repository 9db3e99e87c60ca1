"""A missing observation is information: for the models, for policies and for predictions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pe_cli
from pe_cli.data.gaps import Gaps
from support import pe, read_csv, refusal, run

ASKED = {"gamma": 1, "ends": "terminal", "obs_keys": "age,lab"}


def patients(n=1200, seed=0):
    """Only the well go untested, and treatment harms them. Doctors treat the tested more often."""
    rng = np.random.default_rng(seed)
    is_tested = rng.random(n) < 0.6
    action = (rng.random(n) < np.where(is_tested, 0.7, 0.3)).astype(int)
    return pd.DataFrame(
        {
            "episode": np.arange(n) // 2,
            "age": rng.normal(60, 10, n),
            "lab": np.where(is_tested, rng.normal(5000, 300, n), np.nan),
            "action": action,
            "reward": np.where(is_tested, action, 2 - action) + 0.2 * rng.normal(size=n),
        }
    )


def treat_the_tested(states):
    return (~np.isnan(states[:, 1])).astype(int)


BEST = 2 * (0.6 * 1 + 0.4 * 2)


@pytest.mark.parametrize("seed", range(5))
def test_flags_lose_nothing(seed):
    rng = np.random.default_rng(seed)
    logged, columns = rng.normal(size=(30, 6)), rng.permutation(6)[: seed + 1].tolist()
    logged[:, columns] = np.where(rng.random((30, seed + 1)) < 0.3, np.nan, logged[:, columns])
    gaps = Gaps(tuple(columns), tuple(np.nan_to_num(logged[0, columns])))
    rows = gaps.flagged(logged)
    assert np.isfinite(rows).all()
    np.testing.assert_array_equal(gaps.as_logged(rows), logged)


def test_a_policy_sees_the_gaps_and_is_valued_by_them():
    result = pe_cli.evaluate(table := patients(), policy=treat_the_tested, **ASKED)
    assert result.value.low < BEST < result.value.high < result.value.low + 0.4
    assert result.summary["data"]["missing"] == {"lab": table.lab.isna().sum()}
    assert result.summary["data"]["n"] == len(table)


def test_an_improved_policy_acts_on_gaps_in_any_form():
    first, second = (patients(seed=k).assign(episode=k * 1200 + np.arange(1200)) for k in (0, 1))
    pe_cli.improve(first, out="better", holdout=0.2, **ASKED)
    better = pe_cli.load("better")
    rows = pd.DataFrame({"lab": [np.nan, 5000], "age": [60, 60]})
    assert better.policy.act(rows).tolist() == [0, 1]
    assert better.policy.act(rows[["age", "lab"]].to_numpy()).tolist() == [0, 1]
    assert better.policy.act({"age": 60, "lab": None}) == 0
    with pytest.raises(pe_cli.InputError, match="never saw 'age' missing"):
        better.policy.act({"age": np.nan, "lab": 5000})
    # Its training episodes are known though these logs have another median.
    judged = pe_cli.evaluate(pd.concat([first, second]), policy="better", **ASKED)
    assert judged.summary["data"]["episodes"] == 1200 + 240
    assert judged.value.low < BEST / 2 < judged.value.high


def test_predictions_use_the_gaps_that_training_saw():
    patients().assign(episode=range(1200)).to_csv("a.csv", index=False)
    folder = run("a.csv", **ASKED).folder
    Path("new.csv").write_text("age,lab\n60,NA\n60,5000\n,5000\n")
    pe("predict", run=folder, data="new.csv", out="values.csv")
    untested, tested, ageless = read_csv("values.csv")
    assert float(untested["value"]) == pytest.approx(1.7, abs=0.1)
    assert float(tested["value"]) == pytest.approx(0.7, abs=0.1)
    assert (ageless["value"], ageless["unseen"]) == ("", "1")
    assert pe_cli.load(folder).predict([60, np.nan]) == pytest.approx(float(untested["value"]))


def test_every_container_gives_one_result():
    table = patients(200).round(2)
    table.to_csv("a.csv", index=False, na_rep="NA")
    table.to_csv("b.csv", index=False, sep=";", decimal=",")
    table.to_parquet("a.parquet")
    records = ({k: v for k, v in row.items() if v == v} for row in table.to_dict("records"))
    Path("a.jsonl").write_text("\n".join(map(json.dumps, records)))
    forms = ["a.csv", "b.csv", "a.parquet", "a.jsonl", table, table.convert_dtypes()]
    results = [pe_cli.evaluate(each, features="raw", **ASKED) for each in forms]
    results.append(pe_cli.evaluate("a.csv", features="raw", **ASKED, chunk_rows=37))
    assert results[0].theta.shape == (4,)
    for result in results[1:]:
        assert result.theta == pytest.approx(results[0].theta)


def test_a_column_may_be_whole_in_one_file_and_empty_in_another():
    table = patients(300).assign(episode=range(300))
    table.dropna().astype({"lab": int}).to_parquet("0.parquet")
    table[table.lab.isna()].to_parquet("1.parquet")
    result = pe_cli.evaluate("?.parquet", policy=treat_the_tested, **ASKED)
    assert result.value.low < BEST / 2 < result.value.high
    assert 4000 < result.model.schema.observations.gaps.stand_ins[0] < 6000


def test_a_missing_word_is_a_label_of_its_own():
    table = patients().assign(episode=range(1200), age=1)
    table["lab"] = np.select([table.lab > 5000, table.lab <= 5000], ["high", "low"], None)
    result = pe_cli.evaluate(table, **ASKED)
    values = result.predict(pd.DataFrame({"age": 1, "lab": [None, "low"]}))
    means = [table.reward[rows].mean() for rows in (table.lab.isna(), table.lab == "low")]
    assert values == pytest.approx(means)


@pytest.mark.parametrize("cell", ["<5", "inf", "5,0,0"])
def test_an_unreadable_cell_is_no_gap(cell):
    table = patients(200).astype({"lab": object})
    table.loc[50, "lab"] = cell
    table.to_csv("a.csv", index=False)
    assert "line 52" in refusal("run", data="a.csv", **ASKED)


def test_the_states_after_true_ends_make_no_gaps():
    table = patients(200).fillna(1.0).assign(next_age=np.nan, next_lab=np.nan, episode=range(200))
    assert pe_cli.evaluate(table, **ASKED).summary["data"]["missing"] == {}


def test_a_table_policy_gets_what_pandas_would_read():
    table = patients().assign(episode=range(1200), age=lambda rows: 1 + (rows.age > 60))
    table["lab"] = np.where(table.lab.isna(), None, "done")
    # The first file has no word at all in that column.
    table[table.lab.isna()].to_csv("0.csv", index=False)
    table.dropna().to_csv("1.csv", index=False)

    def policy(table):
        assert set(table.age.astype(str)) <= {"1", "2"}
        return table.lab.notna().astype(int)

    value = pe_cli.evaluate("?.csv", policy=policy, **ASKED).value
    assert value.low < BEST / 2 < value.high < value.low + 0.2


@pytest.mark.parametrize("order", [["0.csv", "1.csv"], ["1.csv", "0.csv"]])
def test_numbers_in_one_file_are_not_taken_for_the_labels_of_another(order):
    table = patients(200).assign(lab=np.arange(200) % 2)
    table[:100].to_csv("0.csv", index=False)
    table[100:].assign(lab=["high", "low"] * 50).to_csv("1.csv", index=False)
    assert "0.csv: column 'lab' holds numbers" in refusal("run", data=order, **ASKED)


def test_a_row_of_totals_is_no_step_with_nothing_observed():
    table = patients(200)
    Path("a.csv").write_text(f"{table.to_csv(index=False)}Total,,,,{table.reward.sum():.1f}\n")
    assert "sum of the other rows in line 202" in refusal("run", data="a.csv", **ASKED)
