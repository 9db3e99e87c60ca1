"""Whether episodes truly began with their first logged row, and ended with their last."""

import numpy as np

from pe_cli.data.row_sets import among, union, without
from pe_cli.readers.episodes.draft import Draft
from pe_cli.readers.episodes.findings import Finding
from pe_cli.readers.episodes.marks import rows_of
from pe_cli.readers.episodes.segmentation import lack_next_states, unflagged_ends

# This many episodes of one length suggest a time limit.
SEVERAL = 3


def late_starts(draft: Draft) -> Finding | None:
    """Episodes whose first row has a later step than the others'."""
    keys, timeline, convention = draft.keys, draft.timeline, draft.convention
    if not keys.counter or keys.first_step is None or convention.late_starts:
        return None
    late = timeline.starts[keys.counter.at(timeline.starts) > keys.first_step]
    if not len(late) or len(rows_of(draft.marks.is_first)):
        return None
    name = keys.counter.array.name
    evidence = f"{len(late)} episodes are first logged past step {keys.first_step:g} of '{name}'"
    skips = len(without(keys.counter.leaps, timeline.starts))
    are_single = timeline.lengths.max() == 1 and timeline.is_named
    if not convention.shuffled and (skips or are_single):
        # The column is a clock, on which an episode may start at any time.
        return Finding(f"{evidence}, and start there", settles={"late_starts": "start"})
    if convention.shuffled or among(late, union(0, draft.streams)).all():
        return Finding(
            f"{evidence}, so they give no start state", settles={"late_starts": "midway"}
        )
    return Finding(
        evidence,
        "If they began there, as people who join later do, pass `late_starts='start'`. If their "
        "first steps are missing from the log, pass `late_starts='midway'`.",
    )


def cuts_at_horizon(draft: Draft) -> Finding | None:
    """Models learn the last step apart only if no episode goes on. Otherwise an ending there would
    pass for one that any step could have, and the longer episodes show that step anyway."""
    timeline, horizon = draft.timeline, draft.horizon
    is_full = timeline.lengths == horizon
    if timeline.lengths.max() != horizon or timeline.midway[is_full].any():
        return None
    ends = (rows_of(each) for each in (draft.marks.terminals, draft.marks.censored))
    is_open = ~timeline.ends_on(union(*ends)) | (draft.convention.time_limit == horizon)
    is_told = draft.convention.ends == "terminal" and not draft.marks.has_timeouts
    if is_told or not (is_full & is_open & lack_next_states(draft)).any():
        return None
    return Finding(
        f"no episode outlasts the horizon of {horizon} steps, so its last step needs no next state",
        settles={"cut_at_horizon": horizon},
    )


def unknown_ends(draft: Draft) -> Finding | None:
    marks, timeline, convention = draft.marks, draft.timeline, draft.convention
    if marks.terminals or convention.time_limit or convention.ends:
        return None
    is_open = unflagged_ends(draft) & (timeline.lengths != convention.cut_at_horizon)
    is_done = timeline.ends_on(marks.ends)
    longest, lengths = timeline.lengths.max(), timeline.lengths
    count = np.count_nonzero(lengths == longest)
    limit = f"`time_limit={longest}`" if count > 1 else "`time_limit`"
    if marks.timeouts and not (is_open & ~is_done).any() and not convention.cut_at_horizon:
        # stable-baselines3 stores a column of timeouts even where nothing fills it in.
        piles_up = count >= min(SEVERAL, max(is_done.sum(), 2)) and longest > 1
        if (
            marks.has_timeouts
            or not piles_up
            or count <= 2 * np.count_nonzero(lengths == longest - 1)
        ):
            return None
        return Finding(
            f"'{marks.timeouts.name}' is never set, yet {count} of {len(lengths)} episodes end "
            f"after exactly {longest} steps",
            f"If that is a time limit, pass {limit}. If they truly ended, pass `ends='terminal'`.",
        )
    if not is_open.any():
        return None
    if marks.dones and not marks.timeouts:
        name = marks.dones[0].name
        return Finding(
            f"'{name}' could mark true ends or time limits, which give different values",
            f"Say which: `key='terminals={name}'` or `key='timeouts={name}'`. If it marks both, "
            f"give the environment's limit as {limit}.",
        )
    return Finding(
        "it shows where episodes end, but not whether they terminated or were cut off",
        f"Give the environment's limit as {limit}, or pass `ends='terminal'` or `ends='timeout'` "
        "if all ended alike.",
    )


def limits_as_terminals(draft: Draft) -> Finding | None:
    """Signs that the column of true ends marks time limits as well."""
    marks, timeline, terminals = draft.marks, draft.timeline, draft.marks.terminals
    if not terminals or terminals.is_keyed or draft.convention.time_limit or draft.convention.ends:
        return None
    name, lengths, longest = terminals.name, timeline.lengths, timeline.lengths.max()
    is_true, is_cut = (timeline.ends_on(rows_of(mark)) for mark in (terminals, marks.timeouts))
    at_longest = (lengths == longest) & ~timeline.midway
    remedy = f"If it marks true ends, pass `key='terminals={name}'`."
    if marks.has_timeouts:
        is_limit = is_cut & ~timeline.midway & (timeline.stops < draft.log.rows)
        are_all_marked = is_limit.sum() >= SEVERAL and (is_true & at_longest)[is_limit].all()
        if not are_all_marked or longest == 1 or draft.log.layout.has_exact_flags:
            return None
        return Finding(
            f"all {is_cut.sum()} timeouts are also marked in '{name}'",
            f"If that marks every end, pass `key='dones={name}'`. {remedy}",
        )
    others = timeline.ends_on(without(marks.ends, rows_of(marks.censored))) & ~is_true
    period = np.gcd.reduce(terminals.rows + 1) if len(terminals.rows) >= SEVERAL else 0
    is_periodic = period > 2 and len(terminals.rows) * period >= draft.log.rows - period
    is_at_one_length = is_true.sum() >= 2 and (at_longest[is_true].all() or is_periodic)
    if is_at_one_length and others.any() and not at_longest[others].any() and not marks.timeouts:
        return Finding(
            f"'{name}' is set only at one episode length, as SCOPE-RL marks its time limit",
            f"If it is that, pass `key='timeouts={name}'`. {remedy}",
        )
    count, runners_up = (
        np.count_nonzero(is_true & at_longest),
        np.count_nonzero(lengths == longest - 1),
    )
    piles_up = count >= max(2 * SEVERAL, len(lengths) // 20, 3 * int(runners_up)) and longest > 4
    if not piles_up or is_true[:-1].mean() <= 0.9 or draft.log.layout.has_exact_flags:
        return None
    return Finding(
        f"{count} of {len(lengths)} episodes terminate after exactly {longest} steps",
        f"If that is a time limit, pass `time_limit={longest}`.",
        is_hint=True,
    )


def no_ends(draft: Draft) -> Finding | None:
    is_told = draft.convention.time_limit or draft.convention.shuffled
    losses = draft.marks.censored
    if len(without(draft.marks.ends, rows_of(losses))) or draft.timeline.is_delimited or is_told:
        return None
    is_table = draft.log.layout.leader.in_table
    has_signs = draft.keys.counter or draft.log.next_states or len(draft.marks.used) > bool(losses)
    if is_table and not has_signs and not draft.convention.ends:
        return Finding(
            "nothing shows where its episodes begin or end",
            "If each row is a decision of its own, pass `one_step`. If a column names the "
            "episodes, such as a customer's id, pass `key='episode=COLUMN'`. If each file is one "
            "unbroken run, pass `ends='timeout'`, or `ends='terminal'` if that truly ended.",
        )
    if draft.convention.ends and is_table:
        return None
    return Finding(
        "no row has a terminal or timeout flag",
        "If episodes end inside the data, add the flags or name them with `key`, or each end is "
        "bridged into the next episode.",
        is_hint=True,
    )


def repeated_ids(draft: Draft) -> Finding | None:
    """Where each row is to be an episode of its own."""
    if not draft.keys.episodes:
        return None
    rows = np.arange(draft.log.rows)
    ids = np.column_stack([each.at(rows) for each in draft.keys.episodes])
    if (count := len(np.unique(ids, axis=0))) == len(rows):
        return None
    name = draft.keys.episodes[0].array.name
    return Finding(
        f"'{name}' names {count} episodes in {len(rows)} rows, but "
        "`one_step` makes each row an episode",
        "If its rows follow one another, drop `one_step`. If they are separate decisions about one "
        f"person or place, pass `key='cluster={name}'`, and if they are independent "
        "`key='episode=none'`.",
    )
