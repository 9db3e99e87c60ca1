"""Discrete states: policy iteration in the counted model, with a caution from cross-validation.

With caution k, an action seen n times counts for n / (n + k) of its advantage over the logged
actions. The rest is taken to be luck.
"""

from functools import partial

import numpy as np

from pe_cli.control.judge import simulated_score, steady_discount
from pe_cli.control.search import MOST_ITERATIONS, ActionValues, Found, Record, Search, Tutor
from pe_cli.features.onehot import OneHot
from pe_cli.features.spec import Spec
from pe_cli.models.crossfit import Fold, cross_fit
from pe_cli.models.history.world import World
from pe_cli.models.nuisances import Nuisances
from pe_cli.models.question import Question
from pe_cli.models.tabular import CountedMdp, Counting
from pe_cli.policies.acting import Acting
from pe_cli.policies.learned import LearnedPolicy
from pe_cli.policies.linear import LinearPolicy
from pe_cli.system.machine import require_memory

CAUTIONS = (70.0, 20.0, 5.0, 0.0)
# A held-out fold is small, and an action that it shows once may seem to loop for ever. So it judges
# with a little caution too.
JUDGING_CAUTION = 0.5
# An action must have been seen this many times the caution.
LEAST_SHARE = 0.3
# In standard errors over the folds: how far the most cautious policy must lead the logging one, and
# how far any bolder one must lead the best so far.
FIRST_LEAD = 0.5
LATER_LEAD = 2.0
# With γ = 1, this keeps the value of a loop finite.
MOST_DISCOUNT = 1 - 1e-6
# A rule is taught at this many visits in each round.
LESSONS = 5000
SWEEPS = 40
LOGGED = -1  # in place of an action: do as the logs did


def trust(mdp: CountedMdp, caution: float) -> np.ndarray:
    return mdp.counts / np.maximum(mdp.counts + caution, 1)


def cautious(mdp: CountedMdp, actions: np.ndarray, caution: float) -> np.ndarray:
    """The probabilities of taking each state's action as far as it is trusted."""
    return mdp.completed((actions[:, None] == np.arange(mdp.counts.shape[1])) * trust(mdp, caution))


def iterate_policy(mdp: CountedMdp, caution: float | None) -> tuple[np.ndarray, list[float]]:
    """Each state's action, and the share of them that changed at each iteration."""
    states = np.arange(len(mdp.counts))
    actions = np.full(len(states), LOGGED)
    if caution is None:
        return actions, [0]
    weights = trust(mdp, caution) * (mdp.counts >= max(1, LEAST_SHARE * caution))

    def gains_at(state_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Over the logged actions, with a last column for LOGGED. Also those actions' value."""
        values = mdp.action_values(state_values)
        usual = (mdp.logged * values).sum(axis=1)
        return np.column_stack([weights * (values - usual[:, None]), 0 * usual]), usual

    # Sweeps of value iteration cost far less than solves, and leave only a few of those to do.
    state_values = np.zeros(len(states))
    for _ in range(SWEEPS):
        gains, usual = gains_at(state_values)
        state_values = usual + gains.max(axis=1)
    changes: list[float] = []
    while len(changes) < MOST_ITERATIONS and (len(changes) < 2 or changes[-1]):
        if changes:
            gains, usual = gains_at(mdp.values(cautious(mdp, actions, caution))[-1])
        # Only a real gain changes an action, so none cycles.
        best = gains.argmax(axis=1)
        is_better = gains[states, best] > gains[states, actions] + 1e-9 * np.abs(usual).max()
        actions = np.where(is_better, np.where(best < weights.shape[1], best, LOGGED), actions)
        changes.append(float(is_better.mean()))
    return actions, changes


def improve_table(models: Nuisances, search: Search, world: World | None = None) -> Found:
    """A `world` judges the candidates in place of cross-validation."""
    table, sample = Spec(OneHot, {}).fit(models.episodes, None, None), models.sample
    count = models.action_set.count
    require_memory(40.0 * table.width * count, "The policy's table", "Use `plain` with tiles.")
    question = Question(min(steady_discount(models), MOST_DISCOUNT))
    counting = Counting(sample, question, models.taken)
    whole, starts = counting.fit(Fold.whole(sample.n)), counting.here[sample.starts]
    places = np.empty(counting.states, int)  # of the states, in the table
    places[sample.state_ids] = table(sample.points).buffers[0][:, 0]
    order = places.argsort()  # in which checkpoints list the states
    learners = cross_fit(counting, sample.folds).fits
    judges = cross_fit(counting, [fold.reversed() for fold in sample.folds]).fits

    cells, is_visited = np.ix_(places, counting.actions), whole.counts.sum(axis=1) > 0
    counts = models.taken.choices[:, :-1].sum(axis=0)

    def chances_of(numbers: np.ndarray) -> np.ndarray:
        return whole.completed(1.0 * (numbers[order.argsort(), None] == counting.actions))

    def policy_of(numbers: np.ndarray) -> LearnedPolicy:
        weights = np.zeros((table.width, count))
        weights[cells] = chances_of(numbers) * is_visited[:, None]
        return LinearPolicy.of(models.logs.schema, models.action_set, table, weights, counts)

    def fold_score(learner: CountedMdp, judge: CountedMdp, caution: float | None) -> float:
        chances = cautious(judge, iterate_policy(learner, caution)[0], JUDGING_CAUTION)
        return judge.values(chances)[-1][starts].mean()

    def trial(caution: float | None) -> Record:
        actions, changes = iterate_policy(whole, caution)
        numbers = np.append(counting.actions, LOGGED)[actions[order]]
        if world:
            scores = [simulated_score(models, world, Acting(policy_of(numbers)))] * len(judges)
        else:
            scores = [fold_score(*pair, caution) for pair in zip(learners, judges, strict=True)]
        return {"actions": numbers, "changes": changes, "scores": scores, "score": np.mean(scores)}

    best_name = "the logging policy"
    best = search.tried(best_name, partial(trial, None))
    for caution in CAUTIONS:
        record = search.tried(name := f"a table with caution {caution:g}", partial(trial, caution))
        leads = np.subtract(record["scores"], best["scores"])
        needed = FIRST_LEAD if caution == CAUTIONS[0] else LATER_LEAD
        if leads.mean() > needed * leads.std(ddof=1) / np.sqrt(len(leads)):
            best_name, best = name, record

    values, seen = np.zeros((2, table.width, count))
    state_values = whole.values(chances_of(best["actions"]))[-1]
    values[cells], seen[cells] = (
        whole.action_values(state_values) * (whole.counts > 0),
        whole.counts,
    )
    policy, departs = (
        policy_of(best["actions"]),
        np.mean(best["actions"][is_visited[order]] != LOGGED),
    )
    by = "a simulator of histories" if world else "cross-validation"
    reason = f"it did best in {by}, and departs from the logs in {departs:.0%} of states"
    own = None if models.asked.horizon else ActionValues(table, values, seen > 0)
    states = sample.points[np.unique(sample.state_ids, return_index=True)[1]]
    return Found(best_name, policy, reason, own, tutor=_tutor(whole, states, state_values))


def _tutor(mdp: CountedMdp, states: np.ndarray, state_values: np.ndarray) -> Tutor:
    """`states` has each one's observation. An action that was never seen there gains nothing over
    the worst that was."""
    columns, values = mdp.counting.actions, mdp.action_values(state_values)
    usual = (mdp.logged * values).sum(axis=1, keepdims=True)
    gains = trust(mdp, CAUTIONS[-2]) * (values - usual)
    gains = np.where(mdp.counts > 0, gains, gains.min(axis=1, keepdims=True))
    starts = mdp.counting.here[mdp.counting.sample.starts]

    def chances(pupil: LearnedPolicy) -> np.ndarray:
        return mdp.completed(pupil.outputs(states)[:, columns])

    def lessons(pupil: LearnedPolicy) -> tuple[np.ndarray, np.ndarray]:
        visits = np.maximum(mdp.visits(chances(pupil))[0], 0).cumsum()
        rows = np.searchsorted(visits, (np.arange(LESSONS) + 0.5) / LESSONS * visits[-1])
        every = np.repeat(gains[rows].min(axis=1, keepdims=True), pupil.actions.count, axis=1)
        every[:, columns] = gains[rows]
        return states[rows], every

    return Tutor(lessons, lambda pupil: float(mdp.values(chances(pupil))[-1][starts].mean()))
