"""Plain LSPI beside MushroomRL's, on the pendulum's 1000 episodes and the paper's basis.

It needs `pip install --no-deps mushroom-rl==1.10.2` and PyTorch, which no extra installs.
"""

import signal
import time

import numpy as np
from mushroom_rl.algorithms.value import LSPI
from mushroom_rl.core import MDPInfo
from mushroom_rl.features import Features
from mushroom_rl.features.basis import GaussianRBF, PolynomialBasis
from mushroom_rl.policy import EpsGreedy
from mushroom_rl.utils.parameters import Parameter
from mushroom_rl.utils.spaces import Box, Discrete

import pe_cli
from benchmarks.harness import Bench, faster, ratio_heading
from pe_cli.generators import generate

SEEDS, PATIENCE = 5, 6


def measure(bench: Bench) -> None:
    times = []
    for seed in (0, *range(SEEDS)):  # the first turn only loads modules
        logs = generate("pendulum", seed=seed).datasets
        names = ("features", "next_features", "actions", "rewards", "terminals")
        rows, start = {name: logs[name] for name in names}, time.process_time()
        pe_cli.improve(rows, gamma=0.95, plain=True, holdout=0, threads=1)
        times.append((time.process_time() - start, _peer_seconds(logs)))
    ended = [each for each in times[1:] if each[1]]
    ours, theirs = np.median(ended, axis=0)
    ratio_heading()
    faster("plain LSPI, in CPU time", ours, "MushroomRL", theirs)
    print(f"\nMushroomRL ended within {PATIENCE} s on {len(ended)} of {SEEDS} seeds.")


def _peer_seconds(logs: dict[str, np.ndarray]) -> float | None:
    centers = [(angle, spin) for angle in (-np.pi / 4, 0, np.pi / 4) for spin in (-1, 0, 1)]
    bumps = [GaussianRBF(np.array(center), np.full(2, 2.0)) for center in centers]
    info = MDPInfo(Box(-np.inf, np.inf, (2,)), Discrete(3), 0.95, 3000)
    shapes = {"input_shape": (10,), "output_shape": (3,), "n_actions": 3}
    features = Features(basis_list=[PolynomialBasis(), *bumps])
    agent = LSPI(info, EpsGreedy(Parameter(0.0)), shapes, features=features)
    columns = logs["observations"], logs["actions"][:, None], logs["rewards"]
    ends = logs["next_observations"], logs["terminals"], logs["terminals"]
    rows, start = list(zip(*columns, *ends, strict=True)), time.process_time()
    # It has no guard against policies that take turns.
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(PATIENCE)
    try:
        agent.fit(rows)
    except KeyboardInterrupt:
        return None
    finally:
        signal.alarm(0)
    return time.process_time() - start
