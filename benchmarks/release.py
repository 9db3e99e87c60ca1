"""Whole commands beside the last release's."""

import compileall
from functools import partial

import h5py

from benchmarks.harness import LAST_RELEASE, ROOT, Bench, duration, heading, row
from benchmarks.tasks.catalogue import TASKS
from pe_cli.system.machine import format_bytes


def measure(bench: Bench) -> None:
    car, gamma = bench.car(2e5, 1e3), ("--gamma", 0.99)
    one = ("--threads", 1, "--epochs")
    cases = {
        "`saga` on `data/mc.h5`": (9, ROOT / "data" / "mc.h5", "--algo", "saga"),
        "default, CartPole, n = 2e4": (3, _stored(bench, "cart-pole"), *gamma),
        "default, Reacher, n = 2e4": (3, _stored(bench, "reacher"), *gamma),
        "default, n = 1e6, d = 1e5": (3, bench.car(1e6, 1e5)),
        "default, n = 4e6, d = 1e4": (1, bench.car(4e6, 1e4)),
        "100 epochs of `saga`, n = 2e5, d = 1e3": (7, car, "--algo", "saga", *one, 100),
        "50 epochs of `svrg`, the same": (7, car, "--algo", "svrg", *one, 50),
        "100 epochs of `td`, the same": (7, car, "--algo", "td", *one, 100),
        "a pass of `ilstd`, the same": (7, car, "--algo", "ilstd", *one, 1),
    }
    released = partial(bench.released, commit=LAST_RELEASE)
    released(ROOT / "data" / "boyan.h5")
    for source in (bench.data / "releases", ROOT / "pe_cli", ROOT / "kernels"):
        compileall.compile_dir(source, quiet=1)  # as installing does
    heading("run", "time", "peak memory", "release 0.2", "ratio")
    for name, (rounds, *arguments) in cases.items():
        contenders = partial(bench.command, *arguments), partial(released, *arguments)
        # The first turn may have to compile kernels, so each side's best turn counts.
        turns = [[contender() for contender in contenders] for _ in range(rounds + 1)]
        ours, theirs = (min(own, key=lambda each: each.seconds) for own in zip(*turns, strict=True))
        row(
            *(name, duration(ours.seconds), format_bytes(ours.peak_bytes)),
            *(duration(theirs.seconds), f"{ours.seconds / theirs.seconds:.2f}"),
        )


def _stored(bench: Bench, task: str) -> object:
    with h5py.File(path := bench.scratch / f"{task}.h5", "w") as file:
        file.update(TASKS[task].logs(0, bench.data / "tasks"))
    return path
