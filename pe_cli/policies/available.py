"""Keeping a given policy to the actions that were possible."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pe_cli.data.actions import ActionSet
from pe_cli.data.schema import Space


@dataclass
class Keeper:
    """A policy's probabilities are renormalised over the available actions. If it gives those none,
    the first of them is taken, in the order of their columns."""

    space: Space
    names: list[str]
    order: np.ndarray  # of the actions
    overruled: int = 0  # how often it has had to take that first one

    @classmethod
    def of(cls, space: Space | None, actions: ActionSet) -> Self | None:
        if not (space and space.available and actions.count):
            return None
        places = {name: place for place, name in enumerate(space.available.actions)}
        order = np.argsort([places.get(each, len(places)) for each in actions.names], kind="stable")
        return cls(space, actions.names, order)

    def __call__(self, choices: np.ndarray, states: np.ndarray) -> np.ndarray:
        allowed = self.space.allowed(states, self.names)
        is_flag = bool(self.space.available and self.space.available.is_flag)
        # The last choice is of any other action, which a flag rules out with the rest.
        kept = choices * np.column_stack([allowed, allowed.all(axis=1) | (not is_flag)])
        stuck = np.flatnonzero(~kept.any(axis=1))
        kept[stuck, self.order[allowed[stuck][:, self.order].argmax(axis=1)]] = 1
        self.overruled += len(stuck) * (not is_flag)
        return kept / kept.sum(axis=1, keepdims=True)


def own_parts(parts: dict[str, Any], space: Space | None) -> dict[str, Any]:
    """Without those that were appended only to say which actions are available."""
    appended = space.available.appended if space and space.available else ()
    return {name: values for name, values in parts.items() if name not in appended}
