"""d3rlpy's fitted Q evaluation beside `pe rank`, on the same logs and one thread each.

It needs d3rlpy and PyTorch, which no extra installs.
"""

import contextlib
import io
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

import pe_cli
from benchmarks.harness import Bench, heading, row
from benchmarks.targets import truths
from benchmarks.tasks.catalogue import TASKS

STEPS, COMPARED = 30_000, ("cart-pole", "mountain car", "acrobot")


def measure(bench: Bench) -> None:
    folder = bench.data / "tasks"
    heading("task", "truth", "`pe`", "FQE", "mean error", "FQE's", "CPU seconds a policy", "FQE's")
    jobs = [(name, target, folder) for name in COMPARED for target in TASKS[name].targets]
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        ours = [pool.submit(_ranked, name, folder) for name in COMPARED]
        theirs = [pool.submit(_fitted, *job) for job in jobs]
        for name, own in zip(COMPARED, ours, strict=True):
            truth, spread = truths(bench, TASKS[name], 0)
            results = [own.result(), np.array([theirs.pop(0).result() for _ in truth]).T]
            values = [truth, *(each[0] for each in results)]
            row(
                name,
                *(", ".join(f"{value:.1f}" for value in each) for each in values),
                *(f"{np.abs(each - truth).mean() / spread:.3f}" for each in values[1:]),
                *(f"{np.mean(each[1]):.1f}" for each in results),
            )


def _ranked(name: str, folder: Path) -> tuple[np.ndarray, float]:
    task, start = TASKS[name], time.process_time()
    ranking = pe_cli.rank(
        task.logs(0, folder), task.targets, gamma=task.gamma, threads=1, check=False
    )
    values = np.array([ranking[target].value.estimate for target in task.targets])
    return values, (time.process_time() - start) / len(values)


def _fitted(name: str, target: str, folder: Path) -> tuple[float, float]:
    """With d3rlpy's default settings, and standardised observations."""
    with contextlib.redirect_stdout(io.StringIO()):
        import d3rlpy
        import torch

        torch.set_num_threads(1)
        d3rlpy.seed(0)
        task, rng = TASKS[name], np.random.default_rng(0)
        logs, policy = task.logs(0, folder), task.targets[target]
        observations = logs["observations"].astype(np.float32)
        center, spread = observations.mean(axis=0), observations.std(axis=0)
        scaled = (observations - center) / spread
        dataset = d3rlpy.dataset.MDPDataset(
            scaled, logs["actions"], logs["rewards"], logs["terminals"], logs["timeouts"]
        )

        def act(states: Any) -> Any:
            totals = policy(states.numpy() * spread + center).cumsum(axis=1)[:, :-1]
            return torch.as_tensor((totals < rng.random((len(totals), 1))).sum(axis=1))

        # FQE takes its policy from an algorithm, so one is built and made to act as the target.
        actor = d3rlpy.algos.DQNConfig().create()
        actor.build_with_dataset(dataset)
        actor.impl.predict_best_action = act
        fqe = d3rlpy.ope.DiscreteFQE(actor, d3rlpy.ope.FQEConfig(gamma=task.gamma))
        start, quiet = time.process_time(), d3rlpy.logging.NoopAdapterFactory()
        fqe.fit(dataset, STEPS, STEPS, logger_adapter=quiet, show_progress=False)
        seconds = time.process_time() - start
        firsts = np.append(True, (logs["terminals"] | logs["timeouts"])[:-1])
        chances = policy(observations[firsts])
        by_action = [
            fqe.predict_value(scaled[firsts], np.full(len(chances), action))
            for action in range(chances.shape[1])
        ]
        return float((chances * np.transpose(by_action)).sum(axis=1).mean()), seconds
