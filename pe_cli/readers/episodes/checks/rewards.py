"""Which step a row's reward and action belong to."""

import numpy as np

from pe_cli.readers.columns.dense import Vector
from pe_cli.readers.episodes.draft import Draft
from pe_cli.readers.episodes.findings import Finding
from pe_cli.readers.episodes.marks import rows_of
from pe_cli.readers.episodes.motion import LEAST_ENDS, UNLIKELY

RARE_MATCH = 1e-3
TIMING = (
    "Pass `reward_timing='arriving'` if a row's reward came on reaching its state, as in dm_env "
    "and Dreamer, or `reward_timing='leaving'` if it came after its action"
)


def final_rows(draft: Draft) -> Finding | None:
    """A row for the final state leaves one reward with no step. That one is blank or zero: on the
    last row if rewards are for leaving a state, and on the first if for arriving."""
    log, motion, timeline, convention = draft.log, draft.motion, draft.timeline, draft.convention
    is_first, is_last, stated = draft.marks.is_first, draft.marks.is_last, convention.reward_timing
    has_next_states = log.next_states or len(log.layout.finals)
    if convention.final_rows or stated == "arriving" or (has_next_states and not stated):
        return None
    if stated and is_last:
        return _found("leaving", f"'{is_last.name}' marks rows for final states")
    whole = (timeline.stops <= motion.size) & ~timeline.midway
    whole &= timeline.ends_on(is_last.rows) if is_last else timeline.stops < log.rows
    whole &= ~timeline.ends_on(rows_of(draft.marks.censored))
    firsts, lasts = timeline.starts[whole], timeline.stops[whole] - 1
    for timing, place, rows in (("leaving", "last", lasts), ("arriving", "first", firsts)):
        is_enough = len(rows) > (0 if is_last else 1) and stated in (None, timing)
        if is_enough and np.isnan(motion.stored_rewards[rows]).all() and _hold_no_text(draft, rows):
            evidence = f"each episode's {place} reward is blank"
            if timing == "leaving" or is_last or is_first or not draft.states_its_rows:
                return _found(timing, evidence)
            return Finding(
                evidence,
                "If a row's reward came on reaching its state, pass `reward_timing='arriving'`. If "
                "the column holds one outcome for each episode, name it with "
                "`key='final_reward=NAME'`. If those steps earned nothing, fill in 0.",
            )
    first_is_zero, last_is_zero = (not motion.rewards[rows].any() for rows in (firsts, lasts))
    if is_last and len(is_last.rows):
        evidence = f"'{is_last.name}' marks rows for final states"
        # A sparse reward comes with the last step.
        earned = np.count_nonzero(motion.rewards[lasts - 1])
        is_sparse = earned >= max(LEAST_ENDS, np.count_nonzero(motion.rewards) / 2)
        if last_is_zero and (
            not first_is_zero or is_sparse or not len(firsts) or not motion.rewards.any()
        ):
            return _found("leaving", evidence)
        if first_is_zero and not last_is_zero and log.layout.array("step_type"):
            return _found("arriving", evidence)
        return Finding(
            f"{evidence}, but the rewards do not show which of them are dummies",
            f"{TIMING}, as in RLDS. If those rows are steps like any other, pass "
            f"`key='dones={is_last.name}'`.",
        )
    if (
        is_first
        and not stated
        and first_is_zero
        and len(firsts)
        and motion.are_unlikely_zeros(firsts)
    ):
        return Finding(
            f"the reward is 0 on every row that '{is_first.name}' marks, so the rewards may be one "
            "row late",
            f"{TIMING}.",
        )
    return None


def _hold_no_text(draft: Draft, rows: np.ndarray) -> bool:
    rewards = draft.log.rewards
    return not rewards or not any(map(rewards.array.written, rows.tolist()))


def late_actions(draft: Draft) -> Finding | None:
    """Dreamer logs the action that led to a state, and zero or a blank where there was none."""
    actions, motion, timeline = draft.log.actions, draft.motion, draft.timeline
    if (
        not actions
        or draft.convention.reward_timing != "arriving"
        or draft.convention.action_timing
    ):
        return None
    taken = np.hstack([part.stored(0, motion.size) for part in actions.parts.values()])
    firsts, lasts = (taken[motion.seen(rows, 0)] for rows in (timeline.starts, timeline.stops - 1))
    if np.nan_to_num(firsts).any() or not np.nan_to_num(lasts).any():
        return None
    # Zero is no dummy if it is also an action like any other.
    later = np.delete(taken, motion.seen(timeline.starts, 0), axis=0)
    is_dummy = np.isnan(firsts).all() or later.any(axis=1).all()
    return Finding(
        "each episode's first action is blank or zero",
        "Pass `action_timing='arriving'` if a row holds the action that led to its state, as in "
        "Dreamer, or `action_timing='leaving'` if it holds the one taken there.",
        settles={"action_timing": "arriving"} if is_dummy else {},
    )


def copied_outcome(draft: Draft) -> Finding | None:
    """Rewards or metrics that differ between episodes, and never within one."""
    log = draft.log
    if draft.convention.reward_timing or log.layout.role != "observations":
        return None
    metrics = () if log.outcomes else log.annotations.metrics.values()
    for column in filter(None, (log.rewards, *metrics)):
        if not _is_copied(draft, column):
            continue
        name = column.array.name
        once = f"pass `key='final_reward={name}'` in place of any key for the rewards"
        if column is not log.rewards:
            once = "keep it on each episode's last row, with 0 on the others"
        return Finding(
            f"'{name}' differs between episodes but never within one, so it may be one outcome "
            "that was copied onto every row",
            f"To count it once, {once}. If every step earns it, pass `reward_timing='leaving'`.",
        )
    return None


def _is_copied(draft: Draft, column: Vector) -> bool:
    timeline = draft.timeline
    stops = timeline.stops - timeline.is_lost  # a lost step's cell may hold anything
    timeline = timeline.trimmed(timeline.starts, stops)
    for rows in (draft.motion.size, draft.log.rows):  # most logs are told from their first rows
        values, goes_on = column.stored(0, rows), timeline.kept(0, rows)
        goes_on[timeline.stops[timeline.stops <= rows] - 1] = False
        pairs = np.flatnonzero(goes_on[:-1])
        if not len(pairs) or (values[pairs] != values[pairs + 1]).any():
            return False
    if column.array.in_table:  # a join copies outcomes, so even a few episodes are asked about
        return len(np.unique(values[pairs])) > 1
    return _log_chance(values[pairs]) <= np.log(UNLIKELY)


def _log_chance(values: np.ndarray) -> float:
    """That values drawn afresh would all match these. One that is nearly all proves little."""
    counts = np.unique(values, return_counts=True)[1]
    return float(counts @ np.log(counts / len(values)))


def observed_outcome(draft: Draft) -> Finding | None:
    """In one-step logs. A model would read the reward off that column, and see no action matter."""
    log, motion = draft.log, draft.motion
    if draft.convention.reward_timing:
        return None
    column, timeline = log.rewards or log.outcomes, draft.timeline
    is_one_step = timeline.terminated.all() and timeline.lengths.max() == 1
    if not (column and log.actions and is_one_step and (space := log.space("observations"))):
        return None
    rewards = np.nan_to_num(column.stored(0, motion.size))
    is_copy = (motion.states.algebra() == rewards[:, None]).all(axis=0)
    if not is_copy.any() or _log_chance(rewards) + np.log(len(is_copy)) > np.log(RARE_MATCH):
        return None
    return Finding(
        f"the observation's '{space.names[np.argmax(is_copy)]}' equals the reward in every row, so "
        "it may not have been known before the action",
        "Leave it out, by naming the others in `obs_keys`. If the reward truly is that number, "
        "whatever the action, pass `reward_timing='leaving'`.",
    )


def _found(timing: str, evidence: str) -> Finding:
    return Finding(
        f"{evidence}, so an episode's last row is no step, and rewards are for {timing} a state",
        settles={"final_rows": True, "reward_timing": timing},
    )
