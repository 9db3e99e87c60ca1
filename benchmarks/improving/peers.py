"""The true values of what other libraries find. Each runs in an environment of its own."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.improving.cases import Case

HERE = Path(__file__).parent


def d3rlpy(case: Case, python: str, folder: Path, name: str, seed: int) -> dict[str, str]:
    """Training takes many minutes, so each actor is kept."""
    found, stem = {}, name + f"-{seed}" * bool(seed)
    folder.mkdir(parents=True, exist_ok=True)
    gamma = case.keywords["gamma"] if case.keywords["gamma"] < 1 else 0.99
    for algorithm in ("IQL", "TD3PlusBC"):
        if not (path := folder / f"{stem}-{algorithm}.npz").exists():
            np.savez(logs := folder / f"{stem}.npz", **case.logs)
            script = HERE / "d3rlpy_peer.py"
            command = [python, script, algorithm, logs, str(gamma), path]
            subprocess.run(command, check=True, stdout=sys.stderr)  # its log would break the table
        actor = dict(np.load(path))

        def act(observations: np.ndarray, actor: dict = actor) -> np.ndarray:
            for number in range(3):
                sums = observations @ actor[f"arr_{number}"][:-1] + actor[f"arr_{number}"][-1]
                observations = np.maximum(sums, 0)
            return actor["low"] + (np.tanh(sums) + 1) / 2 * (actor["high"] - actor["low"])

        np.testing.assert_allclose(act(actor["probes"]), actor["actions"], atol=1e-3)
        found[algorithm] = f"{case.value_of(act):.4g} in {actor['seconds']:.0f} s"
    return found


def econml(case: Case, python: str, depth: int | None) -> dict[str, str]:
    """`DRLearner`, or with a depth `DRPolicyTree`. It answers over a pipe while it is valued."""
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(logs := Path(scratch) / "logs.npz", **case.logs)
        asked = Path(scratch) / "asked.npy"
        command = [python, HERE / "econml_peer.py", logs, str(depth or 0), asked]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        with subprocess.Popen(command, **pipes) as peer:
            seconds = float(peer.stdout.readline())

            def act(observations: np.ndarray) -> np.ndarray:
                np.save(asked, observations)
                print(file=peer.stdin)
                peer.stdout.readline()
                return np.load(asked)

            name = "DRPolicyTree" if depth else "DRLearner"
            return {name: f"{case.value_of(act):.4g} in {seconds:.0f} s"}
