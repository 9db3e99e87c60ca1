"""The state that must be saved for a run to go on bit for bit."""

from typing import Any, ClassVar

import numpy as np

from pe_kernels.layout import Weights


class Stateful:
    """Each class lists its own changing attributes in STATE. The rest follow from the input."""

    STATE: ClassVar[tuple[str, ...]] = ()

    def state(self) -> dict[str, Any]:
        """Arrays, numbers and nested dictionaries. The arrays are not copies."""
        state: dict[str, Any] = {}
        for name in (name for kind in type(self).__mro__ for name in vars(kind).get("STATE", ())):
            value = getattr(self, name)
            if isinstance(value, Stateful):
                state[name] = value.state()
            elif value is not None:
                state[name] = value.flat if isinstance(value, Weights) else value
        return state

    def restore(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            current = getattr(self, name)
            if isinstance(current, Stateful):
                current.restore(value)
            elif isinstance(current, Weights):
                current.flat[:] = value
            else:
                setattr(self, name, np.array(value) if isinstance(value, np.ndarray) else value)
