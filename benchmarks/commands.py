"""Whole commands, beside the imports that any Numba tool must pay for."""

import sys
import tempfile
from pathlib import Path

from benchmarks.harness import PE, Bench, interleaved, process, ratio_heading, within

MC = Path(__file__).parent.parent / "data" / "mc.h5"


def measure(bench: Bench) -> None:
    def cold() -> float:
        with tempfile.TemporaryDirectory() as cache:
            return bench.command(MC, "--algo", "saga", env={"NUMBA_CACHE_DIR": cache}).seconds

    imports, saga, usage = interleaved(
        lambda: process(sys.executable, "-c", "import numba, h5py").seconds,
        lambda: bench.command(MC, "--algo", "saga").seconds,
        lambda: process(PE, "--help").seconds,
        rounds=11,
    )
    (first,) = interleaved(cold, rounds=3)
    ratio_heading()
    within("`pe run --algo saga --data data/mc.h5`", saga, "`import numba, h5py`", imports)
    within("`pe --help`", usage, "`import numba, h5py`", imports)
    within("that run with a cold cache", first, "`import numba, h5py`", imports)
