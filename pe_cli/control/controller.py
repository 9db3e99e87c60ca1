"""A user's own controller, with parameters that are left open."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pe_cli.control.tuning import Ranges, parameters_at
from pe_cli.data.policy import Policy
from pe_cli.policies.function import Function, parameters, running
from pe_cli.policies.randomness import Generators
from pe_cli.system.errors import InputError, listed


@dataclass(frozen=True)
class Controller:
    """`given` is a policy that also takes the parameters, or else makes a policy of them alone."""

    given: Any
    ranges: Ranges

    def __post_init__(self) -> None:
        if not callable(self.given):
            raise InputError("With `tune`, `policy` must be a function or a class.")
        own = parameters(self.given)
        takes_any = any(each.kind is each.VAR_KEYWORD for each in own.values())
        if (unknown := [name for name in self.ranges if name not in own]) and not takes_any:
            raise InputError(
                f"`tune` names {listed(unknown)}, but the policy's parameters are {listed(own)}."
            )

    @property
    def middle(self) -> dict[str, float]:
        return parameters_at(self.ranges, np.full(len(self.ranges), 0.5))

    def at(self, values: dict[str, float]) -> Callable[..., Any]:
        """As the user would call it."""
        own = parameters(self.given).values()
        is_left = (
            e.default is e.empty and "VAR" not in e.kind.name for e in own if e.name not in values
        )
        if any(is_left) and not isinstance(self.given, type):
            return partial(self.given, **values)
        with running("to tune"):
            made = self.given(**values)
        if not callable(made):
            raise InputError(
                f"With `tune`, `policy` gave a {type(made).__name__} that cannot be called. Give a "
                "function that returns the method that acts, as in lambda kp: PID(kp).step."
            )
        return made

    def bound(self, screened: Policy, values: dict[str, float]) -> Policy:
        """`screened` is the controller with other values, once it was fitted to the logs."""
        assert isinstance(screened, Function)
        policy = copy(screened)
        policy.function, policy.recheck = self.at(values), None
        policy.generators = Generators(policy.function)
        return policy
