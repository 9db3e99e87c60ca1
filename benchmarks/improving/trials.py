"""Small randomised trials: how often the gain's lower bound holds, and how often it passes zero.

python -m benchmarks.improving.trials [RUNS]
"""

import sys

import numpy as np

import pe_cli
from benchmarks.harness import heading, row

PATIENTS, COLUMNS = 700, 5
# The treatment's effect, in standard deviations of the outcome, for each unit of the first column.
EFFECTS = (0.0, 0.4)


def trial(effect: float, seed: int, holdout: float | None) -> tuple[bool, bool, float]:
    rng = np.random.default_rng(seed)
    patients, treated = rng.normal(size=(PATIENTS, COLUMNS)), rng.integers(2, size=PATIENTS)
    outcomes = rng.normal(0.5 * patients[:, 1] + effect * patients[:, 0] * treated)
    logs = {"observations": patients, "actions": treated, "rewards": outcomes}
    logs["behavior_probs"] = np.full(PATIENTS, 0.5)
    result = pe_cli.improve(logs, one_step=True, holdout=holdout, threads=1)
    others = rng.normal(size=(100_000, COLUMNS))
    gain = np.mean(effect * others[:, 0] * (result.policy(others)[:, 1] - 0.5))
    return result.gain.low <= gain, result.gain.low > 0, result.gain.high - result.gain.low


def main(runs: int = 40) -> None:
    heading("effect", "judged by", "lower bounds that held", "gains called real", "median width")
    for effect in EFFECTS:
        for name, holdout in (("cross-fitting", None), ("a fifth", 0.2)):
            held, real, widths = np.array([trial(effect, k, holdout) for k in range(runs)]).T
            row(
                effect,
                name,
                f"{held.sum():.0f} of {runs}",
                int(real.sum()),
                f"{np.median(widths):.2f}",
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
