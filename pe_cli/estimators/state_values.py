"""State values from action values, so that a saved model needs no policy to give them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from pe_cli.data import combine
from pe_cli.data.episodes import Episodes
from pe_cli.data.matrices import FeatureMatrix
from pe_cli.data.part import rows_per_chunk
from pe_cli.data.transitions import Transitions
from pe_cli.estimators.choice import Design
from pe_cli.features.actions import ActionCoding
from pe_cli.features.base import PointMap
from pe_cli.objective.problem import Problem
from pe_cli.objective.routes import Preconditioning
from pe_cli.solvers.driver import Driver
from pe_cli.solvers.settings import SolverSettings

RIDGE = 1e-9
VALUED_ROWS = 1 << 16


def start_features(
    episodes: Episodes, design: Design, theta: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The start states' mean features under the policy's choices, and the value of each."""
    total, values = np.zeros(len(theta)), []
    for chunk in episodes.chunks():
        rows = np.flatnonzero(chunk.starts)
        for own in np.array_split(rows, 1 + len(rows) // 4096):
            states = (
                design.feature_map(chunk.states[own].algebra())
                if design.feature_map
                else chunk.states[own]
            )
            features = (
                design.coding(states, np.asarray(chunk.choices)[own]) if design.coding else states
            )
            total += features.algebra().sum(axis=0)
            values.append(features @ theta)
    starts = np.concatenate(values)
    return total / len(starts), starts


def state_values(
    episodes: Episodes, design: Design, coding: ActionCoding, theta: np.ndarray, solved: Problem
) -> tuple[np.ndarray, np.ndarray]:
    """The least-squares fit of Σ_a π(a|s) Q(s, a) on the state's features, which is exact for a
    table, and a mask of the features that it saw. θ is the solution of the problem `solved`."""
    table, rows = coding.by_block(theta), solved.made_rows
    if rows:
        encoder = partial(
            _observations_as_rewards, rows.feature_map, coding, rows.feature_map.fold(table)
        )
        rows = type(rows)(episodes.encoded(encoder, episodes.header), rows.feature_map)
        features = rows.encoded()
    else:
        entries = design.feature_map.row_entries if design.feature_map else 1
        size, width = rows_per_chunk(entries, episodes.chunk_rows), len(table)
        header = replace(episodes.header, width=width, reference=None, observations=None)
        features = episodes.encoded(partial(_as_rewards, design, coding, table, size), header)
    problem = Problem(
        features,
        0.0,
        ridge=RIDGE * bool(design.ridge),
        preconditioning=Preconditioning.IF_CHEAPER
        if solved.is_preconditioned
        else Preconditioning.NEVER,
        made_rows=rows,
    )
    outcome = Driver(problem, SolverSettings()).run()
    return problem.expand(outcome.theta), problem.episodes.survey.columns.seen


def _as_rewards(
    design: Design, coding: ActionCoding, table: np.ndarray, most_rows: int, chunk: Transitions
) -> Iterator[Transitions]:
    for piece in combine.split(chunk, most_rows):
        states = piece.states[: piece.n]
        states = design.feature_map(states.algebra()) if design.feature_map else states
        yield _last_rows(piece, states, coding, states @ table)


def _observations_as_rewards(
    feature_map: PointMap, coding: ActionCoding, folded: np.ndarray, chunk: Transitions
) -> Iterator[Transitions]:
    from pe_cli.features.unformed import Unformed

    for piece in combine.split(chunk, VALUED_ROWS):
        states = piece.states[: piece.n]
        values = Unformed(feature_map.points(states.algebra()), feature_map, np.float64).times(
            folded
        )
        yield _last_rows(piece, states, coding, values)


def _last_rows(
    rows: Transitions, states: FeatureMatrix, coding: ActionCoding, by_block: np.ndarray
) -> Transitions:
    """Each state ends an episode, with its value for a reward."""
    values = (by_block * coding.numbers(np.asarray(rows.choices)[: rows.n])).sum(axis=1)
    ends = np.ones(rows.n, bool)
    return Transitions(states, np.arange(rows.n, dtype=np.uint32), values, ends, ends)
