"""The sepsis simulator of Oberst and Sontag (ICML 2019), with glucose and diabetes hidden.

A patient dies with three abnormal vital signs, and is discharged with none and no treatment. The
doctors see everything, and take the best action but for a share of 5%. Glucose wanders one level
up or down. The authors' code sends a non-diabetic's rise to a low level instead.
"""

from functools import cache, reduce
from itertools import product

import numpy as np

from benchmarks.tasks.worlds import draw
from benchmarks.yardstick.world import Array, Kind, Policy, Rng, Step, World, constant

# Heart rate, blood pressure, oxygen, the three treatments, and then glucose and diabetes.
SHAPE = (3, 3, 2, 2, 2, 2, 5, 2)
SHOWN = 6
STATES = np.array(list(np.ndindex(SHAPE)))
VITALS, NORMAL = [0, 1, 2, 6], [1, 1, 1, 2]
# An action gives antibiotics, ventilation and vasopressors, or not.
TREATMENTS = np.array(list(product((0, 1), repeat=3)))
ABNORMAL = (STATES[:, VITALS] != NORMAL).sum(axis=1)
REWARDS = 1.0 * ((ABNORMAL == 0) & ~STATES[:, 3:6].any(axis=1)) - (ABNORMAL >= 3)
FIRST_GLUCOSE = np.array([[0.05, 0.15, 0.6, 0.15, 0.05], [0.01, 0.05, 0.15, 0.6, 0.19]])
DIABETIC_SHARE = 0.2
MISTAKES = 0.05


class Sepsis(World):
    kind = Kind.HIDDEN
    action_count, steps = len(TREATMENTS), 20

    def __init__(self, rng: Rng, logs_propensities: bool = True) -> None:
        self.logs_propensities = logs_propensities

    def first_shown(self, count: int, rng: Rng) -> Array:
        return 1.0 * STATES[rng.choice(len(STATES), count, p=_admissions()), :SHOWN]

    def first_hidden(self, shown: Array, rng: Rng) -> Array:
        seen = np.ravel_multi_index(shown.astype(int).T, SHAPE[:SHOWN])
        return STATES[draw(_admissions().reshape(-1, np.prod(SHAPE[SHOWN:]))[seen], rng), SHOWN:]

    def step(self, shown: Array, hidden: Array, actions: Array, rng: Rng) -> Step:
        before, after = _numbers(shown, hidden), np.column_stack([shown, hidden]).astype(int)
        for column, chances in zip(VITALS, _vital_chances(), strict=True):
            after[:, column] = draw(chances[before, actions], rng)
        after[:, 3:6] = TREATMENTS[actions]
        rewards = REWARDS[np.ravel_multi_index(after.T, SHAPE)]
        return Step(1.0 * after[:, :SHOWN], rewards, after[:, SHOWN:], rewards != 0)

    def logger(self, shown: Array, hidden: Array, rng: Rng) -> Array:
        is_best = np.eye(self.action_count, dtype=bool)[_best_actions()[_numbers(shown, hidden)]]
        return np.where(is_best, 1 - MISTAKES, MISTAKES / (self.action_count - 1))

    def targets(self) -> dict[str, Policy]:
        def by_signs(shown: Array) -> Array:
            rate, pressure, oxygen = shown[:, :3].T
            return 4 * ((rate == 2) | (pressure == 2)) + 2 * (oxygen == 0) + (pressure == 0)

        def weaning(shown: Array) -> Array:
            return np.where((shown[:, :3] == 1).all(axis=1), 0, 6 + (shown[:, 1] == 0))

        return {"by signs": by_signs, "weaning": weaning, "untreated": constant(0)}


def _numbers(shown: Array, hidden: Array) -> Array:
    return np.ravel_multi_index(np.column_stack([shown, hidden]).astype(int).T, SHAPE)


@cache
def _admissions() -> Array:
    """The chance of each first state."""
    hidden = FIRST_GLUCOSE.T * [1 - DIABETIC_SHARE, DIABETIC_SHARE]
    parts = [[0.25, 0.5, 0.25]] * 2 + [[0.2, 0.8]] + [[1, 0]] * 3 + [hidden.ravel()]
    chances = reduce(np.kron, parts) * (REWARDS == 0)
    return chances / chances.sum()


def _moves(levels: int, *moves: tuple[int, int, float]) -> Array:
    """A matrix of transitions, from triples of a level, another, and the chance of that move."""
    matrix = np.eye(levels)
    for before, after, chance in moves:
        matrix[before, before] -= chance
        matrix[before, after] += chance
    return matrix


def _wandering(levels: int, down: float, up: float) -> Array:
    lower = range(levels - 1)
    return _moves(levels, *((k + 1, k, down) for k in lower), *((k, k + 1, up) for k in lower))


@cache
def _matrices(before: tuple[int, ...], now: tuple[int, ...], is_diabetic: int) -> list[Array]:
    """Each vital sign's transitions. One that a treatment or its withdrawal acts on does not
    also wander."""
    rate, oxygen = _wandering(3, 0.1, 0.1), _wandering(2, 0.1, 0.1)
    glucose = _wandering(5, *[0.3 if is_diabetic else 0.1] * 2)
    if now[0] or before[0]:
        rate = _moves(3, (2, 1, 0.5) if now[0] else (1, 2, 0.1))
    if now[1] or before[1]:
        oxygen = _moves(2, (0, 1, 0.7) if now[1] else (1, 0, 0.1))
    pressure = np.eye(3) if (now[2] or before[2]) and not (now[0] or before[0]) else rate
    if now[2]:
        diabetic = _moves(3, (0, 1, 0.5), (0, 2, 0.4), (1, 2, 0.9))
        pressure = pressure @ (diabetic if is_diabetic else _wandering(3, 0, 0.7))
        glucose = _wandering(5, 0, 0.5 * is_diabetic)
    elif before[2]:
        pressure = pressure @ _wandering(3, 0.05 if is_diabetic else 0.1, 0)
    return [rate, pressure, oxygen, glucose]


@cache
def _vital_chances() -> list[Array]:
    """For each vital sign, its next level's chances by state and action."""
    return [
        np.array(
            [
                [
                    _matrices(state[3:6], now, state[7])[k][state[column]]
                    for now in np.ndindex(2, 2, 2)
                ]
                for state in np.ndindex(SHAPE)
            ]
        )
        for k, column in enumerate(VITALS)
    ]


@cache
def _best_actions() -> Array:
    """By value iteration on the whole state, with a discount of 0.99."""
    chances = np.einsum("sah,sap,sao,sag->sahpog", *_vital_chances())
    values = np.zeros(len(STATES))
    for _ in range(600):
        worths = np.where(REWARDS != 0, REWARDS, 0.99 * values).reshape(3, 3, 2, 8, 5, 2)
        by_action = np.empty((len(STATES), len(TREATMENTS)))
        for is_diabetic in (0, 1):
            own = slice(is_diabetic, None, 2)
            by_action[own] = np.einsum("sahpog,hpoag->sa", chances[own], worths[..., is_diabetic])
        values = by_action.max(axis=1)
    return by_action.argmax(axis=1)
