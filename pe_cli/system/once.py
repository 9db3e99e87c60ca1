"""Results that are made when first needed, and only once, however many threads need them."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from threading import Lock, RLock
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

# They are kept apart from their owners, so that those can be copied and pickled.
_locks: WeakValueDictionary[tuple[int, Hashable], Any] = WeakValueDictionary()
_registry = Lock()


@contextmanager
def fitting(owner: object, key: Hashable) -> Iterator[None]:
    """One thread at a time may make what this owner keeps under this key."""
    with _registry:
        lock = _locks.setdefault((id(owner), key), RLock())
    with lock:
        yield


if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property:
        """That of `functools` has one lock for all instances, or from Python 3.12 none at all."""

        def __init__(self, make: Callable[[Any], Any]) -> None:
            self.make, self.name, self.__doc__ = make, make.__name__, make.__doc__

        def __get__(self, owner: Any, kind: type | None = None) -> Any:
            if owner is None:
                return self
            with fitting(owner, self.name):
                if self.name not in vars(owner):
                    vars(owner)[self.name] = self.make(owner)
            return vars(owner)[self.name]
