"""A stand-in for a policy that is known only by what it chose at the logged states."""

import numpy as np

from pe_cli.estimators.behavior import Behavior


class Imitation:
    def __init__(
        self, behavior: Behavior, choices: np.ndarray, is_deterministic: bool = False
    ) -> None:
        """`choices` has one for each logged row."""
        self.behavior, self.is_deterministic = behavior, is_deterministic
        self.mean_choice, self.residuals = behavior.regress(choices)

    def choose(self, states: np.ndarray, rng: np.random.Generator, once: bool = True) -> np.ndarray:
        behavior = self.behavior
        means = self.mean_choice(states)
        if not (behavior.actions and behavior.actions.count):
            return (
                means
                + self.residuals[
                    behavior.pool.draw(behavior.locate(states)[0], rng.random(len(states)))
                ]
            )
        return (
            1.0 * (means == means.max(axis=1, keepdims=True))
            if self.is_deterministic
            else np.maximum(means, 1e-12)
        )
