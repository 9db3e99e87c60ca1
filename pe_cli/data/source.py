"""One open file, with the user's `--key`s: turns a layout's datasets into checked tables."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from itertools import islice
from typing import Any, TypeAlias

import h5py

from pe_cli.data import hdf5
from pe_cli.data.columns import Column, Flags, Shifted, Vector, require_rows
from pe_cli.data.options import RATIO_ROLES, STATE_ROLES, STEP_ROLES, DataOptions
from pe_cli.data.ratios import LogProbabilities, NonNegative, ratio_column
from pe_cli.data.state_columns import StateReader
from pe_cli.data.table import Derived, Table
from pe_cli.errors import InputError, PeError
from pe_cli.machine import format_bytes

MOST_ROWS = 2**31 - 1

# Names that can mean only one role. `dones` is not among them.
SYNONYMS = {
    "rewards": ("reward",),
    "terminals": ("terminal", "terminations", "terminated"),
    "timeouts": ("timeout", "truncations", "truncated"),
    "observations": ("observation", "obs"),
    "next_observations": ("next_observation", "next_obs"),
    "behavior_probs": ("behaviour_probs",),
    "behavior_log_probs": ("behaviour_log_probs",),
    "dones": ("done",),
}
VECTOR_TYPES: dict[str, type[Vector]] = {
    "rewards": Vector,
    "terminals": Flags,
    "timeouts": Flags,
    **{role: LogProbabilities if "log" in role else NonNegative for role in RATIO_ROLES},
}
NAMED_ROLES = (*STEP_ROLES, *STATE_ROLES, *(f"next_{role}" for role in STATE_ROLES), "dones")

# A dataset, a group, named datasets or flags that the layout has worked out, by role.
Found: TypeAlias = dict[str, Any]
Locate: TypeAlias = Callable[[h5py.Group, str], "hdf5.Node | None"]


class Source:
    def __init__(
        self, file: h5py.File, options: DataOptions, stack: ExitStack, states_only: bool
    ) -> None:
        self.file, self.options, self.states_only = file, options, states_only
        self.keys = options.named_keys()
        self.key_files = {
            path: stack.enter_context(hdf5.open_hdf5(path))
            for path in {key.file for key in self.keys.values() if key.file}
        }
        self.reader: StateReader | None = None
        self.space: str | None = None  # the JSON of a Gymnasium space, where a layout has one
        # Set to read the observations, and those parts of them, that a run was trained on.
        self.trained_parts: tuple[str, ...] | None = None
        self.has_features = False
        self.width = self.rows_so_far = 0
        self.spanning: dict[str, Column] = {}

    def by_name(self, group: h5py.Group) -> Found:
        """The members of a group that are named after a role."""
        if not isinstance(group, h5py.Group):
            raise InputError(f"{hdf5.where(group)} should be an episode's group. Rename it.")
        names = hdf5.lowercase_names(group)
        found = {}
        for role in NAMED_ROLES:
            for name in (role, *SYNONYMS.get(role, ())):
                if name in names and role not in found:
                    found[role] = hdf5.child(group, names[name])
        return found

    def node(self, role: str) -> "hdf5.Node | None":
        """A dataset that the file holds once, such as `initial_theta`."""
        return self._keyed(role, hdf5.find) if role in self.keys else hdf5.find(self.file, role)

    def number(self, role: str) -> float | None:
        """A root attribute, or the dataset that MATLAB writes in its place."""
        key = self.keys.get(role)
        value = hdf5.attribute(self._file_of(role), key.path if key else role)
        value = self.node(role) if value is None else value
        return None if value is None else hdf5.to_number(value, f"{self.file.filename}: {role}")

    def add_logged_behavior(self, found: Found, group: h5py.Group) -> None:
        """Where only a target policy is given, divide by the log density that D4RL logs."""
        policies = {role.split("_")[0] for role in (*found, *self.keys)}
        if "target" in policies and "behavior" not in policies:
            logged = hdf5.find(group, "infos/action_log_probs")
            found |= {} if logged is None else {"behavior_log_probs": logged}

    def table(self, found: Found, locate: Locate = hdf5.find, with_flags: bool = False) -> Table:
        """Check and join one run of rows. `locate` finds a `--key` path for this run."""
        found = self._with_keys(found, locate)
        if "rewards" not in found and not self.states_only:
            raise self._missing("rewards")
        rewards = Vector(found["rewards"]) if "rewards" in found else None
        reader = self.reader = self.reader or self._state_reader(found)
        if reader.role not in found:
            raise self._missing(reader.role)
        states = reader.column(found[reader.role], rewards.rows if rewards else None)
        rows = rewards.rows if rewards else states.rows
        if rewards:
            require_rows(states, (rows, rows + 1), rewards)
        self.width = self.width or states.width
        if states.width != self.width:
            raise InputError(
                f"{states.label} has width {states.width}, but earlier episodes have {self.width}. "
                "Store every episode alike."
            )
        if rows and (rows > MOST_ROWS or not states.is_written()):
            size = format_bytes(8.0 * rows * (states.row_entries + 2))
            fault = (
                f"One file may hold {MOST_ROWS} rows: split it."
                if rows > MOST_ROWS
                else "Some were never written: finish the file, or resize it to the rows it holds."
            )
            raise InputError(
                f"{states.label} declares {rows} rows, which need {size} of memory. {fault}"
            )
        if rewards is None or (self.states_only and not with_flags):
            return Table(states, None, None, None, None, None, 0, rows)

        next_states = None
        if (node := found.get(f"next_{reader.role}")) is not None:
            next_states = reader.column(node, rows)
            require_rows(next_states, (rows,), rewards)
            same_k = reader.role == "features" or next_states.row_entries == states.row_entries
            if (type(next_states), next_states.width) != (type(states), states.width) or not same_k:
                raise InputError(
                    f"{next_states.label} differs in width or form from {states.label}. "
                    "Store both alike."
                )
            if rows and not next_states.is_written():
                raise InputError(f"{next_states.label} has rows that were never written. Fill it.")
        columns = {
            role: self._step_column(role, found[role], rewards)
            for role in STEP_ROLES
            if role in found
        }
        self._settle_dones(found, columns, rewards)
        self.rows_so_far += rows
        terminals, timeouts = columns.get("terminals"), columns.get("timeouts")
        ratios = ratio_column(columns)
        return Table(states, next_states, rewards, terminals, timeouts, ratios, 0, rows)

    def finish(self) -> None:
        """Check that each dataset that spans the episodes had a row for every step, and no more."""
        for column in self.spanning.values():
            if column.rows != self.rows_so_far:
                raise self._span_mismatch(column)

    @property
    def state_reader(self) -> StateReader:
        if self.reader is None:
            raise PeError("no table has been read")
        return self.reader

    def _with_keys(self, found: Found, locate: Locate) -> Found:
        keyed = {role: self._keyed(role, locate) for role in self.keys if role in NAMED_ROLES}
        # What the user names displaces the file's other ways of saying the same thing.
        displaced = {f"next_{role}" for role in keyed if role in STATE_ROLES}
        for role in keyed:
            if role.startswith(("target", "behavior")):
                policy = role.split("_")[0]
                displaced |= {"ratios", f"{policy}_probs", f"{policy}_log_probs"}
        taken = [node for node in keyed.values() if isinstance(node, h5py.Dataset)]
        kept = {
            role: node
            for role, node in found.items()
            if role not in displaced and not (isinstance(node, h5py.Dataset) and node in taken)
        }
        return kept | keyed

    def _keyed(self, role: str, locate: Locate) -> hdf5.Node:
        path, file = self.keys[role].path, self._file_of(role)
        for search in (locate, hdf5.find):
            if (node := search(file, path)) is not None:
                if search is not locate and role in STEP_ROLES:
                    self.spanning.setdefault(role, VECTOR_TYPES[role](node))
                return node
        raise InputError(f"{file.filename}: --key {role}: no dataset '{path}'. {_listing(file)}")

    def _file_of(self, role: str) -> h5py.File:
        key = self.keys.get(role)
        return self.key_files[key.file] if key and key.file else self.file

    def _step_column(self, role: str, node: Any, rewards: Column) -> Column:
        if role in self.spanning:
            if self.spanning[role].rows < self.rows_so_far + rewards.rows:
                raise self._span_mismatch(self.spanning[role])
            return Shifted(self.spanning[role], self.rows_so_far, rewards.rows)
        column: Column = node if isinstance(node, Derived) else VECTOR_TYPES[role](node)
        if column.rows == rewards.rows + 1 and "/infos/" in node.name[1:]:
            # An episode's infos begin with the one that its reset returned.
            column = Shifted(column, 1, rewards.rows)
        require_rows(column, (rewards.rows,), rewards)
        return column

    def _settle_dones(self, found: Found, columns: dict[str, Column], rewards: Column) -> None:
        """Beside one kind of end flag, `dones` gives the other. Alone it could be either."""
        if "dones" not in found or {"terminals", "timeouts"} <= columns.keys():
            return
        dones = self._step_column("timeouts", found["dones"], rewards)
        if "terminals" in columns:
            columns["timeouts"] = dones
        elif "timeouts" in columns:
            ended = dones.read(0, dones.rows) & ~columns["timeouts"].read(0, dones.rows)
            columns["terminals"] = Derived(ended, dones.label)
        else:
            name = found["dones"].name.rpartition("/")[2]
            raise InputError(
                f"{dones.label} could mark true ends or time limits, which give different values. "
                f"Say which: --key terminals={name} or --key timeouts={name}."
            )

    def _state_reader(self, found: Found) -> StateReader:
        options = self.options
        present = [role for role in STATE_ROLES if role in found]
        self.has_features = present != ["observations"]
        if options.features or options.low or options.high or options.obs_keys:
            if "observations" not in present:
                raise InputError(
                    f"{self.file.filename} has no 'observations', which --features, --low, --high "
                    "and --obs-keys need. Drop the flag, or pass --key observations=PATH."
                )
            present = ["observations"]
        obs_keys = options.obs_keys
        if self.trained_parts and "observations" in present:
            present = ["observations"]
            is_split = isinstance(found["observations"], Mapping)
            if is_split and self.trained_parts != ("observations",):
                obs_keys = obs_keys or self.trained_parts
        if not present:
            raise self._missing("features", ", 'feature_indices' or 'observations'")
        role = next((role for role in present if role in self.keys), present[0])
        n_features = self.number("n_features") if role == "feature_indices" else None
        column_major = self._is_matlab or any(map(_looks_column_major, found.items()))
        return StateReader(role, n_features, obs_keys, options.row_axis, column_major)

    @property
    def _is_matlab(self) -> bool:
        members = map(self.file.get, islice(self.file, 8))
        return any(each is not None and "MATLAB_class" in each.attrs for each in members)

    def _missing(self, role: str, others: str = "") -> InputError:
        return InputError(
            f"{self.file.filename} has no dataset '{role}'{others}. Add it, or name yours with "
            f"--key {role}=PATH. {_listing(self.file)}"
        )

    def _span_mismatch(self, column: Column) -> InputError:
        return InputError(
            f"{column.label} has {column.rows} rows, which is not the number of steps in "
            f"{self.file.filename}. Store one row for each step, episode after episode."
        )


def inside(group: str) -> Locate:
    """Looks a `--key` path up in one episode's group."""
    return lambda file, path: None if path[0] == "/" else hdf5.find(file, f"{group}/{path}")


def _looks_column_major(item: tuple[str, Any]) -> bool:
    """Row vectors, and Julia's bitfield booleans, give a column-major writer away."""
    role, node = item
    if role not in STEP_ROLES or not isinstance(node, h5py.Dataset) or not node.shape:
        return False
    is_row_vector = len(node.shape) == 2 and node.shape[0] == 1 < node.shape[1]
    return is_row_vector or node.id.get_type().get_class() == h5py.h5t.BITFIELD


def _listing(file: h5py.File) -> str:
    names = list(map(str, file))
    return f"The file holds: {', '.join(names[:12]) or 'nothing'}{', …' * (len(names) > 12)}."
