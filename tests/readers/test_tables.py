"""Tables as people save them."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conventions import random_episodes, write_down

import pe_cli
from support import in_process, pe, read_csv, refusal, run

FLAGS = {"gamma": 0.9, "features": "poly:degree=1"}


@pytest.fixture
def frame():
    return clean_frame()


@pytest.fixture(scope="module")
def clean_value():
    return value(clean_frame())


def clean_frame():
    columns = write_down(random_episodes(0), "any order", True, np.random.default_rng(0))[0]
    for name in ("obs", "next_obs"):
        columns[f"{name}_0"], columns[f"{name}_1"] = columns.pop(name).T
    return pd.DataFrame(columns).sort_values(["episode", "step"], ignore_index=True)


def value(data, **flags):
    return pe_cli.evaluate(data, **FLAGS | flags).value.estimate


def saved(frame, name="a.csv", **options):
    frame.to_csv(name, **{"index": False} | options)
    return name


def with_arrays(frame):
    lists = {name: list(frame.filter(regex=f"^{name}_").to_numpy()) for name in ("obs", "next_obs")}
    return frame.drop(columns=frame.filter(like="obs").columns).assign(**lists)


WAYS = {
    "tabs": lambda frame: saved(frame, "a.tsv", sep="\t", decimal=","),
    "gzip": lambda frame: saved(frame, "a.csv.gz", index=True),
    "all quoted": lambda frame: saved(frame, quoting=1, decimal=","),
    "spaces in names": lambda frame: saved(
        frame.rename(columns=lambda n: f" {n.replace('_', ' ').title()} ")
    ),
    "numpy's text in cells": lambda frame: saved(with_arrays(frame)),
    "arrays in cells": with_arrays,
    "text episodes": lambda frame: saved(
        frame.assign(episode="ep-" + frame.episode.astype(str))[::-1]
    ),
    "long ids": lambda frame: saved(frame.assign(episode=frame.episode + 2**60)[::-1]),
    "times for steps": lambda frame: saved(
        frame.drop(columns="step")
        .assign(timestamp=pd.to_datetime(frame.step, unit="m"))
        .sample(frac=1)
    ),
    "yes and no": lambda frame: saved(
        frame.assign(terminated=np.where(frame.terminated, "Yes", "no"))
    ),
    "blank for false": lambda frame: saved(
        frame.assign(terminated=np.where(frame.terminated, "1", ""))
    ),
    "no next state at the end": lambda frame: saved(
        frame.assign(next_obs_0=frame.next_obs_0.mask(frame.terminated))
    ),
    "a named index": lambda frame: frame.set_index(["episode", "step"]).sample(frac=1),
    "nullable types": lambda frame: frame.convert_dtypes(),
    "structs": lambda frame: pl.DataFrame(frame).select(
        pl.exclude("^.*obs.*$"),
        obs=pl.struct(x="obs_0", y="obs_1"),
        obs_next=pl.struct(x="next_obs_0", y="next_obs_1"),
    ),
    "a glob's letters in the name": lambda frame: Path(saved(frame, "run[1]*'x.csv")),
}


@pytest.mark.parametrize("way", WAYS)
def test_ordinary_variations(frame, way, clean_value):
    assert value(WAYS[way](frame)) == pytest.approx(clean_value, abs=1e-9)


def test_a_spreadsheets_title(frame):
    text = frame.to_csv(index=False)
    Path("a.csv").write_text(f"My log{',' * (frame.shape[1] - 1)}\n\n{text}")
    assert value("a.csv") == pytest.approx(value(frame))


def test_other_names_with_wildcards(frame):
    renamed = frame.rename(
        columns=lambda name: name.replace("obs", "sensor").replace("reward", "gain")
    )
    path = saved(renamed)
    assert "--obs-keys" in refusal("run", data=path, gamma=0.9)
    for flags in (
        {"obs_keys": "sensor_*", "key": "rewards=gain"},
        {"key": ["observations=sensor_0,sensor_1", "rewards=ga*"]},
    ):
        result = run(path, **FLAGS, **flags)
        assert (result["n"], result.value) == pytest.approx((len(frame), value(frame)))
        pe(
            "predict",
            run=result.folder,
            data=saved(renamed[["sensor_1", "sensor_0"]], "b.csv"),
            out="v.csv",
            overwrite=True,
        )
        expected = pe_cli.load(result.folder).predict(frame[["obs_0", "obs_1"]].to_numpy())
        assert [float(row["value"]) for row in read_csv("v.csv")] == expected.tolist()


def test_an_unclear_observation_is_asked_about(frame):
    assert "obs_time" in refusal("run", data=saved(frame.assign(obs_time=1)), gamma=0.9)


@pytest.mark.parametrize(
    ("column", "cell", "shown"),
    [
        (column, *bad)
        for column in ("reward", "obs_1", "terminated")
        for bad in [("oops", "'oops'"), ("inf", "inf"), ("", "no number")]
        if bad[0] or column != "obs_1"
    ],
)
def test_a_bad_cell_is_named_by_column_and_line(frame, column, cell, shown):
    frame = frame[::-1].reset_index(drop=True).astype({column: object})
    frame.loc[50, column] = cell
    lines = frame.to_csv(index=False).splitlines()
    Path("a.csv").write_text("\n".join(["Title", *lines[:9], "", ",,,", *lines[9:]]))
    assert f"column '{column}' holds {shown} in line 55" in refusal("run", data="a.csv", gamma=0.9)


def test_text_states_and_actions_across_files():
    head = "state,action,reward,next_state,terminal\n"
    Path("a.csv").write_text(head + "home,walk,1,shop,0\nshop,pay,2,=end,1\n" * 3)
    Path("b.csv").write_text(head + "café,pay,4,shop,0\nshop,pay,2,=end,1\n" * 3)
    result = pe_cli.evaluate("?.csv", gamma=0.5)
    values, unseen = result.predict(["café", "home", "shop", "moon"], with_unseen=True)
    assert values[:3] == pytest.approx([5, 2, 2])
    assert unseen.tolist() == [False, False, False, True]
    assert "pay, walk" in pe("inspect", "a.csv", "b.csv").stdout


def test_inspect_shows_the_roles_and_what_was_dropped(frame):
    text = pe("inspect", saved(frame.drop(columns=["next_obs_0", "next_obs_1"]))).stdout
    for words in (
        "observations = obs_0, obs_1",
        "timeouts = truncated",
        "15 rows: cut off with no next state",
        "probability 0.1",
    ):
        assert words in text


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", b"", "empty"),
        ("a.csv", b"obs,reward\n", "no rows"),
        ("a.csv", b"1,2\n3,4\n", "header"),
        ("a.csv", b"obs,reward,obs\n1,2,3\n", "two columns"),
        ("a.csv", b"obs,reward\n1,2\n1,2,3\n1,2\n", "Line: 3"),
        ("a.csv", b'obs,reward\n1,"1,234"\n2,"2,500"\n', "thousands"),
        ("a.csv", "obs,reward\n1,2\n".encode("utf-16"), "UTF-8"),
        ("a.csv.gz", gzip.compress(b"obs,reward\n1,2\n" * 99)[:30], "cannot be read"),
        ("a.jsonl", b'{"obs": 1, "reward": 2}\n{"obs": ', "cannot be read"),
        ("a.parquet", b"PAR1" + bytes(99), "cannot be read"),
        ("a.npz", b"PK\x03\x04", "damaged"),
        ("a.pkl", pickle.dumps({}), "never opens"),
    ],
    # Not named by content: gzip stamps it with the time, and parallel workers must agree on names.
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_unreadable_tables(name, content, words):
    Path(name).write_bytes(content)
    assert words in refusal("run", data=name, gamma=0.9)


def test_the_missing_extra_is_named(frame):
    before = "import sys; sys.modules['duckdb'] = None"
    assert "pe-cli[tables]" in in_process("inspect", saved(frame), before=before, code=2)[1]


def test_a_table_larger_than_the_spools_memory(frame, monkeypatch):
    expected = value(frame)
    for name, size in (("MEMORY_BYTES", 1000), ("PIECE_BYTES", 100), ("BUCKET_BYTES", 800)):
        monkeypatch.setattr(f"pe_cli.readers.containers.spool.{name}", size)
    monkeypatch.setattr("pe_cli.readers.containers.tables.BATCH_ROWS", 37)
    frame.sample(frac=1).to_parquet("a.parquet")
    assert value("a.parquet", chunk_rows=50) == pytest.approx(expected)
