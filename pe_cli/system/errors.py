"""Failures that end in one message and no traceback.

A message names a parameter in backticks, as Python spells it: `gamma`, or `algo='auto'`. The
command line shows those as its flags.
"""

# Set on an exception that a policy's own code raised, to the policy's name.
RAISED_BY = "raised_by_policy"


class PeError(Exception):
    """A failure that is not the input's fault, such as a lost worker."""

    exit_code = 1


class InputError(PeError, ValueError):
    """Bad settings or data. The message names the cause and the remedy."""

    exit_code = 2


def missing_extra(what: str, extra: str, packages: str) -> InputError:
    return InputError(
        f"{what} needs the extra pe-cli[{extra}]. Install it, or run: pip install {packages}"
    )


def listed(names: object, most: int = 12) -> str:
    """The first few names, for a message."""
    texts = list(map(str, names))  # type: ignore[call-overload]
    return ", ".join(texts[:most]) + ", …" * (len(texts) > most)
