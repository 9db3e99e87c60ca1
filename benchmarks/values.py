"""The logging policy's value and state values, with default flags, against the truth."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import h5py
import numpy as np
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor

import pe_cli
from benchmarks.harness import LAST_RELEASE, ROOT, Bench, heading, row
from benchmarks.tasks.catalogue import STEADY, TASKS
from benchmarks.tasks.policies import Greedy
from benchmarks.tasks.task import Task
from benchmarks.tasks.worlds import Finite

SEEDS, SEEDS_FOR_STATES = 10, 2
MANY_ROWS, GROWN_TASKS = 300_000, ("cart-pole", "mountain car", "pendulum", "acrobot", "upright")

Logs = dict[str, np.ndarray]


def measure(bench: Bench) -> None:
    folder, held, errors = bench.data / "tasks", {False: [], True: []}, []
    heading(
        *("task", "truth", "first seed", "intervals that held", "undetermined"),
        *("width over the returns'", "RMS error of states", "`classic`", "boosting"),
    )
    for task in TASKS.values():
        truth, hits, refusals, widths, rms = task.truth(folder), [], 0, [], []
        for seed in reversed(range(SEEDS)):
            logs = task.logs(seed, folder)
            result = pe_cli.evaluate(logs, check=False, **task.question)
            hits.append(result.value.low <= truth <= result.value.high)
            refusals += result.status == "undetermined"
            if plain := _width_of_returns(task, logs):
                widths.append((result.value.high - result.value.low) / plain)
            if seed < SEEDS_FOR_STATES and not task.horizon and not isinstance(task.world, Finite):
                classic = pe_cli.evaluate(logs, features="classic", check=False, **task.question)
                known = task.known_states(folder)
                models = (result.predict, classic.predict, _boosting(logs, task.gamma))
                rms.append([_rms_error(predict, known) for predict in models])
        held[task.is_held_out] += hits
        errors += [np.mean(rms, axis=0)] if rms else []
        row(
            *(task.name + "†" * task.is_held_out, f"{truth:.4g}", _cell(result)),
            *(f"{sum(hits)} of {SEEDS}", refusals or "", f"{max(widths):.2f}" if widths else ""),
            *([f"{each:.3g}" for each in errors[-1]] if rms else [""] * 3),
        )
    ours, classic_errors, boosted = np.array(errors).T
    print(
        f"\nIntervals held in {np.mean(held[False] + held[True]):.1%} of the runs, and in "
        f"{np.mean(held[True]):.1%} on the tasks marked †. State values have "
        f"{stats.gmean(ours / classic_errors):.2f} of the error of `classic`, and beat boosting on "
        f"{(ours < boosted).sum()} tasks of {len(ours)}.\n"
    )
    _hard_cases(bench)
    _many_rows(bench)


def _many_rows(bench: Bench) -> None:
    """State values from a model that has grown, beside the last release's, which did not."""
    folder, path = bench.data / "tasks", bench.scratch / "many.h5"
    heading("task", "centres", "RMS error of states", "release 0.2")
    for task in map(TASKS.get, GROWN_TASKS):
        with h5py.File(path, "w") as file:
            file.update(replace(task, rows=MANY_ROWS).logs(0, folder))
        known, errors = task.known_states(folder), []
        for command in (partial(bench.released, commit=LAST_RELEASE), bench.command):
            features = command(path, "--gamma", task.gamma).summary["settings"]["features"]
            errors.append(_rms_error(pe_cli.load(bench.scratch / "run").predict, known))
        centers = features.split("=")[1].split(",")[0]
        row(task.name + "†" * task.is_held_out, centers, *(f"{each:.3g}" for each in errors[::-1]))


def _cell(result: pe_cli.Result) -> str:
    value, doubt = result.value, ", undetermined" * (result.status == "undetermined")
    return f"{value.estimate:.4g} [{value.low:.4g}, {value.high:.4g}]{doubt}"


def _width_of_returns(task: Task, logs: Logs) -> float | None:
    """Of Student's interval, if no episode was cut short."""
    if logs["timeouts"].any() and not task.horizon:
        return None
    returns = _returns(logs, task.gamma)[np.append(True, _ends(logs)[:-1])]
    return 2 * stats.t.ppf(0.975, len(returns) - 1) * stats.sem(returns)


def _ends(logs: Logs) -> np.ndarray:
    return logs["terminals"] | logs["timeouts"]


def _returns(logs: Logs, gamma: float) -> np.ndarray:
    returns = logs["rewards"].astype(float)
    for step in np.flatnonzero(~_ends(logs))[::-1]:
        returns[step] += gamma * returns[step + 1]
    return returns


def _boosting(logs: Logs, gamma: float) -> Callable[[np.ndarray], np.ndarray]:
    """It is fitted three times, each with the last fit's values after the timeouts."""
    rewards, cut = logs["rewards"].astype(float), logs["timeouts"]
    tails = np.full(len(rewards), rewards.mean() / (1 - gamma))
    for _ in range(3):
        targets = _returns(logs | {"rewards": rewards + gamma * cut * tails}, gamma)
        model = HistGradientBoostingRegressor(random_state=0).fit(logs["observations"], targets)
        tails = model.predict(logs["next_observations"])
    return model.predict


def _rms_error(predict: Callable[[np.ndarray], np.ndarray], known: Logs) -> float:
    """The product of errors against two independent sets of rollouts leaves out their noise."""
    errors = predict(known["observations"]) - known["values"]
    return float(np.sqrt(max(errors.prod(axis=0).mean(), 1e-3 * np.mean(errors**2))))


def _hard_cases(bench: Bench) -> None:
    folder, cases = bench.data / "tasks", {}
    corridor, sepsis = TASKS["corridor"], TASKS["ICU-Sepsis"]
    logs = corridor.logs(0, folder)
    logs["observations"][100], logs["next_observations"][99] = 1e6, 1e6
    cases["corridor, one reading of 1e6"] = logs, corridor.question, corridor.truth(folder)

    def by_ratios(task: Task, target: Any, truth: float) -> tuple[Logs, dict[str, Any], float]:
        return task.logs_with_ratios(0, folder, target), task.question, truth

    cart, calm = TASKS["cart-pole"], Greedy(STEADY, 2, 0.3)
    cases["cart-pole by ratios"] = by_ratios(cart, calm, cart.value_of(calm, 2000))
    cart, rough = replace(cart, gamma=1.0), Greedy(STEADY, 2, 0.5)
    cases["cart-pole by ratios, γ = 1"] = by_ratios(cart, rough, cart.value_of(rough, 2000))
    best = sepsis.targets["best"]
    cases["ICU-Sepsis, the best policy by ratios"] = by_ratios(sepsis, best, sepsis.value_of(best))
    # The discount is all but spent before the car arrives, so rollouts must be told to go on.
    car, driving = ROOT / "data" / "mc.h5", replace(TASKS["mountain car"], gamma=0.95, horizon=1000)
    driver = replace(driving.policy, epsilon=0.1)
    cases["`data/mc.h5` with `--reg 0.001`"] = car, {"reg": 0.001}, driving.value_of(driver)
    heading("logs", "truth", "`pe`")
    for name, (data, flags, truth) in cases.items():
        row(name, f"{truth:.5g}", _cell(pe_cli.evaluate(data, check=False, **flags)))
