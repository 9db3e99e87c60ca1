"""Failures that end in one message and no traceback."""


class PeError(Exception):
    """A failure that is not the input's fault, such as a lost worker."""

    exit_code = 1


class InputError(PeError):
    """Bad flags or input. The message names the cause and the remedy."""

    exit_code = 2
