"""A found policy, on states that are laid out as those that it learned from."""

import numpy as np

from pe_cli.data.policy import Policy, Stepper
from pe_cli.data.transitions import Transitions
from pe_cli.policies.learned import LearnedPolicy
from pe_cli.policies.linear import LinearPolicy
from pe_cli.policies.memory import replayed


class Acting(Policy):
    """Its answers need none of the checks that a user's code gets."""

    def __init__(self, learned: LearnedPolicy) -> None:
        self.name, self.learned, self.has_memory = "improved", learned, learned.has_memory

    def choose(
        self, states: np.ndarray, rng: np.random.Generator, once: bool = False
    ) -> np.ndarray:
        assert not self.has_memory
        return self._choices(self.learned.outputs(states))

    def start(self, count: int) -> Stepper:
        memory, numbers = None, np.arange(count)

        def step(states: np.ndarray, live: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            nonlocal memory, numbers
            kept = None if memory is None else memory[np.searchsorted(numbers, live)]
            (outputs, memory), numbers = self.learned.step(states, kept), live
            return self._choices(outputs)

        return step

    def in_chunk(self, chunk: Transitions, rng: np.random.Generator) -> np.ndarray:
        if self.has_memory:
            return replayed(self, chunk, 1, None, rng)
        if isinstance(self.learned, LinearPolicy) and not self.learned.schema.observations:
            return self._choices(self.learned.at_features(chunk.states))
        return super().in_chunk(chunk, rng)

    def _choices(self, outputs: np.ndarray) -> np.ndarray:
        return np.pad(outputs, [(0, 0), (0, 1)]) if self.learned.actions.count else outputs
