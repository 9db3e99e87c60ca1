"""Applying a convention to a log, a step at a time. Nothing here weighs evidence."""

from dataclasses import replace

import numpy as np

from pe_cli.data.row_sets import among, union, without
from pe_cli.readers.columns.dense import SideBySide
from pe_cli.readers.episodes.draft import Draft
from pe_cli.readers.episodes.marks import rows_of
from pe_cli.readers.episodes.motion import blank_rows, unmarked_resets
from pe_cli.readers.episodes.timeline import Timeline, runs_of
from pe_cli.readers.formats.buffers import PADDING
from pe_cli.system.errors import InputError

RUN_ON = "after their episode's end"
FAKE_STEPS = "fake steps of an automatic reset"
AFTER_LOSS = "after their episode was lost"
NO_NEXT_STATE = "cut off with no next state"


def delimit(draft: Draft) -> Draft:
    """Split the rows wherever something other than a flag for an end does."""
    log, keys, marks, layout = draft.log, draft.keys, draft.marks, draft.log.layout
    streams = union(layout.streams, *(env.changes for env in keys.envs))
    # One id for all the rows names an episode, unless the flags show that there are several.
    is_one = not (marks.ends < log.rows - 1).any() and not draft.convention.time_limit
    named = [ids.changes for ids in keys.episodes if len(ids.changes) or is_one]
    named += [] if layout.breaks is None else [layout.breaks]
    marked = [mark.rows + 1 for mark in (marks.is_last, marks.last_rows) if mark]
    marked += [rows for rows in (rows_of(marks.is_first), keys.restarts) if len(rows)]
    timeline = draft.timeline.split(np.concatenate([streams, *named, *marked]))
    midway, knows_starts = among(timeline.starts, layout.midway), bool(len(rows_of(marks.is_first)))
    if knows_starts:
        midway = ~among(timeline.starts, rows_of(marks.is_first))
        if layout.array("resets") and not len(layout.midway):  # it need not mark every start
            midway[: None if named else 1] = False
    has_several = (
        len(timeline.starts) > 1 or layout.is_grouped or log.rows < 2 or bool(keys.episodes)
    )
    timeline = replace(
        timeline,
        midway=midway,
        is_delimited=bool(named or marked) and has_several,
        is_named=bool(named),
        knows_starts=knows_starts or keys.first_step is not None,
    )
    return replace(draft, timeline=timeline, streams=streams)


def apply_masks(draft: Draft) -> Draft:
    """Leave out the rows that are marked as not real, and take in the zeros that mark true ends."""
    marks, timeline, masks = draft.marks, draft.timeline, draft.convention.masks
    for padding in filter(None, (marks.invalid, marks.masks if masks == "padding" else None)):
        timeline = timeline.without(padding.rows, PADDING)
    if zeros := marks.not_dones or (marks.masks if masks == "ends" else None):
        flags = marks.terminals
        if flags and not zeros.is_keyed and not among(zeros.rows, flags.rows).all():
            # The zeros mark every end, in the flag's row or the one before.
            others = replace(zeros, rows=without(zeros.rows, flags.rows - 1))
            marks = replace(marks, dones=(*marks.dones, others))
        else:  # the flags mark every end, and the zeros the true ones
            marks = replace(marks, terminals=zeros, dones=(*marks.dones, *filter(None, [flags])))
    return replace(draft, marks=marks, timeline=timeline)


def set_last_states_aside(draft: Draft) -> Draft:
    """Those that the layout stores beyond each episode's steps."""
    log, timeline, finals = draft.log, draft.timeline, draft.log.layout.finals
    has_final = timeline.ends_on(finals)
    has_extra_state = (timeline.stops == log.rows) & (log.states.rows > log.rows)
    timeline = timeline.followed(has_final | has_extra_state)
    return replace(
        draft,
        marks=draft.marks.with_ends(lambda rows: without(rows, finals)),
        timeline=timeline.trimmed(timeline.starts, timeline.stops - has_final),
    )


def padding_runs(draft: Draft) -> tuple[Timeline, np.ndarray]:
    """The runs of rows that hold nothing, and which of them close a stream or a padded episode."""
    log, ends, timeline = draft.log, draft.marks.ends, draft.timeline
    blank = without(blank_rows(log), ends)
    runs = Timeline.of(*runs_of(blank[timeline.stretch_of(blank) >= 0]))
    edges = union(timeline.starts, timeline.stops)
    # Episodes that were padded to one length, and then put end to end.
    if len(ends) and not log.rows % len(ends):
        length = log.rows // len(ends)
        stops = length * np.arange(1, len(ends) + 1)
        reach = np.append(runs.stops, 0)[runs.stretch_of(ends + 1)]
        if (
            (stops - length <= ends) & (ends < stops) & (np.maximum(reach, ends + 1) >= stops)
        ).all():
            edges = union(edges, stops)
    runs = runs.split(edges)
    return runs, among(runs.stops, edges)


def drop_padding(draft: Draft) -> Draft:
    timeline, log = draft.timeline, draft.log
    if draft.convention.padding == "zeros":
        runs, closes = padding_runs(draft)
        runs = runs.trimmed(runs.starts, np.where(closes, runs.stops, runs.starts))
        timeline = timeline.without(np.flatnonzero(runs.kept(0, log.rows)), PADDING)
    # In arrays with room for last states, the first row of padding holds one.
    has_room = bool(len(log.layout.finals)) and not log.layout.is_grouped
    return replace(draft, timeline=timeline.followed(has_room))


def separate_shuffled_rows(draft: Draft) -> Draft:
    if not draft.convention.shuffled:
        return draft
    if draft.log.next_states is None:
        raise InputError(f"{draft.log.file} has no next states, so shuffled rows cannot be used.")
    timeline = draft.timeline.split(np.arange(draft.log.rows))
    midway = ~among(timeline.starts, rows_of(draft.marks.is_first))
    midway &= bool(len(rows_of(draft.marks.is_first)))
    return replace(draft, timeline=replace(timeline, midway=midway))


def end_at_every_row(draft: Draft) -> Draft:
    timeline = draft.timeline.split(np.arange(draft.log.rows))
    terminated = np.ones(len(timeline.starts), bool)
    return replace(draft, timeline=replace(timeline, terminated=terminated, is_named=True))


def mark_late_starts(draft: Draft) -> Draft:
    timeline, counter = draft.timeline, draft.keys.counter
    if draft.convention.late_starts != "midway" or not counter:
        return draft
    firsts = counter.at(timeline.starts)
    return replace(draft, timeline=replace(timeline, midway=firsts > firsts.min()))


def end_at_losses(draft: Draft) -> Draft:
    """Leave one flag in each lost episode, on its last row."""
    mark, timeline = draft.marks.censored, draft.timeline
    if not mark or not timeline.is_delimited:
        return draft
    is_lost = among(np.arange(len(timeline.starts)), timeline.stretch_of(mark.rows))
    stops = timeline.stops if draft.convention.lost_at else timeline.up_to_first(mark.rows)
    # The visit that was missed may have a row, with nothing done. The step before led there.
    is_missed = is_lost & (stops - 1 > timeline.starts)
    if draft.convention.reward_timing != "arriving" and is_missed.any():
        is_missed[is_missed] = _hold_no_step(draft, stops[is_missed] - 1)
        stops = stops - is_missed
    marks = replace(draft.marks, censored=replace(mark, rows=stops[is_lost] - 1))
    timeline = timeline.trimmed(timeline.starts, stops, AFTER_LOSS)
    return replace(draft, marks=marks, timeline=timeline)


def _hold_no_step(draft: Draft, rows: np.ndarray) -> np.ndarray:
    is_blank, log = among(rows, rows_of(draft.marks.is_last)), draft.log
    if isinstance(column := log.actions or log.states, SideBySide):
        gaps = [part.gaps(0, log.rows)[rows].all(axis=1) for part in column.parts.values()]
        is_blank |= np.all(gaps, axis=0)
    return is_blank


def mark_losses(draft: Draft) -> Draft:
    if not (mark := draft.marks.censored):
        return draft
    terminated = draft.timeline.terminated | draft.timeline.ends_on(mark.rows)
    return replace(draft, timeline=replace(draft.timeline, terminated=terminated, losses=mark.rows))


def end_at_flags(draft: Draft) -> Draft:
    """For a log that nothing else delimits."""
    log, marks, timeline, convention = draft.log, draft.marks, draft.timeline, draft.convention
    if timeline.is_delimited:
        return draft
    if convention.drop_after_terminal and (marks.has_timeouts or convention.time_limit):
        # Only a timeout resets the environment, as in Antmaze.
        has_flags, limit = marks.has_timeouts, convention.time_limit
        resets = rows_of(marks.timeouts) + 1 if has_flags else np.arange(0, log.rows, limit)
        return replace(draft, timeline=replace(timeline.split(resets), is_delimited=True))
    timeline = timeline.split(marks.ends + 1)
    if log.next_states and (convention.time_limit or convention.ends):
        timeline = timeline.split(unmarked_resets(log))
    return replace(draft, timeline=timeline)


def drop_final_rows(draft: Draft) -> Draft:
    """Where an episode's last row only holds its final state, its flags move up a row."""
    timeline, convention = draft.timeline, draft.convention
    are_late = convention.reward_timing == "arriving"
    if not (convention.final_rows or are_late):
        return draft

    def moved(rows: np.ndarray) -> np.ndarray:
        moves = among(rows, timeline.stops - 1) | are_late
        return union((rows - moves)[~(moves & among(rows, timeline.starts))])

    marks, stops = draft.marks.with_ends(moved), timeline.stops - 1
    if marks.censored and are_late:
        marks = replace(marks, censored=replace(marks.censored, rows=moved(marks.censored.rows)))
    elif marks.censored:  # a lost episode has no final state
        stops = stops + timeline.ends_on(marks.censored.rows)
    shorter = timeline.followed(True).trimmed(timeline.starts, stops)
    return replace(draft, marks=marks, timeline=shorter)


def end_at_first_flags(draft: Draft) -> Draft:
    """Flags inside a delimited episode are followed by run-on, or else by a reset."""
    timeline, drops = draft.timeline, draft.convention.drop_after_terminal
    if not timeline.is_delimited or drops is None:
        return draft
    if not drops:
        return replace(draft, timeline=timeline.split(draft.marks.ends + 1))
    stops = draft.first_flags()
    timeline = timeline.followed(stops < timeline.stops).trimmed(timeline.starts, stops, RUN_ON)
    return replace(draft, timeline=timeline)


def drop_fake_steps(draft: Draft) -> Draft:
    """Gymnasium's vector environments spend a step on each reset."""
    if draft.convention.autoreset != "next-step":
        return draft
    timeline = draft.timeline.followed(is_followed := draft.is_followed)
    starts = timeline.starts + np.roll(is_followed, 1)
    return replace(draft, timeline=timeline.trimmed(starts, timeline.stops, FAKE_STEPS))


def cut_at_time_limit(draft: Draft) -> Draft:
    """A longer stretch holds episodes whose timeouts were not marked."""
    timeline, convention, limit = draft.timeline, draft.convention, draft.convention.time_limit
    if not limit or not len(long := np.flatnonzero(timeline.lengths > limit)):
        return draft
    if timeline.is_delimited or draft.marks.has_timeouts:
        raise InputError(
            f"{draft.log.file} has an episode of {timeline.lengths.max()} steps, which "
            f"`time_limit={limit}` rules out. Correct the limit."
        )
    # A fake step or a row for the final state may follow each timeout.
    gap = int(convention.autoreset == "next-step" or convention.reward_timing == "arriving")
    cuts = [np.arange(timeline.starts[each], timeline.stops[each], limit + gap) for each in long]
    timeline = timeline.split(np.concatenate(cuts))
    stops = np.minimum(timeline.stops, timeline.starts + limit)
    timeline = timeline.followed(timeline.lengths > limit).trimmed(timeline.starts, stops)
    return replace(draft, timeline=timeline)


def unflagged_ends(draft: Draft) -> np.ndarray:
    """For each stretch, whether it is over, with no flag set for a terminal or a timeout."""
    marks, timeline, convention = draft.marks, draft.timeline, draft.convention
    stated = marks.terminals, marks.timeouts, marks.censored
    is_stated = timeline.ends_on(union(*map(rows_of, stated)))
    is_told = bool(convention.time_limit or convention.ends)
    # Where a log just stops, that alone says nothing of how its episode would have ended.
    stops_short = among(
        timeline.stops + timeline.has_next, np.append(draft.streams, draft.log.rows)
    )
    is_delimited = timeline.is_delimited & (~stops_short | is_told)
    is_reset = ~stops_short & bool(convention.time_limit) & (not marks.timeouts)
    return ~is_stated & (timeline.ends_on(marks.ends) | is_delimited | is_reset)


def settle_ends(draft: Draft) -> Draft:
    """Whether each episode truly ended, or was only cut off."""
    marks, timeline, convention = draft.marks, draft.timeline, draft.convention
    is_true, is_open = timeline.ends_on(rows_of(marks.terminals)), unflagged_ends(draft)
    # Beside a column of terminals, an end that it does not flag is a cut, and the other way round.
    is_implied = is_open & (not marks.terminals)
    is_done = is_implied & timeline.ends_on(marks.ends)
    if convention.ends:
        is_true |= is_open & (convention.ends == "terminal")
        is_true |= is_done & marks.has_timeouts
    else:
        is_true |= is_implied if convention.time_limit else is_done
    if limit := convention.time_limit:
        is_cut = timeline.ends_on(rows_of(marks.timeouts)) | (not marks.has_timeouts)
        is_true &= ~((timeline.lengths >= limit) & is_cut)
    return replace(draft, timeline=replace(timeline, terminated=is_true))


def lack_next_states(draft: Draft) -> np.ndarray:
    """For each stretch, whether the state that it ended in is unknown."""
    timeline, convention = draft.timeline, draft.convention
    if not draft.log.next_states:
        return ~timeline.has_next
    was_reset = timeline.ends_on(draft.marks.ends) | (timeline.lengths == convention.time_limit)
    return was_reset & (convention.autoreset == "same-step")


def end_at_horizon(draft: Draft) -> Draft:
    """Nothing counts after it, so the last step needs no next state."""
    timeline = draft.timeline
    is_cut = (timeline.lengths == draft.convention.cut_at_horizon) & ~timeline.terminated
    timeline = replace(
        timeline, terminated=timeline.terminated | is_cut, at_horizon=int(is_cut.sum())
    )
    return replace(draft, timeline=timeline)


def drop_steps_with_no_next_state(draft: Draft) -> Draft:
    timeline = draft.timeline
    stops = timeline.stops - (lack_next_states(draft) & ~timeline.terminated)
    return replace(draft, timeline=timeline.trimmed(timeline.starts, stops, NO_NEXT_STATE))
