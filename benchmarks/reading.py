"""Whole commands whose time goes on reading, or on a table, beside a floor or the first release."""

import sys
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from benchmarks.harness import Bench, faster, interleaved, process, ratio_heading, within

READ = (
    "import sys, h5py, numba; file = h5py.File(sys.argv[1]); "
    "[file[name][()] for name in "
    "('feature_indices', 'next_feature_indices', 'rewards', 'terminals', 'timeouts')]"
)
STATES, FILES, EPISODES = 4090, 100, 5000


def measure(bench: Bench) -> None:
    def ours(*arguments: object) -> float:
        return bench.command(*arguments).seconds

    def released(*arguments: object) -> float:
        return bench.released(*arguments).seconds

    ratio_heading()
    for name, n in (("4e6", 4e6), ("1e7", 1e7)):
        path = bench.car(n, 1e4)
        floor = partial(process, sys.executable, "-c", READ, path)
        times = interleaved(partial(ours, path), lambda floor=floor: floor().seconds, rounds=7)
        within(
            f"n = {name}, d = 1e4", times[0], "importing Numba and reading its datasets", times[1]
        )
    for name, is_singular in (("", False), (", one of which never ends", True)):
        path = table(bench, is_singular)
        (own,) = interleaved(partial(ours, path))
        faster(f"a table of {STATES} states{name}", own, "release 0.1", released(path))
    many, one = interleaved(*(partial(ours, wide_files(bench, count)) for count in (FILES, 1)))
    within(f"10,000 rows of 2²² features in {FILES} files", many, "one file", one)

    # Starting up is taken off, as the time for a few episodes.
    paths, flags = (
        [minari(bench, count) for count in (EPISODES + 10, 10)],
        ("--gamma", 0.9, "--features", "raw"),
    )
    times = interleaved(*(partial(run, path, *flags) for run in (ours, released) for path in paths))
    own, theirs = (np.subtract(times[::2], times[1::2]) / EPISODES).tolist()
    faster("an episode of Minari", own, "release 0.1", theirs)


def table(bench: Bench, is_singular: bool) -> Path:
    """Random walks of 50 steps on a ring, with γ = 1. Singular, one state only ever loops."""
    rng, path = np.random.default_rng(0), bench.scratch / "table.h5"
    steps = rng.integers(-3, 4, (4000, 51))
    states = (rng.integers(STATES, size=(4000, 1)) + steps.cumsum(axis=1)) % (STATES - 1)
    is_last = np.tile(np.arange(50) == 49, 4000)
    rewards, is_looping = rng.random(is_last.size), np.arange(is_last.size) < 50
    states[0], rewards[is_looping] = STATES - 1, 0
    with h5py.File(path, "w") as file:
        file.attrs.update(gamma=1.0, n_features=STATES)
        file.update(
            feature_indices=states[:, :-1].reshape(-1, 1),
            next_feature_indices=states[:, 1:].reshape(-1, 1),
            rewards=rewards,
            terminals=is_last & ~(is_looping & is_singular),
            timeouts=is_last & is_looping & is_singular,
        )
    return path


def wide_files(bench: Bench, count: int) -> Path:
    """Episodes of 20 steps, on 50 states whose 4 features are scattered over the width."""
    rng, folder = np.random.default_rng(0), bench.scratch / f"wide-{count}"
    indices = rng.integers(2**22, size=(50, 4))[rng.integers(50, size=10_000)]
    columns = {"feature_indices": indices, "rewards": rng.random(10_000)}
    columns["terminals"] = np.arange(10_000) % 20 == 19
    folder.mkdir(exist_ok=True)
    for number in range(count):
        with h5py.File(folder / f"{number}.h5", "w") as file:
            file.attrs.update(gamma=0.9, n_features=2**22)
            file.update({name: np.split(each, count)[number] for name, each in columns.items()})
    return folder / "*.h5"


def minari(bench: Bench, episodes: int) -> Path:
    """CartPole's shapes, in the growable datasets that Minari writes."""
    rng, path = np.random.default_rng(0), bench.data / f"minari-{episodes}" / "main_data.hdf5"
    if path.exists():
        return path
    path.parent.mkdir(parents=True)
    with h5py.File(path, "w", track_order=True) as file:
        for number, steps in enumerate(rng.integers(10, 60, episodes)):
            group = file.create_group(f"episode_{number}")
            group.attrs.update(id=number, total_steps=steps)
            columns = {
                "observations": rng.normal(size=(steps + 1, 4)).cumsum(axis=0, dtype=np.float32),
                "actions": rng.integers(2, size=steps),
                "rewards": np.ones(steps),
                "terminations": np.arange(steps) == steps - 1,
                "truncations": np.zeros(steps, bool),
            }
            for name, values in columns.items():
                group.create_dataset(name, data=values, maxshape=(None, *values.shape[1:]))
            group.create_group("infos")
    return path
