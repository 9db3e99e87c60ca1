"""The state that must be saved for a run to go on bit for bit."""

from typing import Any, ClassVar

import numpy as np

from pe_kernels.layout import Weights


class Stateful:
    """Each class lists its own changing attributes in STATE. The rest follow from the input.

    STATE maps the name in a checkpoint, which must never change, to the attribute's, which may.
    """

    STATE: ClassVar[dict[str, str]] = {}

    def state(self) -> dict[str, Any]:
        """Arrays, numbers and nested dictionaries. The arrays are not copies."""
        state: dict[str, Any] = {}
        for stored, attribute in self.stored_names().items():
            value = getattr(self, attribute)
            if isinstance(value, Stateful):
                state[stored] = value.state()
            elif value is not None:
                state[stored] = value.flat if isinstance(value, Weights) else value
        return state

    def restore(self, state: dict[str, Any]) -> None:
        """An attribute that `state` lacks keeps its first value, so that STATE can grow."""
        for stored, attribute in self.stored_names().items():
            if stored not in state:
                continue
            current, value = getattr(self, attribute), state[stored]
            if isinstance(current, Stateful):
                current.restore(value)
            elif isinstance(current, Weights):
                current.flat[:] = value
            else:
                setattr(self, attribute, value.copy() if isinstance(value, np.ndarray) else value)

    @classmethod
    def stored_names(cls) -> dict[str, str]:
        owns = (vars(kind).get("STATE", {}) for kind in cls.__mro__)
        return {stored: attribute for own in owns for stored, attribute in own.items()}
