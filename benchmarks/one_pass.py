"""In one pass: iLSTD with its default step, beside the best of a grid of steps for TD."""

from statistics import fmean

from benchmarks.harness import Bench, heading, row

SEEDS = range(8)
# TD's steps, as shares of 1 / ‖φ‖².
SHARES = (0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.4)
CAR = {"tilings": 10, "gamma": 1.0}
CASES = {
    "Boyan 100, m = 1": ("boyan", {"states": 100}, 1, 1),
    "Boyan 400, m = 1": ("boyan", {"states": 400}, 1, 1),
    "car, d = 1000, n = 5000, m = 4": ("mountain-car", CAR, 4, 10),
    "car, d = 1000, n = 2e4, m = 4": ("mountain-car", CAR | {"n": 20000}, 4, 10),
    "car, d = 10240, n = 5e4, m = 4": ("mountain-car", CAR | {"n": 50000, "bins": 32}, 4, 10),
}


def measure(bench: Bench) -> None:
    heading("problem", "`ilstd`", "best `td`", "`lstd`", "seeds that `ilstd` wins")
    for name, (problem, options, descents, size) in CASES.items():
        errors = []
        for seed in SEEDS:
            path = bench.generate(problem, seed=seed, **options)
            grid = [bench.run(path, algo="td", step=share / size) for share in SHARES]
            best = min(cell["rmse"] for cell in grid if cell["status"] == "finished")
            ours = bench.run(path, algo="ilstd", descents=descents)["rmse"]
            errors.append((ours, best, bench.run(path)["rmse"]))
        wins = sum(ours < best for ours, best, _ in errors)
        means = (f"{fmean(column):.3g}" for column in zip(*errors, strict=True))
        row(name, *means, f"{wins} of {len(SEEDS)}")
