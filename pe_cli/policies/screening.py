"""Trying a policy on some logged states, to learn how it must be called before it is valued."""

from functools import partial

import numpy as np

from pe_cli.data.policy import distinct_rows
from pe_cli.policies.function import BATCH_ROWS, Function
from pe_cli.policies.randomness import Generators
from pe_cli.policies.reachable import snapshot
from pe_cli.system.errors import InputError

SMALL_BATCH = 127  # a prime, so that a rotation through the actions ends each call somewhere else
LARGE_BATCH = 4096
MOST_ENTRIES = 1 << 21  # of a batch
# Code that changes what it holds is called as often as an episode has steps, within these bounds.
LEAST_STEPS = 100
MOST_STEPS = 1000
COIN_TRIALS = 6
# Calls that must agree before code counts as deterministic. A 5% coin for each batch passes them
# once in 30,000 times.
REPEATS = 200
REPEATED_ROWS = 16


def screen_code(policy: Function, states: np.ndarray, longest_episode: int) -> list[str]:
    """Find out whether a user's function samples, and refuse one whose answer depends on anything
    but the observation and chance. Returns warnings.

    Every generator within reach is seeded alike for each call, so two calls can differ only through
    a memory or a generator that is out of reach.
    """
    policy.generators = Generators(policy.function)
    is_repeatable = _require_no_memory(policy, _batch(states, SMALL_BATCH), longest_episode)
    batch = _batch(
        states, min(LARGE_BATCH, 2 + MOST_ENTRIES // max(states.shape[1], 4 * policy.actions.count))
    )
    # In another order, since an answer that goes by the row's place could repeat with the batch.
    order = np.random.default_rng(0).permutation(len(batch))
    twice = np.vstack([batch, batch[order]])
    choices, use = _asked(policy, twice)
    has_drawn, rows_vary = use is not None, not _same(choices[order], choices[len(batch) :])
    if not rows_vary and not is_repeatable:
        raise _has_memory(policy)
    if not has_drawn and len(states) > len(batch):  # it may draw only in a rare state
        has_drawn = _asked(policy, states)[1] is not None
    if rows_vary:
        is_repeatable = _same(choices, _asked(policy, twice)[0])
    if not has_drawn and is_repeatable:
        calls = policy.repeated(batch[:REPEATED_ROWS], np.random.default_rng(0), 1 + REPEATS)
        first = next(calls)
        if not all(_same(first, each) for each in calls):
            raise _has_memory(policy)
        _require_rows_apart(policy, twice, choices)
    if (has_drawn or rows_vary) and (policy.has_memory or not policy.takes_rng):
        policy.draws = True
    policy.shares_draws = has_drawn and _shares_draws(policy, _batch(states, SMALL_BATCH))
    if policy.shares_draws and policy.has_memory:
        raise InputError(
            f"The policy {policy.name} draws one random number for a whole batch, whose rows are "
            "separate episodes. Draw one for each row, as in rng.random(len(observations))."
        )
    if is_repeatable:
        return []
    return [
        f"The policy {policy.name} samples from a generator that `seed` cannot reach, so its value "
        "varies a little from run to run. Give it a parameter named rng, and draw from that."
    ]


def require_one_order(policy: Function, states: np.ndarray) -> None:
    """Where the file lists the columns in one order and their names sort in another, the policy
    must give the same answers in both."""
    if policy.table or not policy.space or not (order := policy.space.file_order):
        return
    outcomes: list[np.ndarray | Exception] = []
    for each in (None, order, None):
        try:
            outcomes.append(_asked(policy, states, order=each)[0])
        except Exception as error:  # which one order alone may well cause
            outcomes.append(error)
    by_name, as_in_file, again = outcomes
    if isinstance(by_name, Exception) and isinstance(as_in_file, Exception):
        raise by_name
    if isinstance(by_name, np.ndarray) and isinstance(as_in_file, np.ndarray):
        has_names = policy.takes_parts or isinstance(policy.space.shaped(states[:1]), dict)
        if _same(by_name, as_in_file) or (has_names and not _same(by_name, np.asarray(again))):
            return
    raise policy.space.order_error(f"The policy {policy.name} reads columns by position")


def _require_no_memory(policy: Function, batch: np.ndarray, longest_episode: int) -> bool:
    """Returns whether it gave the same answers each time."""
    assert policy.generators
    before, other = snapshot(policy.function), batch[::-1].copy()
    first = _asked(policy, batch)[0]
    if policy.generators.find():
        before, first = snapshot(policy.function), _asked(policy, batch)[0]
    is_repeatable = _same(first, _asked(policy, batch)[0])
    _asked(policy, other)
    is_repeatable &= _same(first, _asked(policy, batch)[0])
    if snapshot(policy.function) == before:
        return is_repeatable
    if not is_repeatable:
        raise _has_memory(policy)
    # A cache or a count of calls is harmless, so long as no answer comes to depend on it.
    for _ in range(min(max(longest_episode, LEAST_STEPS), MOST_STEPS)):
        _require_same(policy, batch, first)
    distinct = batch[distinct_rows(batch)[1]]
    policy.recheck = partial(_require_same, policy, distinct, _asked(policy, distinct)[0])
    # It may count rows rather than calls.
    _asked(
        policy,
        _batch(
            batch, min(BATCH_ROWS, 1 + MOST_ENTRIES // max(batch.shape[1], policy.actions.count))
        ),
    )
    policy.recheck()
    return True


def _require_same(policy: Function, batch: np.ndarray, choices: np.ndarray) -> None:
    if not _same(choices, _asked(policy, batch)[0]):
        raise _has_memory(policy)


def _require_rows_apart(policy: Function, batch: np.ndarray, choices: np.ndarray) -> None:
    """Every other row is replaced, which must not change the answers for the rest."""
    for extreme in (np.argmin, np.argmax):
        mixed = batch.copy()
        mixed[1::2] = batch[extreme(batch.sum(axis=1))]
        if not _same(choices[::2], _asked(policy, mixed)[0][::2]):
            raise InputError(
                f"The policy {policy.name} gives an observation an answer that depends on the "
                "others in its batch. The rows of a batch are unrelated: answer each row "
                "on its own."
            )


def _shares_draws(policy: Function, batch: np.ndarray) -> bool:
    """Whether twice the rows can take no more random numbers, as in `if random() < epsilon`."""
    for seed in range(COIN_TRIALS):
        choices, use = _asked(policy, np.tile(batch, (2, 1)), seed)
        if use and _same(*np.split(choices, 2)) and use == _asked(policy, batch, seed)[1]:
            return True
    return False


def _asked(
    policy: Function, states: np.ndarray, seed: int = 0, order: tuple[str, ...] | None = None
) -> tuple[np.ndarray, str | None]:
    """Its choices, and where it left the generators if it drew from any."""
    rng = np.random.default_rng(seed)
    if not policy.generators:
        return policy.ask(states, rng, order), None
    with policy.generators.seeded(rng) as position:
        before = position(), rng.bit_generator.state
        choices = policy.ask(states, rng, order)
        after = position(), rng.bit_generator.state
    return choices, None if after == before else repr(after)


def _batch(states: np.ndarray, rows: int) -> np.ndarray:
    """Exactly so many of them, in a fixed random order."""
    return states[np.resize(np.random.default_rng(0).permutation(len(states)), rows)]


def _same(choices: np.ndarray, others: np.ndarray) -> bool:
    """But for the rounding of single precision."""
    if np.array_equal(choices, others):
        return True
    return np.allclose(choices, others, rtol=0, atol=1e-5 * max(np.abs(choices).max(), 1e-30))


def _has_memory(policy: Function) -> InputError:
    cure = (
        "Give it a parameter named memory, and return (actions, memory), or make it an object "
        "with a reset()"
    )
    if policy.has_memory:
        cure = "Keep all of its state in its memory, or clear all of it in its reset()"
    return InputError(
        f"The policy {policy.name} keeps state between calls, and into new episodes: it gave the "
        f"same observations other answers later. {cure}. If it only tosses a coin for each call, "
        "give it a parameter named rng, and draw from that."
    )
