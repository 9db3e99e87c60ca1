"""Trains one of d3rlpy's algorithms, and saves its actor. It runs in d3rlpy's own environment.

python d3rlpy_peer.py IQL logs.npz GAMMA actor.npz
"""

import sys
import time

import d3rlpy
import numpy as np
import torch

STEPS = 30_000


def main(algorithm: str, source: str, gamma: str, out: str) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # which would otherwise slow it down
    d3rlpy.seed(0)
    logs, start = np.load(source), time.process_time()
    low, high = logs["actions"].min(axis=0), logs["actions"].max(axis=0)
    dataset = d3rlpy.dataset.MDPDataset(
        logs["observations"].astype(np.float32),
        (2 * (logs["actions"] - low) / (high - low) - 1).astype(np.float32),
        logs["rewards"].astype(np.float32),
        logs["terminals"],
        logs["timeouts"],
        action_space=d3rlpy.ActionSpace.CONTINUOUS,
    )
    learner = getattr(d3rlpy.algos, f"{algorithm}Config")(gamma=float(gamma)).create("cpu:0")
    quiet = d3rlpy.logging.NoopAdapterFactory()
    learner.fit(dataset, STEPS, STEPS, logger_adapter=quiet, show_progress=False)
    seconds = time.process_time() - start

    layers = [e for e in learner.impl.policy.modules() if isinstance(e, torch.nn.Linear)][:3]
    weights = [np.vstack([e.weight.detach().T, e.bias.detach()]) for e in layers]
    # So that the benchmark can check its own forward pass.
    probes = logs["observations"][:100].astype(np.float32)
    actions = low + (learner.predict(probes) + 1) / 2 * (high - low)
    np.savez(out, *weights, low=low, high=high, seconds=seconds, probes=probes, actions=actions)


if __name__ == "__main__":
    main(*sys.argv[1:])
