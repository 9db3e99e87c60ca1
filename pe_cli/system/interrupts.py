"""How a caller asks long work to save what it has and stop."""

from contextlib import AbstractContextManager, nullcontext


class Interrupts:
    """These never come. Ctrl-C then raises KeyboardInterrupt, as anywhere else in Python."""

    @property
    def requested(self) -> bool:
        return False

    def deferred(self) -> AbstractContextManager[None]:
        """Inside, the work watches `requested`, and should not be stopped from outside."""
        return nullcontext()
