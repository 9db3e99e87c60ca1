"""What every layout comes down to: flat columns by role, and what it says of their episodes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from pe_cli.data.convention import Convention
from pe_cli.readers.columns.sparse import loaded
from pe_cli.readers.containers.nodes import Array, Group, Node, SparseInMemory
from pe_cli.readers.containers.spool import Spool
from pe_cli.readers.formats.roles import Found, Needs, Roles, parts_of
from pe_cli.readers.options import STATE_ROLES, ReadOptions
from pe_cli.system.errors import InputError

# Names that have other uses too. They count only if they have one number for each row.
LOOSE_ROLES = (
    *(
        "masks",
        "not_dones",
        "is_first",
        "resets",
        "episode",
        "step",
        "date",
        "time",
        "env",
        "valid",
    ),
    *("maybe_terminals", "maybe_timeouts", "maybe_censored"),
)


def no_rows() -> np.ndarray:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class Request:
    """An open container, and what is wanted of it."""

    root: Group
    options: ReadOptions
    needs: Needs
    key_roots: dict[str, Group]  # the other file that a role's key names
    spool: Spool
    episodes: frozenset[str] | None = None  # the groups to use, if not all

    def roles(self, group: Group, inside: Callable[[Group], Node | None] | None = None) -> Roles:
        """A key's path starts in `group`, or in what `inside` finds of it in another file."""

        def places(role: str) -> list[Group]:
            root = self.key_roots.get(role, self.root)
            own = group if root is self.root else inside and inside(root)
            key = (self.options.named_keys() | self.needs.extras).get(role)
            is_absolute = key and key.path.startswith("/")
            return [own, root] if isinstance(own, Group) and not is_absolute else [root]

        return Roles(group, self.options, self.needs, places)


@dataclass(frozen=True)
class Batch:
    """Arrays whose first two axes count steps, and environments or episodes, in either order."""

    lengths: np.ndarray | None  # of the episodes, if they are stated
    filled: np.ndarray | None  # the filled rows of a buffer, from the oldest on
    has_wrapped: bool


@dataclass
class Layout:
    """Sets of rows are sorted arrays of their numbers."""

    name: str
    found: Found
    convention: Convention = field(default_factory=Convention)  # what the format states
    batch: Batch | None = None  # until it is flattened
    breaks: np.ndarray | None = None  # the rows that begin episodes, if the layout delimits them
    finals: np.ndarray = field(default_factory=no_rows)  # these only hold a last state
    streams: np.ndarray = field(default_factory=no_rows)  # these begin another environment's rows
    midway: np.ndarray = field(default_factory=no_rows)  # these begin a stream inside an episode
    is_grouped: bool = False  # each episode is stored apart
    is_column_major: bool = False
    has_exact_flags: bool = False  # they are Gymnasium's own, so they are never doubted
    has_features: bool = False
    file_orders: dict[str, tuple[str, ...] | None] = field(default_factory=dict)  # by role
    available: tuple[str, ...] = ()  # the observation's parts that say which actions are
    appended: tuple[str, ...] = ()  # those of them that the user's own observation lacks
    doubts: tuple[str, ...] = ()  # what its names suggest
    spaces: dict[str, str] = field(default_factory=dict)  # Gymnasium's, as JSON, by role
    dropped: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, name: str, roles: Roles) -> Self:
        layout = cls(name, found := roles.found(), has_features=roles.has_features)
        layout.available, layout.appended = roles.available, roles.appended
        layout.doubts = roles.uncounted_rewards(found)
        layout.file_orders = {
            role: roles.file_order(found, role) for role in ("observations", "actions")
        }
        size = layout.leader.size if isinstance(layout.leader, Array) else 0
        for (role, part), node in list(found.items()):
            if role in LOOSE_ROLES and role not in roles.keys and not _fits(node, size):
                del found[role, part]
        return layout

    @property
    def role(self) -> str:
        return next(role for role, _ in self.found if role in STATE_ROLES)

    @property
    def states(self) -> Node:
        """Their first part."""
        return next(iter(self.found.values()))

    @property
    def leader(self) -> Node:
        """The column that says how many rows there are."""
        return self.found.get(("rewards", "")) or self.found.get(("final_reward", ""), self.states)

    @property
    def is_empty(self) -> bool:
        return isinstance(self.leader, Array) and not self.leader.size

    @property
    def needs_open_file(self) -> bool:
        return any(node.needs_open_file for node in self.found.values())

    def arrays(self, *roles: str) -> list[Array]:
        return [as_array(node) for role in roles for node in parts_of(self.found, role).values()]

    def array(self, role: str) -> Array | None:
        return next(iter(self.arrays(role)), None)

    def forget(self, role: str) -> None:
        self.found = {key: node for key, node in self.found.items() if key[0] != role}

    def reordered(self, order: np.ndarray, spool: Spool, **changes: Any) -> Self:
        found = {key: gathered(node, order, spool) for key, node in self.found.items()}
        return replace(self, found=found, **changes)


def _fits(node: Node, rows: int) -> bool:
    if not isinstance(node, Array) or not node.shape:
        return False
    # Beside (episodes, steps) arrays, there may be a last column for the final states.
    return node.size == rows or (len(node.shape) > 1 and node.size == rows + node.shape[0])


def as_array(node: Node) -> Array:
    if not isinstance(node, Array):
        raise InputError(f"{node.label} is a group. Store an array, or name one with `key`.")
    return node


def gathered(node: Node, order: np.ndarray | None, spool: Spool) -> Node:
    """A copy of some rows, or of all, that needs no open file."""
    if not isinstance(node, Array):
        matrix = loaded(node)
        return SparseInMemory(node.file, node.name, matrix if order is None else matrix[order])
    if order is not None and len(order) and order.max() >= (node.shape or (1,))[0]:
        raise InputError(
            f"{node.label} has shape {node.shape}, which is too few rows. "
            "Store one row for each transition in every column."
        )
    return spool.gather(node, order)
