"""Steps that are passed over when memory is short, and that then change the last bits."""

import json

from pe_cli.system.errors import InputError
from pe_cli.system.state import Stateful


class Shortages(Stateful):
    """Each step is decided once. A resumed run keeps the decisions, and so its bits."""

    STATE = {"decisions": "text"}

    def __init__(self) -> None:
        self.decisions: dict[str, bool] = {}

    def allow(self, step: str, fits: bool) -> bool:
        """Whether to take the step, whose name is stored and shown."""
        if self.decisions.setdefault(step, fits) and not fits:
            raise InputError(
                f"This run began with {step}, for which too little memory is free now. "
                "Give it as much memory as before."
            )
        return self.decisions[step]

    def forgo(self, step: str) -> None:
        self.decisions[step] = False

    @property
    def forgone(self) -> list[str]:
        return [step for step, is_taken in self.decisions.items() if not is_taken]

    @property
    def text(self) -> str:
        return json.dumps(self.decisions)

    @text.setter
    def text(self, text: str) -> None:
        self.decisions = json.loads(text)
