"""One file, mapping or frame: opened for each pass, but made sense of only once."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pe_cli.data.gaps import Gaps
from pe_cli.data.header import Header
from pe_cli.data.joint import joint_numbers
from pe_cli.data.matrices import FeatureMatrix
from pe_cli.data.part import rows_per_chunk
from pe_cli.data.row_sets import among, union
from pe_cli.data.schema import Space
from pe_cli.data.transitions import Transitions
from pe_cli.features.base import FeatureMap
from pe_cli.readers.columns.dense import SideBySide
from pe_cli.readers.columns.log import Log, Vocabulary
from pe_cli.readers.columns.states import StateReader
from pe_cli.readers.containers.arrays import group_of
from pe_cli.readers.containers.cells import as_written
from pe_cli.readers.containers.files import is_table, open_container
from pe_cli.readers.containers.nodes import Group, InMemory
from pe_cli.readers.containers.spool import Parsing, Spool
from pe_cli.readers.episodes import missing, outcomes
from pe_cli.readers.episodes.census import Census, census
from pe_cli.readers.episodes.checks import files, propensities
from pe_cli.readers.episodes.interpretation import Interpretation, Interpreter
from pe_cli.readers.episodes.link import linked_chunks
from pe_cli.readers.formats import facts
from pe_cli.readers.formats.concatenation import concatenated
from pe_cli.readers.formats.feature_maps import load_map
from pe_cli.readers.formats.layout import Layout, Request, gathered
from pe_cli.readers.formats.recognition import read_layout
from pe_cli.readers.formats.roles import Needs
from pe_cli.readers.options import ReadOptions
from pe_cli.system.errors import InputError
from pe_cli.system.files import fingerprint, require_unchanged
from pe_cli.system.machine import require_memory
from pe_cli.system.threads import read_ahead

LEAST_ROWS_AHEAD = 1000


class Described(NamedTuple):
    header: Header
    feature_map: FeatureMap | None  # that made the file's features, if it stores one
    propensities: propensities.Tally | None
    census: Census | None
    longest_episode: int
    cluster_labels: tuple[str, ...]


class States(NamedTuple):
    """Some rows that are to be valued."""

    log: Log
    rows: np.ndarray  # their numbers, as stored
    states: FeatureMatrix
    actions: np.ndarray | None
    is_blank: np.ndarray  # the row lacks what the model has never done without
    identifiers: dict[str, np.ndarray]  # the cells of a table's columns for episodes and steps


@dataclass
class Kept:
    """What a source need not work out twice. It is not sent to another process."""

    request: Request | None = None  # these two, if they need no open file
    layout: Layout | None = None
    n_features: float | None = None
    interpretation: Interpretation | None = None


class Source:
    def __init__(
        self,
        data: Any,
        options: ReadOptions,
        needs: Needs,
        spool: Spool,
        episodes: frozenset[str] | None = None,
    ) -> None:
        """`data` is a path, a mapping or a frame. `episodes` names the groups to use, if not
        all."""
        self.data, self.options, self.needs, self.spool = data, options, needs, spool
        self.episodes = episodes
        self.fingerprint = fingerprint(data) if isinstance(data, Path) and data.exists() else None
        self.vocabulary: Vocabulary = {}
        self.gaps = Gaps()
        self.counted_once: tuple[str, ...] = ()  # the metrics that all sources give once an episode
        self.joint: Space | None = None  # the one action that its columns of actions make
        self.later: list[Source] = []  # those into which its episodes run on
        self.is_alone = False  # in its data set
        self._kept = Kept()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": Kept()}

    def pieces(self) -> files.Pieces | None:
        """What it holds of each episode, if it names them."""
        if self._holds_nothing():
            return files.no_pieces(str(self.data))
        with self._layout() as layout:
            return files.pieces_of(layout)

    def run_on_into(self, later: list["Source"]) -> None:
        """Read the rows of those sources after its own."""
        self.later, self._kept.layout = later, None

    def describe(self) -> Described | None:
        """None if it has no rows."""
        if self._holds_nothing():
            return None
        with self._request() as request:
            stored = self._read(request)
            if stored.is_empty:
                return None
            if isinstance(self.data, Mapping) and getattr(stored.leader, "shape", None) == ():
                raise InputError(
                    f"{stored.leader.label} is one number, where it needs one for each row. Make a "
                    "list of rows into a table first, as with pandas.DataFrame(rows)."
                )
            log, understood = self._understood(stored)
            layout, resolution, timeline = log.layout, understood.resolution, understood.timeline
            # Weights for the file's own features say nothing about features that pe builds.
            is_replaced = layout.role == "observations" and layout.has_features
            start = None if is_replaced else facts.stored_node(request, "initial_theta")
            roles = dict.fromkeys(role for role, _ in layout.found if not role.startswith("maybe"))
            gammas = {
                facts.stored_number(request, "gamma"),
                *(each._gamma() for each in self.later),
            }
            available = [layout.found[layout.role, part].name for part in layout.available]
            header = Header(
                layout.name,
                layout.role,
                log.states.width,
                log.space("observations"),
                log.space("actions") if self.needs.actions else None,
                tuple(gamma for gamma in gammas if gamma is not None),
                None if start is None else facts.read_vector(start),
                facts.stored_reference(request, log, optional=is_replaced),
                log.ratios is not None,
                log.extras.places() if log.extras else {},
                {
                    role: [node.name for (own, _), node in layout.found.items() if own == role]
                    for role in roles
                }
                | ({"available": available} if available else {}),
                {reason: rows for reason, rows in timeline.dropped.items() if rows},
                1 + len(self.later),
                (resolution.convention,),
                resolution.notes,
                (*layout.doubts, *resolution.doubts),
                at_horizon=timeline.at_horizon,
                metrics=tuple(log.annotations.metrics),
                counted_once=outcomes.metrics_given_once(log, timeline),
                segments=tuple(each.dimension for each in log.annotations.segments),
            )
            tally = propensities.tally(log, timeline, resolution.convention)
            feature_map = _feature_map(request) if layout.has_features else None
            return Described(
                header,
                feature_map,
                tally,
                census(log, timeline, resolution.convention) if self.needs.actions else None,
                int(timeline.lengths.max(initial=0)),
                clusters.labels if (clusters := layout.array("cluster")) else (),
            )

    def forget_horizon(self) -> None:
        self.needs, self._kept = replace(self.needs, horizon=None), Kept()

    def missing_cells(self) -> Counter[int]:
        """By the observation's column."""
        with self._layout() as stored:
            log, understood = self._understood(stored)
            return missing.missing_cells(log, understood.timeline)

    def medians(self, columns: list[int]) -> np.ndarray:
        """Of some columns of the observation."""
        with self._layout() as stored:
            log, understood = self._understood(stored)
            return missing.medians(log, understood.timeline, columns)

    def chunks(self, counts: Counter[str]) -> Iterator[Transitions]:
        with self._layout() as stored:
            log, understood = self._understood(stored)
            self._allow_gaps(log)
            most_rows = rows_per_chunk(log.states.row_entries, self.options.chunk_rows)
            size = 40.0 * min(most_rows, log.rows) * log.states.row_entries
            require_memory(size, f"A chunk of {log.file}", "Lower `chunk_rows`.")
            convention, timeline = understood.resolution.convention, understood.timeline
            metrics, delay = log.annotations.metrics, int(convention.reward_timing == "arriving")
            for name in self.counted_once:
                metrics[name] = outcomes.OnceEach(metrics[name], timeline, delay)
            chunks = linked_chunks(log, convention, timeline, most_rows, counts, self.needs.actions)
            if self.joint:
                chunks = (self._with_joint_actions(chunk) for chunk in chunks)
            # Another source may use the spool meanwhile, and small chunks are not worth a thread.
            is_apart = log.layout.needs_open_file and LEAST_ROWS_AHEAD <= most_rows < log.rows
            yield from read_ahead(chunks) if is_apart else chunks

    def feature_map(self) -> FeatureMap | None:
        with self._request() as request:
            return _feature_map(request)

    def states(self, row_entries: float) -> Iterator[States]:
        """Of each step as stored, or each state if there are no rewards, with any actions."""
        with self._layout() as layout:
            log, finals = self._log(layout), layout.finals
            self._allow_gaps(log)
            size = rows_per_chunk(max(log.states.row_entries, row_entries), self.options.chunk_rows)
            if layout.convention.final_rows and (ends := layout.array("timeouts")):
                finals = union(np.flatnonzero(ends.read()), log.rows - 1)
            for start in range(0, log.rows, size):
                stop = min(start + size, log.rows)
                is_step = ~among(np.arange(start, stop), finals)
                is_blank = _blank_rows(log, start, stop)
                own = start, stop, is_step & ~is_blank
                states = log.states.states(*own)[np.flatnonzero(is_step)]
                actions = log.actions.read(*own)[is_step] if log.actions else None
                identifiers = {
                    array.name: as_written(array, start, stop)[is_step]
                    for array in layout.arrays("identifiers")
                    if array.shape == (log.rows,)
                }
                rows = start + np.flatnonzero(is_step)
                yield States(log, rows, states, actions, is_blank[is_step], identifiers)

    def sequences(self, row_entries: float) -> Iterator[tuple[States, np.ndarray]]:
        """The states of some whole episodes, each in order, with the episodes' lengths."""
        with self._layout() as stored:
            numbers = InMemory(stored.leader.file, "", np.arange(self._log(stored).rows))
            numbered = replace(stored, found=stored.found | {("stored_rows", ""): numbers})
            understood = self._interpreter.sequences(numbered)
            log, timeline = self._log(understood.layout), understood.timeline
            self._allow_gaps(log)
            size = rows_per_chunk(max(log.states.row_entries, row_entries), self.options.chunk_rows)
            edges = np.unique(timeline.starts // size, return_index=True)[1]
            for first, last in pairwise([*edges, len(timeline.starts)]):
                start, stop = int(timeline.starts[first]), int(timeline.stops[last - 1])
                is_blank, kept = _blank_rows(log, start, stop), timeline.kept(start, stop)
                states = log.states.states(start, stop, kept & ~is_blank)[np.flatnonzero(kept)]
                rows = log.layout.arrays("stored_rows")[0].read(np.s_[start:stop])[kept]
                found = States(log, rows, states, None, is_blank[kept], {})
                yield found, timeline.lengths[first:last]

    def _with_joint_actions(self, chunk: Transitions) -> Transitions:
        assert self.joint
        return replace(chunk, actions=joint_numbers(self.joint, np.asarray(chunk.actions)))

    def _allow_gaps(self, log: Log) -> None:
        """States of another kind are left for the caller to refuse."""
        for states in (log.states, log.next_states) if self.gaps else ():
            fits = log.layout.role == "observations" and max(self.gaps.columns) < log.states.width
            if fits and isinstance(states, SideBySide):
                states.allow(self.gaps)

    def _holds_nothing(self) -> bool:
        """A job that writes a table in parts leaves some with no bytes, or no columns."""
        if not isinstance(self.data, Path) or not is_table(self.data):
            return False
        if self.fingerprint and not self.fingerprint[0]:
            return True
        with self._request() as request:
            return not request.root.names()

    @contextmanager
    def _layout(self) -> Iterator[Layout]:
        """With the file open, if its columns need that."""
        if self._kept.layout:
            yield self._kept.layout
        else:
            with self._request() as request:
                yield self._read(request)

    @contextmanager
    def _request(self) -> Iterator[Request]:
        if self.fingerprint:
            require_unchanged(self.data, self.fingerprint)
        if self._kept.request:
            yield self._kept.request
            return
        parsing = Parsing(self.spool, self.options.decimal, self.needs.states_only)
        with ExitStack() as stack:
            if isinstance(self.data, Path):
                root = stack.enter_context(open_container(self.data, parsing))
            else:
                root = group_of(self.data, "data", keeps_empty_rows=parsing.keeps_empty_rows)
            keys = self.options.named_keys() | self.needs.extras
            paths = {role: key.file for role, key in keys.items() if key.file}
            others = {
                path: stack.enter_context(open_container(path, parsing))
                for path in set(paths.values())
            }
            key_roots = {role: others[path] for role, path in paths.items()}
            request = Request(root, self.options, self.needs, key_roots, self.spool, self.episodes)
            if not any(each.needs_open_file for each in (root, *others.values())):
                self._kept.request = request
            yield request

    def _read(self, request: Request) -> Layout:
        if self._kept.layout:
            return self._kept.layout
        layout = read_layout(request)
        if layout.role == "feature_indices":
            self._kept.n_features = facts.stored_number(request, "n_features")
        if self.later:
            layout = concatenated([layout, *(each._copy() for each in self.later)], self.spool)
        if not layout.needs_open_file:
            self._kept.layout = layout
        return layout

    def _copy(self) -> Layout:
        """Its layout, in a form that needs no open file."""
        with self._layout() as layout:
            nodes = layout.found.items() if layout.needs_open_file else ()
            copies = {key: gathered(node, None, self.spool) for key, node in nodes}
            return replace(layout, found=layout.found | copies)

    def _gamma(self) -> float | None:
        with self._request() as request:
            return facts.stored_number(request, "gamma")

    @property
    def _interpreter(self) -> Interpreter:
        return Interpreter(self.options, self.spool, self._log, self.is_alone)

    def _understood(self, stored: Layout) -> tuple[Log, Interpretation]:
        kept = self._kept
        if not kept.interpretation:
            kept.interpretation = self._interpreter.interpret(stored, self.needs.horizon)
            if not kept.interpretation.layout.needs_open_file:  # as after moving its rows
                kept.layout = kept.interpretation.layout
        layout = kept.layout or stored
        # Stored checksums were taken with such a log's episodes cut apart.
        layout = replace(layout, is_grouped=True) if self.options.drop_after_terminal else layout
        return self._log(layout), kept.interpretation

    def _log(self, layout: Layout) -> Log:
        is_joined = layout.is_grouped and layout.breaks is not None
        row_axis = "first" if is_joined else self.options.row_axis
        reader = StateReader(layout.role, self._kept.n_features, row_axis, layout.is_column_major)
        log = Log(layout, reader, self.vocabulary)
        if not log.rows:
            raise InputError(f"{log.file} has no rows. Store at least one transition.")
        return log


def _blank_rows(log: Log, start: int, stop: int) -> np.ndarray:
    if isinstance(log.states, SideBySide):
        return log.states.unknown_rows(start, stop)
    return np.zeros(stop - start, bool)


def _feature_map(request: Request) -> FeatureMap | None:
    group = request.root.find("feature_map")
    return load_map(group) if isinstance(group, Group) else None
