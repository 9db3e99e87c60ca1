"""Reading tables beside pandas, and the commands that follow a run, on small and large inputs."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import pe_cli
from benchmarks.harness import (
    PE,
    Bench,
    duration,
    heading,
    interleaved,
    process,
    ratio_heading,
    row,
    seconds,
    within,
)
from pe_cli.api.session import resources
from pe_cli.readers.dataset import Dataset
from pe_cli.readers.formats.roles import Needs
from pe_cli.readers.options import ReadOptions
from pe_cli.system.machine import format_bytes

ROWS, STEPS = 1_000_000, 20
OBSERVED = "obs_*"


def measure(bench: Bench) -> None:
    ratio_heading()
    for name, frame in (
        ("1e6 rows of 10 numbers", numbers(ROWS, 10)),
        ("2e4 rows of 500 numbers", numbers(ROWS // 50, 500)),
        ("1e6 visits", visits(ROWS)),
    ):
        times = ["timestamp"] if "timestamp" in frame else None
        for kind, peer in (
            ("CSV", partial(pd.read_csv, parse_dates=times)),
            ("Parquet", pd.read_parquet),
        ):
            path = saved(frame, bench.scratch / f"table.{kind.lower()}")
            readers = (partial(seconds, partial(each, path)) for each in (read, peer))
            ours, theirs = interleaved(*readers, rounds=3)
            within(f"reading {name}, {kind}", ours, "pandas", theirs)

    heading("work", "small", "large", "ratio", "peak memory")
    small, large = (jobs(bench, rows) for rows in (ROWS // 10, ROWS))
    for name in small:
        first, second = (process(*each[name]) for each in (small, large))
        memory = " and ".join(format_bytes(each.peak_bytes) for each in (first, second))
        ratio = f"{second.seconds / first.seconds:.2g}"
        row(name, duration(first.seconds), duration(second.seconds), ratio, memory)


def jobs(bench: Bench, rows: int) -> dict[str, tuple[object, ...]]:
    """The same model values both tables. The improved policy is from `rows` steps of a chain."""
    (folder := bench.scratch / str(rows)).mkdir()
    table, run, better = saved(visits(rows), folder / "a.csv"), folder / "run", folder / "better"
    pe_cli.evaluate(visits(5000), gamma=0.9, obs_keys=OBSERVED, out=run)
    pe_cli.improve(bench.generate("chain-walk", n=rows), out=better)
    in_python = (
        "import sys, pandas, pe_cli; pe_cli.load(sys.argv[1]).predict(pandas.read_csv(sys.argv[2]))"
    )
    copying = "import sys, pandas; pandas.read_csv(sys.argv[1]).to_csv(sys.argv[2])"
    return {
        "`pe inspect`": (PE, "inspect", table, "--obs-keys", OBSERVED),
        "`pe predict`": (PE, "predict", "--run", run, "--data", table, "--out", folder / "b.csv"),
        "`predict` in Python": (sys.executable, "-c", in_python, run, table),
        "pandas, copying the file": (sys.executable, "-c", copying, table, folder / "c.csv"),
        "`pe report`": (PE, "report", better, "--out", folder / "a.html"),
        "`pe export`": (PE, "export", better, "--out", folder / "a.onnx"),
        "`pe plot`": (PE, "plot", better, "--out", folder / "a.png"),
    }


def read(path: Path) -> None:
    """Into checked episodes."""
    with resources():
        dataset = Dataset.of(path, ReadOptions(obs_keys=(OBSERVED,)), Needs(actions=True))
        dataset.read(dataset.header()[0])


def numbers(rows: int, width: int) -> pd.DataFrame:
    rng, (episodes, steps) = np.random.default_rng(0), np.divmod(np.arange(rows), STEPS)
    states = rng.normal(size=(rows // STEPS, STEPS, width)).cumsum(axis=1).reshape(rows, width)
    observed = pd.DataFrame(states.round(5)).add_prefix("obs_")
    return observed.assign(
        episode=episodes,
        step=steps,
        action=rng.integers(4, size=rows),
        reward=states[:, 0].round(2),
        terminal=steps == STEPS - 1,
    )


def visits(rows: int) -> pd.DataFrame:
    """Customers with ids in text, in the order of time, with three columns of words and gaps."""
    frame, rng = numbers(rows, 5), np.random.default_rng(1)
    ids = np.array([f"user-{each:x}" for each in rng.choice(2**40, rows // STEPS, replace=False)])
    moments = 1.6e9 + rng.integers(10**8, size=len(ids))[frame.episode] + 50_000 * frame.pop("step")
    return frame.assign(
        episode=ids[frame.episode],
        timestamp=pd.to_datetime(moments.astype(int), unit="s"),
        action=np.array(["wait", "mail", "call", "visit"])[frame.action],
        obs_channel=rng.choice(["shop", "web", "app"], rows),
        obs_region=rng.choice([f"region {each}" for each in range(12)], rows),
        obs_1=frame.obs_1.mask(rng.random(rows) < 0.2),
    ).sort_values("timestamp")


def saved(frame: pd.DataFrame, path: Path) -> Path:
    if path.suffix == ".csv":
        pyarrow.csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), path)
    else:
        frame.to_parquet(path, index=False)
    return path
