"""Random episodes, and the many ways in which people write them down."""

import json
from dataclasses import dataclass

import h5py
import numpy as np
import pandas as pd
import polars as pl

LIMIT = 12


@dataclass
class Episode:
    states: np.ndarray  # one more than its steps
    actions: np.ndarray
    rewards: np.ndarray
    chances: np.ndarray
    terminated: bool


def random_episodes(seed, count=60):
    """A drift to the right, or a walk on a chain. Some episodes reach the time limit."""
    rng, episodes = np.random.default_rng(seed), []
    for number in range(count):
        steps = LIMIT if number % 4 == 1 else rng.integers(1 if number % 9 == 8 else 4, LIMIT)
        if seed % 2:
            states = np.cumsum([rng.integers(1, 3), *rng.integers(0, 3, steps)])[:, None] * 1.0
        else:
            states = np.cumsum(
                [rng.normal(1, 0.3, 2), *rng.normal(1, 0.2, (steps, 2))], axis=0
            ).round(3)
        rewards, chances = rng.uniform(0.5, 2, steps).round(3), rng.uniform(0.1, 1, steps).round(3)
        episodes.append(
            Episode(states, rng.integers(3, size=steps), rewards, chances, steps < LIMIT)
        )
    return episodes


def steps_of(episode, number, with_next):
    steps = np.arange(len(episode.rewards))
    last = steps == steps[-1]
    return {
        "obs": episode.states[:-1],
        **({"next_obs": episode.states[1:]} if with_next else {}),
        "action": episode.actions,
        "reward": episode.rewards,
        "action_prob": episode.chances,
        "terminated": last & episode.terminated,
        "truncated": last & (not episode.terminated),
        "episode": np.full(len(steps), number),
        "step": steps,
    }


def joined(tables, *left_out):
    names = [name for name in tables[0] if name not in left_out]
    return {name: np.concatenate([table[name] for table in tables]) for name in names}


def padded(table, rows, before=0):
    return {
        name: np.pad(column, [(before, rows - len(column) - before)] + [(0, 0)] * (column.ndim - 1))
        for name, column in table.items()
    }


def write_down(episodes, convention, with_next, rng):
    """The columns, the settings that they need, and whether a timeout's last step can be read."""
    tables = [steps_of(episode, number, with_next) for number, episode in enumerate(episodes)]
    plain, everything = joined(tables, "episode", "step"), joined(tables)
    ends, settings, keeps_last = plain["terminated"] | plain["truncated"], {}, with_next
    flagless = {
        name: each for name, each in plain.items() if name not in ("terminated", "truncated")
    }
    if convention == "flags":
        columns = plain
    elif convention == "done and timeout":
        columns = flagless | {"dones": ends, "time_outs": plain["truncated"]}
    elif convention == "masks":
        columns = flagless | {"terminals": ends, "masks": 1.0 - plain["terminated"]}
    elif convention == "done with a time limit":
        columns, settings = flagless | {"done": ends}, {"time_limit": LIMIT}
    elif convention == "unmarked timeouts":
        columns, settings = flagless | {"terminals": plain["terminated"]}, {"time_limit": LIMIT}
    elif convention == "episode column":
        columns = flagless | {
            "is_terminal": plain["terminated"],
            "episode_id": everything["episode"],
        }
    elif convention == "step column":
        columns, settings = flagless | {"t": everything["step"]}, {"time_limit": LIMIT}
    elif convention == "any order":
        order = rng.permutation(len(ends))
        columns = {name: each[order] for name, each in everything.items()}
    elif convention == "environments":
        envs = everything["episode"] * 3 // len(episodes)
        order = np.argsort(np.arange(len(envs)) - np.searchsorted(envs, envs), kind="stable")
        columns = {name: each[order] for name, each in (plain | {"env_id": envs}).items()}
    elif convention == "unfilled buffer":
        columns = padded(plain, len(ends) + 77)
    elif convention == "padding":
        columns = joined([padded(table, LIMIT + 2) for table in tables], "episode", "step")
    elif convention == "valid column":
        marked = [padded(table | {"valid": np.ones_like(table["step"])}, LIMIT) for table in tables]
        columns = joined(marked, "episode", "step")
    elif convention == "run-on":
        rows = [
            np.minimum(np.arange(len(each.rewards) + 2 * each.terminated), len(each.rewards) - 1)
            for each in episodes
        ]
        columns = joined(
            [
                {name: each[own] for name, each in table.items()}
                for table, own in zip(tables, rows, strict=True)
            ],
            "step",
        )
    else:
        longer = []
        for table, episode, following in zip(
            tables, episodes, [*episodes[1:], episodes[0]], strict=True
        ):
            size = len(episode.states)
            table = padded(table, size) | {"obs": episode.states}
            first, last = np.arange(size) == 0, np.arange(size) == size - 1
            if convention == "autoreset":
                table |= (
                    {"next_obs": np.vstack([episode.states[1:], following.states[:1]])}
                    if with_next
                    else {}
                )
                settings = {} if with_next else {"autoreset": "next-step"}
            else:
                table = {name: table[name] for name in ("obs", "action", "reward", "action_prob")}
                if convention == "rlds":
                    table |= {
                        "is_first": first,
                        "is_last": last,
                        "is_terminal": last & episode.terminated,
                    }
                else:
                    table |= {
                        "step_type": 1 - first + last,
                        "discount": 1.0 - (last & episode.terminated),
                    }
                    table["reward"] = np.roll(table["reward"], 1)
            longer.append(table)
        columns, keeps_last = joined(longer, "episode", "step"), True
    return columns, settings, keeps_last


CONVENTIONS = (
    *("flags", "done and timeout", "masks", "done with a time limit", "unmarked timeouts"),
    *("episode column", "step column", "any order", "environments", "unfilled buffer", "padding"),
    *("valid column", "run-on", "autoreset", "rlds", "dm_env"),
)
CONTAINERS = (
    "mapping",
    "h5",
    "npz",
    "csv",
    "european csv",
    "list csv",
    "jsonl",
    "parquet",
    "pandas",
    "polars",
)


def store(columns, container):
    if container == "mapping":
        return columns
    if container == "npz":
        np.savez("log.npz", **columns)
        return "log.npz"
    if container == "h5":
        with h5py.File("log.h5", "w") as file:
            file.update(columns)
        return "log.h5"
    lists = {name: each.tolist() for name, each in columns.items()}
    spread = {}
    for name, each in columns.items():
        spread |= (
            {name: each}
            if each.ndim == 1
            else {f"{name}_{i}": part for i, part in enumerate(each.T)}
        )
    if container == "pandas":
        return pd.DataFrame(spread)
    if container == "polars":
        return pl.DataFrame(lists)
    if container == "parquet":
        pl.DataFrame(lists).write_parquet("log.parquet")
        return "log.parquet"
    if container == "jsonl":
        with open("log.jsonl", "w") as file:
            file.writelines(
                json.dumps(row) + "\n" for row in pl.DataFrame(lists).iter_rows(named=True)
            )
        return "log.jsonl"
    if container == "european csv":
        text = pd.DataFrame(spread).rename(columns=str.upper).to_csv(sep=";", decimal=",")
        head, rest = text.split("\n", 1)
        with open("log.csv", "w", encoding="utf-8-sig", newline="\r\n") as file:
            file.write(f"Fahrten, März\n\n{head}\n\n{rest}{';' * head.count(';')}\n")
    else:
        pd.DataFrame(lists if container == "list csv" else spread).to_csv("log.csv", index=False)
    return "log.csv"
