"""How a run ended."""

from enum import StrEnum


class Status(StrEnum):
    CONVERGED = "converged"
    """The tolerance was met."""
    FINISHED = "finished"
    """There was no tolerance, and the work asked for is done."""
    NOT_CONVERGED = "not_converged"
    """The tolerance was missed, or the equations have no solution."""
    UNDETERMINED = "undetermined"
    """The logs cannot answer the question."""
    DIVERGED = "diverged"
    """The iterate blew up."""
    INTERRUPTED = "interrupted"
    """It was stopped, and can be resumed."""

    @property
    def is_success(self) -> bool:
        return not self.exit_code

    @property
    def exit_code(self) -> int:
        codes = {"not_converged": 3, "undetermined": 3, "diverged": 4, "interrupted": 130}
        return codes.get(self, 0)
