"""What environments put between episodes: rows that run on past an end, resets that nothing marks,
and the fake steps of an automatic reset."""

import numpy as np

from pe_cli.data.row_sets import among, union, without
from pe_cli.readers.episodes.draft import Draft
from pe_cli.readers.episodes.findings import Finding
from pe_cli.readers.episodes.marks import rows_of
from pe_cli.readers.episodes.motion import LEAST_ENDS, LEAST_PAIRS, Motion
from pe_cli.readers.episodes.timeline import Timeline

SURE_DEPENDENCE = 5.0  # standard deviations
PERMUTATIONS = 30


def repeated_terminals(draft: Draft) -> Finding | None:
    """In a log that nothing delimits, where only the timeouts may be resets, as in Antmaze."""
    marks, convention, drops = draft.marks, draft.convention, draft.convention.drop_after_terminal
    if draft.timeline.is_delimited or not marks.terminals or drops is False:
        return None
    terminals = without(
        marks.terminals.rows, union(draft.timeline.stops - 1, rows_of(marks.timeouts))
    )
    repeated = terminals[among(terminals + 1, marks.terminals.rows)]
    has_resets = marks.has_timeouts or bool(convention.time_limit)
    if drops and len(terminals):
        jumps = draft.motion.jumps(terminals, draft.usual_rows)
        if has_resets and not jumps:
            return None
        why = "its states jump after terminals, as at a reset" if jumps else "it marks no timeouts"
        return Finding(
            f"`drop_after_terminal` would drop whole episodes, since {why}", "Leave it out."
        )
    if not has_resets or len(repeated) < LEAST_ENDS:
        return None
    if draft.motion.jumps(repeated, draft.usual_rows) is not False:
        return None
    return Finding(
        f"{len(repeated)} terminals are followed by another with no reset between, as in Antmaze",
        "Pass `drop_after_terminal` to end each episode at its first, or "
        "`drop_after_terminal=False` if they are episodes of one step.",
    )


def unmarked_time_limit(draft: Draft) -> Finding | None:
    """An age at which states jump, again and again."""
    marks, motion = draft.marks, draft.motion
    marks_cuts = marks.has_timeouts or marks.dones or "timeouts" in draft.keyed
    if (
        draft.timeline.is_delimited
        or draft.log.next_states
        or marks_cuts
        or draft.convention.time_limit
    ):
        return None
    if not (limit := _age_of_jumps(motion, draft.timeline.split(marks.ends + 1))):
        return None
    return Finding(
        f"the state jumps after every {limit} steps, but no timeout is marked",
        f"Pass `time_limit={limit}`, or `key='timeouts=none'` if those are ordinary steps.",
    )


def run_on(draft: Draft) -> Finding | None:
    """Rows of a delimited episode that come after its first flag."""
    timeline = draft.timeline
    if not timeline.is_delimited or draft.convention.drop_after_terminal is not None:
        return None
    stops = draft.first_flags()
    if not (goes_on := stops < timeline.stops).any():
        return None
    extra = Timeline.of(stops[goes_on], timeline.stops[goes_on])
    # A flag that is set on all of an episode's rows may just say how it will end.
    turns_on = (stops - timeline.starts > 1)[goes_on].any()
    evidence = f"{np.count_nonzero(goes_on)} episodes go on after a flag that ends them"
    if turns_on and _hold_no_steps(draft, extra):
        return Finding(f"{evidence}, with no new steps", settles={"drop_after_terminal": True})
    return Finding(
        evidence,
        "If each flag ends an episode of its own, pass `drop_after_terminal=False`. If the rows "
        "after the first flag are no steps, pass `drop_after_terminal` to drop them. If the flags "
        "only say how an episode turned out, leave them out, as with `key='terminals=none'`, and "
        "pass `ends`.",
    )


def _hold_no_steps(draft: Draft, extra: Timeline) -> bool:
    """They are final states, or padding, or copies of the last step."""
    log, ends, motion = draft.log, draft.marks.ends, draft.motion
    rows = np.flatnonzero(extra.kept(0, log.rows))
    rewards = np.nan_to_num(log.rewards.stored(0, log.rows)) if log.rewards else np.zeros(log.rows)
    is_flagged, seen = among(rows, ends), motion.seen(rows, 0)
    if log.layout.is_grouped and is_flagged.all():  # recording went on after a success
        return True
    states = motion.states[seen]
    are_still = (states.distances(motion.states[seen - 1]) == 0) | (states.row_sums(np.abs) == 0)
    if rewards[rows].any():
        are_copies = is_flagged.all() and (rewards[rows] == rewards[rows - 1]).all()
        return bool(are_copies and are_still.all() and not draft.keys.steps)
    return bool((are_still | among(seen, extra.starts)).all())


def inside_episodes(draft: Draft) -> Finding | None:
    """Resets inside what the ids call one episode, where no column of steps vouches for it."""
    keys, motion = draft.keys, draft.motion
    if not keys.episodes or keys.steps or not draft.log.next_states or not draft.timeline.is_named:
        return None
    if "episode" in draft.keyed and "next_observations" in draft.keyed:
        return None
    usual = draft.usual_rows
    breaks = usual[~motion.chained(usual)]
    if not motion.jumps(breaks, usual):
        return None
    return Finding(
        f"inside episodes of '{keys.episodes[0].array.name}', {len(breaks)} rows have a next state "
        "far from the following row's state",
        "If those are resets, pass `key='episode=none'`. If steps are missing there, name a column "
        "that orders the rows with `key='step=NAME'`.",
    )


def autoreset(draft: Draft) -> Finding | None:
    """Gymnasium's vector environments spend a fake step on each reset, or else log the state after
    the reset in place of the final one."""
    log, motion, convention, timeline = draft.log, draft.motion, draft.convention, draft.timeline
    if convention.autoreset or convention.shuffled or log.layout.is_grouped:
        return None
    lasts = motion.seen(timeline.stops[draft.is_followed] - 1, 2)
    if not len(lasts) or (log.next_states and not motion.chained(lasts).all()):
        return None
    usual = without(motion.inner_rows(timeline), lasts + 1)
    is_fake = _are_fake(draft, lasts, usual)
    evidence = f"the {len(lasts)} rows after an end earn nothing"
    remedy = "If an automatic reset logged them as fake steps, pass `autoreset='next-step'`, and "
    if not log.next_states:
        if len(lasts) < LEAST_ENDS:
            return None
        if motion.ids is None:
            is_odd = is_fake and motion.jumps(lasts, usual) is False
        else:
            is_odd = is_fake or _hold_final_states(draft, motion.ids, lasts)
        evidence += ", and episodes seem to begin only after them"
        return Finding(evidence, f"{remedy}otherwise `autoreset='none'`.") if is_odd else None
    if is_fake or (is_fake is None and not draft.states_its_rows):
        return Finding(
            f"{evidence}, and start from the state that an episode ended in",
            f"{remedy}otherwise `autoreset='same-step'`.",
            settles={"autoreset": "next-step"} if is_fake else {},
            changes_rows=True,
            is_hint=len(lasts) < LEAST_ENDS and (not is_fake or draft.states_its_rows),
        )
    cuts = without(lasts, rows_of(draft.marks.terminals))
    if not len(cuts) and not convention.time_limit:
        return None
    # A logger that hides the final state at a terminal does so at a timeout too.
    jumps = motion.jumps(lasts, usual) or motion.jumps(cuts, usual)
    if not jumps and (jumps is False or len(cuts) < LEAST_ENDS):
        return None
    return Finding(
        "each timeout's next state is the first state of the next episode",
        "If that is the state after a reset, pass `autoreset='same-step'`. If the environment ran "
        "on, pass `autoreset='none'`.",
        settles={"autoreset": "same-step"} if jumps else {},
        changes_rows=True,
        is_hint=not jumps and log.layout.role != "observations",  # features need not move smoothly
    )


def _are_fake(draft: Draft, lasts: np.ndarray, usual: np.ndarray) -> bool | None:
    """Of the rows after `lasts`. None if the log does not tell."""
    motion, firsts = draft.motion, lasts + 1
    if not _are_idle(draft, firsts):
        return False
    if (resets_after := motion.jumps(firsts, usual)) is False:
        return False
    # The log's own first step is no fake, so real first steps would be like it.
    if motion.rewards[0] and motion.are_unlikely_zeros(firsts):
        return True
    if motion.ids is None:
        resets_before = motion.jumps(lasts, usual)
        return None if bool(resets_after) == bool(resets_before) else bool(resets_after)
    # A timeout's final state may be any state, but a terminal's is none that episodes start in.
    after_terminals = firsts[among(lasts, rows_of(draft.marks.terminals))]
    firsts = after_terminals if len(after_terminals) >= LEAST_ENDS else firsts
    on, after = (
        np.count_nonzero(motion.ids[rows] == motion.ids[0]) for rows in (firsts, firsts + 1)
    )
    if on == 0 and after >= LEAST_ENDS:
        return True
    return False if on > after else None


def _are_idle(draft: Draft, rows: np.ndarray) -> bool:
    return not draft.motion.rewards[rows].any() and not among(rows, draft.marks.ends).any()


def _hold_final_states(draft: Draft, ids: np.ndarray, lasts: np.ndarray) -> bool:
    """Of the rows after `lasts`, where states are discrete."""
    firsts, motion = lasts + 1, draft.motion
    if not _are_idle(draft, firsts):
        return False
    # The log's own first step is no fake, so real first steps would be like it.
    if motion.rewards[0] and motion.are_unlikely_zeros(firsts):
        return True
    # A reset forgets the state before it.
    if _dependence(ids, lasts) > SURE_DEPENDENCE > 2 * _dependence(ids, firsts):
        return True
    if (ids[firsts + 1] == ids[0]).all() and 2 * np.mean(ids[firsts] == ids[0]) < 1:
        return True
    # No step starts from a terminal state. States for starts alone would include the log's first.
    finals = firsts[among(lasts, rows_of(draft.marks.terminals))]
    others = np.delete(ids, union(0, draft.timeline.starts[draft.timeline.starts < len(ids)]))
    is_apart = len(finals) >= LEAST_ENDS and not np.isin(ids[finals], others).any()
    return is_apart and ids[0] in others


def _dependence(ids: np.ndarray, rows: np.ndarray) -> float:
    """How much more often these rows repeat a pair of a state and the following one than they
    would by chance, in standard deviations."""
    before, after, rng = ids[rows] * (ids.max() + 1), ids[rows + 1], np.random.default_rng(0)
    pairings = (after, *(rng.permutation(after) for _ in range(PERMUTATIONS)))
    own, *others = ((np.unique_counts(before + each).counts ** 2).sum() / 2 for each in pairings)
    return (own - np.mean(others)) / np.sqrt(np.var(others) + 1)


def _age_of_jumps(motion: Motion, timeline: Timeline) -> int | None:
    rows = motion.inner_rows(timeline)
    if len(rows) < LEAST_PAIRS:
        return None
    ages = rows + 1 - timeline.starts[timeline.stretch_of(rows)]
    if motion.ids is None:
        sizes = motion.step_sizes(rows, rows + 1, rows)
        is_odd = sizes > 2 * np.quantile(sizes, 0.8)
    else:
        is_odd = among(motion.ids[rows + 1], motion.ids[motion.seen(timeline.starts, 0)])
    odd, every = np.bincount(ages, is_odd), np.bincount(ages)
    for age in np.flatnonzero(odd > 0.5 * every).tolist():
        count = every[age::age].sum()
        if age > 2 and count >= 4 and odd[age::age].sum() >= 0.75 * count:
            jumping = rows[ages % age == 0]
            is_cycle = len(np.unique(motion.points[jumping], axis=0)) == 1
            return age if not is_cycle and motion.jumps(jumping, rows) else None
    return None
