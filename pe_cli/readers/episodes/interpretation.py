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
FINDING_EPISODES: tuple[Stage, ...] = (
    ((endings.late_starts,), segmentation.mark_late_starts),
    ((losses.rows_after,), segmentation.end_at_losses),
    ((resets.repeated_terminals, resets.unmarked_time_limit), segmentation.end_at_flags),
    ((rewards.final_rows, rewards.late_actions), segmentation.drop_final_rows),
    ((resets.run_on, resets.inside_episodes), segmentation.end_at_first_flags),
    ((resets.autoreset,), segmentation.drop_fake_steps),
    ((), segmentation.cut_at_time_limit),
    (
        (endings.cuts_at_horizon, endings.unknown_ends, endings.limits_as_terminals),
        segmentation.settle_ends,
    ),
    ((), segmentation.mark_losses),
    ((), segmentation.end_at_horizon),
    ((endings.no_ends, rewards.copied_outcome), segmentation.drop_steps_with_no_next_state),
)
ROW_BY_ROW: tuple[Stage, ...] = (
    ((flags.unnamed_flags, padding.invalid_rows, endings.repeated_ids), segmentation.apply_masks),
    ((), segmentation.drop_padding),
    ((), segmentation.end_at_every_row),
    ((), segmentation.mark_losses),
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


def interpret(
    layout: Layout,
    options: ReadOptions,
    horizon: int | None,
    spool: Spool,
    log_of: Callable[[Layout], Log],
) -> Interpretation:
    """The log's episodes, or else an error that names what is unclear and what settles it."""
    keyed = frozenset(options.named_keys())
    stated = Resolution(options.convention(layout.convention))
    stores_episodes = layout.batch or layout.breaks is not None or layout.arrays(*LAST_ROW_ROLES)
    if stated.convention.one_step and not stores_episodes:
        return _row_by_row(layout, stated, keyed, log_of)
    # The columns must agree in length before any is used to order the rest.
    log = None if layout.batch else log_of(layout)
    layout, keys, resolution = _arranged(layout, stated, keyed, spool)
    log = log if log and log.layout is layout else log_of(layout)
    draft, resolution = _run(FINDING_STEPS, _draft(log, keys, keyed, resolution), resolution)
    if resolution.convention.oldest_row:
        layout = arrangement.unwound(layout, resolution.convention, spool)
        draft = _draft(log_of(layout), Keys(layout), keyed, resolution)
        draft, resolution = _run(FINDING_STEPS, draft, resolution)
    draft, resolution = _run(FINDING_EPISODES, replace(draft, horizon=horizon), resolution)
    _require_readable_flags(draft)
    if options.one_step and (longest := draft.timeline.lengths.max(initial=0)) > 1:
        raise InputError(
            f"{draft.log.file} stores episodes of up to {longest} steps, which `one_step` rules "
            "out. Drop it. For the first reward alone, pass `horizon=1`."
        )
    if draft.log.outcomes:
        require_one_each(draft.log.outcomes, draft.timeline)
    return Interpretation(layout, resolution, draft.timeline)


def _row_by_row(
    layout: Layout, stated: Resolution, keyed: frozenset[str], log_of: Callable[[Layout], Log]
) -> Interpretation:
    found = {key: node for key, node in layout.found.items() if key[0] not in SEQUENCE_ROLES}
    layout = replace(layout, found=found)
    draft = _draft(log_of(layout), Keys(layout), keyed, stated)
    draft, resolution = _run(ROW_BY_ROW, draft, stated)
    _require_readable_flags(draft)
    return Interpretation(layout, resolution, draft.timeline)


def _arranged(
    layout: Layout, resolution: Resolution, keyed: frozenset[str], spool: Spool
) -> tuple[Layout, Keys, Resolution]:
    file, convention = layout.leader.file, resolution.convention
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
        finding = order.sorting(layout, keys, convention, "step" in keyed)
        resolution = resolution.resolved(finding, file, False)
        if resolution.convention.sorted_by:
            layout, keys = arrangement.sorted_by_keys(layout, keys, spool), None
    return layout, keys or Keys(layout), resolution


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
