"""Seeded test problems. Each is a function of its options that returns a `Generated`."""

import importlib
import inspect
from pathlib import Path
from typing import Any

from pe_cli.errors import InputError

PROBLEMS = ("mountain-car", "boyan", "random-mdp", "baird")


def generate_file(problem: str, out: Path, options: dict[str, Any]) -> dict[str, Any]:
    """Write the problem, and return its size. An option of None is left out."""
    from pe_cli.data.writer import write_trajectories

    name = problem.replace("-", "_")
    generator = getattr(importlib.import_module(f"pe_cli.problems.{name}"), name)
    given = {option: value for option, value in options.items() if value is not None}
    known = inspect.signature(generator).parameters
    for option in given.keys() - known.keys():
        flags = ", ".join(f"--{each.replace('_', '-')}" for each in known)
        raise InputError(f"{problem} has no --{option.replace('_', '-')}. It takes {flags}.")
    generated = generator(**given)
    write_trajectories(out, generated)
    datasets = generated.datasets
    return {
        "n": len(datasets["rewards"]),
        "d": datasets["reference/features"].shape[1],
        "episodes": int((datasets["terminals"] | datasets["timeouts"]).sum()),
    }
