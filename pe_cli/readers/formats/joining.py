"""Episodes that are stored apart, joined into flat columns."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from pe_cli.readers.columns.sparse import loaded
from pe_cli.readers.columns.states import require_small_observations
from pe_cli.readers.containers.cells import Cells, Decoded, Use, decoded
from pe_cli.readers.containers.nodes import Array, Group, Node, SparseInMemory
from pe_cli.readers.formats.layout import Layout, Request, as_array, gathered
from pe_cli.readers.formats.names import EPISODE_ROLES, USES
from pe_cli.readers.options import STATE_ROLES
from pe_cli.system.errors import InputError

FLAG_ROLES = ("terminals", "timeouts", "dones", "censored")


class Joined(Decoded):
    """One column of all the episodes."""

    def __init__(
        self, request: Request, key: tuple[str, str], first: Array, paths: list[str]
    ) -> None:
        role = key[0]
        super().__init__(request.spool, first, USES.get(role, Use.AMOUNTS), request.options.decimal)
        self.role, self.paths = role, paths
        self.root = request.key_roots.get(key[1] if role == "extras" else role, request.root)
        self.rows_last = request.options.row_axis == "last"
        self.name = first.name.partition("/")[2].rpartition("/")[2] or first.name
        self.breaks = np.zeros(1, np.int64)

    def place(self, row: int) -> str:
        episode = np.searchsorted(self.breaks, row, "right") - 1
        return f"row {row - self.breaks[episode]} of '{self.paths[episode]}'"

    def fetch(self, episode: int, steps: int | None) -> np.ndarray:
        """With its rows along the first axis."""
        values = self.root.values_at(self.paths[episode])
        if values is None:
            raise InputError(
                f"{self.file} has no dataset '{self.paths[episode]}'. Store every episode alike."
            )
        if values.ndim < 2 or (
            self.role.removeprefix("next_") not in (*STATE_ROLES, "actions", "extras", "segments")
            and 1 in values.shape[:2]
            and values.size in (steps or values.size, (steps or 0) + 1)
        ):
            return values.reshape(-1)
        fits = [size - (steps or size) in (0, 1) for size in (values.shape[0], values.shape[-1])]
        return values.T if self.rows_last or fits == [False, True] else values

    def add(self, episode: int, values: np.ndarray, steps: int, has_final: bool) -> None:
        path = self.paths[episode]
        if len(values) == 1 < steps and self.role in FLAG_ROLES:  # one flag for the whole episode
            values = np.concatenate([np.zeros(steps - 1, values.dtype), values])
        elif len(values) == 1 < steps and self.role in EPISODE_ROLES:
            values = np.repeat(values, steps, axis=0)
        elif len(values) == steps + 1 and self.role not in STATE_ROLES and "/infos/" in path:
            # Gymnasium's reset gives an info too, the only one from before the first action.
            values = values[:-1] if self.role == "segments" else values[1:]
        if len(values) not in (steps, steps + has_final):
            raise InputError(
                f"{self.file}: dataset '{path}' has {len(values)} rows, but its episode has "
                f"{steps} steps. Store one row for each transition."
            )
        if self.rows and values.dtype != object and values.shape[1:] != self.row_shape:
            raise InputError(
                f"{self.file}: dataset '{path}' has rows of shape {values.shape[1:]}, but earlier "
                f"episodes have {self.row_shape}. Store every episode alike."
            )
        self.feed(Cells(values))
        if len(values) < steps + has_final:
            self.feed(Cells(values[-1:]))


def join(layout: Layout, request: Request, locate: Callable[[Node], list[str] | None]) -> None:
    """`layout.found` holds the first episode's nodes. `locate` gives a node's path in each episode,
    or None if it spans them all. A last state gets a row of its own in every column."""
    require_small_observations(layout)
    located = {key: paths for key, node in layout.found.items() if (paths := locate(node))}
    columns = {
        key: Joined(request, key, node, located[key])
        for key, node in layout.found.items()
        if key in located and isinstance(node, Array) and key[0] != "lengths"
    }
    state_key = next(iter(layout.found))
    if state_key not in located:
        raise InputError(
            f"{layout.found[state_key].label} is not inside an episode. Move it there."
        )
    matrices: dict[tuple[str, str], list[Any]] = {
        key: [] for key in located if not isinstance(layout.found[key], Array)
    }
    rewards, lengths, finals, used = columns.get(("rewards", "")), [], [], []
    for episode in range(len(located[state_key])):
        values = {} if rewards is None else {("rewards", ""): rewards.fetch(episode, None)}
        steps = len(values["rewards", ""]) if values else None
        if steps == 0:
            continue
        values |= {
            key: each.fetch(episode, steps) for key, each in columns.items() if key not in values
        }
        pieces = {key: _sparse(request.root, located[key][episode]) for key in matrices}
        states = (values | pieces)[state_key].shape[0]
        steps = steps or states
        has_final = states == steps + 1
        for key, column in columns.items():
            column.add(episode, values[key], steps, has_final)
        for key, piece in pieces.items():
            matrices[key].append(piece[np.minimum(np.arange(states), piece.shape[0] - 1)])
        lengths.append(steps + has_final)
        finals.append(has_final)
        used.append(episode)

    stops = np.cumsum(lengths, dtype=np.int64)
    layout.breaks, layout.finals, layout.is_grouped = (
        stops - lengths,
        stops[np.array(finals, bool)] - 1,
        True,
    )
    layout.forget("lengths")
    for key, node in layout.found.items():
        if key in columns:
            column = layout.found[key] = columns[key]
            column.breaks, column.paths = layout.breaks, [column.paths[each] for each in used]
            column.finish()
        elif key in matrices:
            layout.found[key] = SparseInMemory(node.file, node.name, sparse.vstack(matrices[key]))
        else:
            array = as_array(node)
            if key[0] in EPISODE_ROLES and array.shape == (len(located[state_key]),):
                numbers = decoded(array, request.spool, USES.get(key[0], Use.AMOUNTS), None)
                layout.found[key] = gathered(numbers, np.repeat(used, lengths), request.spool)
            else:
                layout.found[key] = _spanning(array, layout, sum(lengths), request)


def _sparse(root: Group, path: str) -> sparse.csr_array:
    if (node := root.find(path)) is None:
        raise InputError(f"{root.file} has no '{path}'. Store every episode alike.")
    return loaded(node)


def _spanning(array: Array, layout: Layout, rows: int, request: Request) -> Node:
    """A dataset with a row for every step, episode after episode."""
    array.require_written()
    is_step = np.ones(rows, bool)
    is_step[layout.finals] = False
    if (array.shape or (1,))[0] != is_step.sum():
        raise InputError(
            f"{array.label} has {(array.shape or (1,))[0]} rows, which is not the number of steps "
            f"in {request.root.file}. Store one row for each step, episode after episode."
        )
    return gathered(array, np.cumsum(is_step) - 1, request.spool)
