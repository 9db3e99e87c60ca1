"""From a layout to episodes. Each stage runs its checks, has their findings resolved into the
convention, and then applies that."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pe_cli.readers.columns.log import Log
from pe_cli.readers.containers.spool import Spool
from pe_cli.readers.episodes import arrangement, segmentation
from pe_cli.readers.episodes.checks import (
    disorder,
    endings,
    flags,
    losses,
    order,
    padding,
    resets,
    reuse,
    rewards,
)
from pe_cli.readers.episodes.draft import Draft
from pe_cli.readers.episodes.findings import Finding, Resolution
from pe_cli.readers.episodes.keys import Keys
from pe_cli.readers.episodes.marks import Marks
from pe_cli.readers.episodes.motion import Motion
from pe_cli.readers.episodes.outcomes import require_one_each
from pe_cli.readers.episodes.timeline import Timeline
from pe_cli.readers.formats.buffers import flattened
from pe_cli.readers.formats.layout import Layout
from pe_cli.readers.formats.names import FLAG_ROLES
from pe_cli.readers.options import ReadOptions
from pe_cli.system.errors import InputError

Check = Callable[[Draft], Finding | None]
Stage = tuple[tuple[Check, ...], Callable[[Draft], Draft]]

FINDING_STEPS: tuple[Stage, ...] = (
    ((flags.unnamed_flags, flags.starts_inside_episodes), segmentation.delimit),
    ((padding.invalid_rows, padding.masks, flags.zeros_and_flags), segmentation.apply_masks),
    ((), segmentation.set_last_states_aside),
    ((padding.blank_runs,), segmentation.drop_padding),
    ((disorder.scattered_rows, disorder.ring), segmentation.separate_shuffled_rows),
)
UNMARKED_ENDS = (resets.repeated_terminals, resets.unmarked_time_limit), segmentation.end_at_flags
RESETS: tuple[Stage, ...] = (
    ((resets.run_on, resets.inside_episodes), segmentation.end_at_first_flags),
    ((resets.autoreset,), segmentation.drop_fake_steps),
    ((), segmentation.cut_at_time_limit),
)
FINDING_SEQUENCES: tuple[Stage, ...] = (UNMARKED_ENDS, *RESETS)
FINDING_EPISODES: tuple[Stage, ...] = (
    ((endings.late_starts,), segmentation.mark_late_starts),
    ((losses.rows_after,), segmentation.end_at_losses),
    UNMARKED_ENDS,
    ((rewards.final_rows, rewards.late_actions), segmentation.drop_final_rows),
    *RESETS,
    (
        (endings.cuts_at_horizon, endings.unknown_ends, endings.limits_as_terminals),
        segmentation.settle_ends,
    ),
    ((), segmentation.mark_losses),
    ((rewards.observed_outcome,), segmentation.end_at_horizon),
    ((endings.no_ends, rewards.copied_outcome), segmentation.drop_steps_with_no_next_state),
)
ROW_BY_ROW: tuple[Stage, ...] = (
    ((flags.unnamed_flags, padding.invalid_rows, endings.repeated_ids), segmentation.apply_masks),
    ((), segmentation.drop_padding),
    ((), segmentation.end_at_every_row),
    ((rewards.observed_outcome,), segmentation.mark_losses),
)
HINTED_ENDS = ("maybe_terminals", "maybe_timeouts")
# Where each row is an episode, nothing is read from these.
SEQUENCE_ROLES = (*FLAG_ROLES, "masks", "step", "date", "time", "env", *HINTED_ENDS)
LAST_ROW_ROLES = ("is_last", "step_type")


@dataclass(frozen=True)
class Interpretation:
    layout: Layout  # with its rows in order
    resolution: Resolution
    timeline: Timeline


@dataclass(frozen=True)
class Interpreter:
    options: ReadOptions
    spool: Spool
    log_of: Callable[[Layout], Log]
    is_alone: bool  # there is no other file, so an id that is reused comes back inside this one

    @property
    def keyed(self) -> frozenset[str]:
        return frozenset(self.options.named_keys())

    def interpret(self, layout: Layout, horizon: int | None) -> Interpretation:
        """The log's episodes, or else an error that names what is unclear and what settles it."""
        stated = Resolution(self.options.convention(layout.convention))
        is_grouped = layout.batch or layout.breaks is not None or layout.arrays(*LAST_ROW_ROLES)
        if stated.convention.one_step and not is_grouped:
            return self._row_by_row(layout, stated)
        draft, resolution = self._steps(layout, stated)
        draft, resolution = _run(FINDING_EPISODES, replace(draft, horizon=horizon), resolution)
        _require_readable_flags(draft)
        if self.options.one_step and (longest := draft.timeline.lengths.max(initial=0)) > 1:
            raise InputError(
                f"{draft.log.file} stores episodes of up to {longest} steps, which `one_step` "
                "rules out. Drop it. For the first reward alone, pass `horizon=1`."
            )
        if draft.log.outcomes:
            require_one_each(draft.log.outcomes, draft.timeline)
        return Interpretation(draft.log.layout, resolution, draft.timeline)

    def sequences(self, layout: Layout) -> Interpretation:
        """Which states follow which. Rewards and the kinds of ends do not bear on that, and the
        last row of an episode is kept."""
        stated = Resolution(self.options.convention(layout.convention))
        draft, resolution = _run(FINDING_SEQUENCES, *self._steps(layout, stated))
        _require_readable_flags(draft)
        is_told = "episode" in self.keyed or self.options.time_limit or draft.keys.counter
        if not (is_told or draft.timeline.is_delimited or draft.marks.used):
            raise InputError(
                f"{draft.log.file}: nothing shows where its episodes begin, which a policy with a "
                "memory must know. Name their column with `key='episode=COLUMN'`, or pass "
                "`key='episode=none'` if each file is one episode, with its rows in order."
            )
        return Interpretation(draft.log.layout, resolution, draft.timeline)

    def _row_by_row(self, layout: Layout, stated: Resolution) -> Interpretation:
        found = {key: node for key, node in layout.found.items() if key[0] not in SEQUENCE_ROLES}
        layout = replace(layout, found=found)
        draft = _draft(self.log_of(layout), Keys(layout), self.keyed, stated)
        draft, resolution = _run(ROW_BY_ROW, draft, stated)
        _require_readable_flags(draft)
        return Interpretation(layout, resolution, draft.timeline)

    def _steps(self, layout: Layout, stated: Resolution) -> tuple[Draft, Resolution]:
        # The columns must agree in length before any is used to order the rest.
        log = None if layout.batch else self.log_of(layout)
        layout, keys, resolution = self._arranged(layout, stated)
        log = log if log and log.layout is layout else self.log_of(layout)
        draft = _draft(log, keys, self.keyed, resolution)
        draft, resolution = _run(FINDING_STEPS, draft, resolution)
        if resolution.convention.oldest_row:
            layout = arrangement.unwound(layout, resolution.convention, self.spool)
            draft = _draft(self.log_of(layout), Keys(layout), self.keyed, resolution)
            draft, resolution = _run(FINDING_STEPS, draft, resolution)
        return draft, resolution

    def _arranged(self, layout: Layout, resolution: Resolution) -> tuple[Layout, Keys, Resolution]:
        file, convention, spool = layout.leader.file, resolution.convention, self.spool
        keys = Keys(layout, convention.time_format) if not layout.batch else None
        if layout.batch:
            resolution = resolution.resolved(disorder.time_axis(layout, convention), file, False)
            layout = flattened(layout, layout.batch, resolution.convention.time_axis or 0, spool)
        elif not keys or layout.breaks is not None:
            pass
        elif convention.envs and not keys.envs:
            if convention.envs > 1:
                layout, keys = arrangement.deinterleaved(layout, convention.envs, spool), None
        else:
            in_order, resolution = self._sorted(layout, keys, resolution)
            layout, keys = in_order, keys if in_order is layout else None
        return layout, keys or Keys(layout), resolution

    def _sorted(self, layout: Layout, keys: Keys, stated: Resolution) -> tuple[Layout, Resolution]:
        file, ids = layout.leader.file, stated.convention.episode_ids
        if ids == "reused" and self.is_alone and reuse.come_back_in_runs(keys):
            keys = keys.by_runs()
        finding = order.sorting(layout, keys, stated.convention, "step" in self.keyed)
        resolution = stated.resolved(finding, file, False)
        if not resolution.convention.sorted_by:
            return layout, resolution
        in_order = arrangement.sorted_by_keys(layout, keys, self.spool)
        if ids != "unique" and reuse.come_back_in_runs(keys):
            finding = reuse.other_units(keys, Motion(self.log_of(in_order)))
            if finding and ids == "reused":
                return self._sorted(layout, keys.by_runs(), stated)
            resolution = resolution.resolved(finding, file, False)
        return in_order, resolution


def _draft(log: Log, keys: Keys, keyed: frozenset[str], resolution: Resolution) -> Draft:
    whole = replace(Timeline.of(np.array([0]), np.array([log.rows])), dropped=log.layout.dropped)
    marks, streams = Marks.of(log, keyed), log.layout.streams
    return Draft(log, keyed, keys, Motion(log), resolution.convention, marks, whole, streams)


def _run(
    stages: tuple[Stage, ...], draft: Draft, resolution: Resolution
) -> tuple[Draft, Resolution]:
    for checks, apply in stages:
        for check in checks:
            if len(draft.timeline.starts) and (finding := check(draft)):
                resolution = resolution.resolved(finding, draft.log.file, draft.states_its_rows)
                draft = replace(draft, convention=resolution.convention)
        draft = apply(draft)
    return draft, resolution


def _require_readable_flags(draft: Draft) -> None:
    """Only in the rows that are used: padding may hold anything."""
    delay = int(draft.convention.reward_timing == "arriving")
    for mark in draft.marks.used:
        rows = mark.unreadable
        for row in rows[draft.timeline.stretch_of(rows - delay) >= 0][:1].tolist():
            values = mark.column.stored(row, row + 1)
            mark.column.refuse(np.ones(1, bool), values, row, "A flag must be 0 or 1.")
