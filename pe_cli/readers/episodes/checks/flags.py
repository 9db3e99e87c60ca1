"""Columns whose names suggest flags, and whose values bear that out or do not."""

import numpy as np

from pe_cli.data.row_sets import among, without
from pe_cli.readers.episodes.draft import Draft
from pe_cli.readers.episodes.findings import Finding


def unnamed_flags(draft: Draft) -> Finding | None:
    for role, mark in draft.marks.suspects:
        if role == "censored" and len(mark.rows):
            return Finding(
                f"'{mark.name}' seems to mark outcomes that were never seen",
                f"If 1 means that the episode was lost there, pass `key='censored={mark.name}'`, "
                "for the value had none been lost. If it means something else, pass "
                "`key='censored=none'`.",
            )
        if len(mark.rows) and not len(mark.unreadable):
            return Finding(
                f"'{mark.name}' seems to mark where episodes end",
                f"Say how, with `key='{role}={mark.name}'` or `key='dones={mark.name}'`, or else "
                f"pass `key='{role}=none'`.",
            )
    return None


def starts_inside_episodes(draft: Draft) -> Finding | None:
    mark, keys = draft.marks.is_first, draft.keys
    if not mark or mark.is_keyed or not keys.episodes or len(keys.runs) < 2:
        return None
    if not len(inside := without(mark.rows, keys.runs)):
        return None
    return Finding(
        f"'{mark.name}' is set inside an episode of '{keys.episodes[0].array.name}', as in "
        f"{mark.column.array.place(inside[0])}",
        f"If a new episode starts there, pass `key='is_first={mark.name}'`. If it means something "
        "else, pass `key='is_first=none'`.",
    )


def zeros_and_flags(draft: Draft) -> Finding | None:
    """A column such as discount or mask may be zero at true ends, or be about something else."""
    marks, timeline = draft.marks, draft.timeline
    zeros = marks.not_dones or (marks.masks if draft.convention.masks == "ends" else None)
    if not zeros or zeros.is_keyed:
        return None
    remedy = (
        f"If the zeros mark the true ends, pass `key='not_dones={zeros.name}'`, and otherwise "
        "`key='not_dones=none'`."
    )
    flags = marks.terminals
    if not flags:
        # A row for the final state may follow the last step.
        lasts = np.concatenate([timeline.stops - 1, timeline.stops - 1 - bool(marks.is_last)])
        is_inside = draft.states_its_rows and not among(zeros.rows, lasts).all()
        is_told = draft.convention.ends and len(zeros.rows)
        if zeros.column.array.in_table and (is_inside or is_told):
            return Finding(f"'{zeros.name}' has zeros that may or may not be true ends", remedy)
        return None
    if among(zeros.rows, flags.rows).all():
        # The flags that have no zero would become timeouts, and no time limit is of one step.
        cuts = without(flags.rows, zeros.rows)
        agree = not among(cuts - 1, np.append(flags.rows, -1)).any()
        is_price = zeros.column.array.in_table and "discount" in zeros.name.lower()
        agree &= not (len(cuts) and (flags.is_keyed or is_price or not len(zeros.rows)))
    else:
        agree = bool(among(flags.rows, np.concatenate([zeros.rows, zeros.rows + 1])).all())
    if agree:
        return None
    return Finding(
        f"'{flags.name}' and the zeros of '{zeros.name}' mark different rows as true ends", remedy
    )
