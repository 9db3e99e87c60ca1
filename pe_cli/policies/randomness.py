"""The random generators that a policy uses besides `rng`, seeded while it runs."""

import pickle
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pe_cli.policies.reachable import reachable

# The global generators are shared by every thread.
_LOCK = threading.RLock()


@dataclass(frozen=True)
class Controls:
    """One library's ways to read, restore and seed a generator."""

    get: Callable[[], Any]
    set: Callable[[Any], Any]
    seed: Callable[[int], Any]


class Generators:
    """The global ones of NumPy, `random` and PyTorch, and any that the function holds."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.own: list[Any] = []
        self.find()

    def find(self) -> bool:
        """Look again, since a function may make one when it is first called. True if it did."""
        before = len(self.own)
        self.own = [each for each in reachable(self.function) if _controls(each)]
        return len(self.own) > before

    @contextmanager
    def seeded(self, rng: np.random.Generator) -> Iterator[Callable[[], bytes]]:
        """They are put back afterwards. It yields a way to see how far they have been drawn."""
        torch = sys.modules.get("torch")
        generators = [random, np.random, *([torch.default_generator] if torch else []), *self.own]
        controls = list(filter(None, map(_controls, generators)))
        # Spawning leaves the draws of `rng` itself as they were.
        seeds = rng.spawn(1)[0].integers(1 << 32, size=len(controls)).tolist()
        entropy = vars(np.random.bit_generator)
        with _LOCK:
            states, randbits = [each.get() for each in controls], entropy["randbits"]
            try:
                for each, seed in zip(controls, seeds, strict=True):
                    each.seed(seed)
                # This is where NumPy gets the seed of a generator that is made without one.
                entropy["randbits"] = random.getrandbits
                yield lambda: pickle.dumps([_plain(each.get()) for each in controls])
            finally:
                entropy["randbits"] = randbits
                for each, state in zip(controls, states, strict=True):
                    each.set(state)


def _controls(generator: Any) -> Controls | None:
    if generator is np.random or isinstance(generator, np.random.RandomState):
        return Controls(partial(_legacy_state, generator), generator.set_state, generator.seed)
    if isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        restore = partial(setattr, bits, "state")
        return Controls(lambda: bits.state, restore, lambda seed: restore(type(bits)(seed).state))
    if isinstance(generator, random.SystemRandom):
        return None
    if generator is random or isinstance(generator, random.Random):
        return Controls(generator.getstate, generator.setstate, generator.seed)
    if (torch := sys.modules.get("torch")) and isinstance(generator, torch.Generator):
        return Controls(generator.get_state, generator.set_state, generator.manual_seed)
    return None


def _legacy_state(generator: Any) -> Any:
    """NumPy restores it far more quickly from a list than from its own array."""
    state = generator.get_state(legacy=False)
    if "key" in state["state"]:
        state["state"]["key"] = state["state"]["key"].tolist()
    return state


def _plain(state: Any) -> Any:
    return state.tolist() if hasattr(state, "tolist") else state
