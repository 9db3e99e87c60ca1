"""One-step logs with discrete actions: the action whose doubly robust score is highest on average.

    Γ_ia = q̂(x_i, a) + 1[a = a_i] (r_i − q̂(x_i, a)) / μ(a | x_i)

The mean of Γ at a state is the action's value there, if q̂ or μ is right. So regressing Γ on the
state finds the best action, as in Kennedy's DR-learner (2023).

It also serves sequences whose logger saw more than the logs show, since no simulator is then right.
The rest of the episode's return stands for r, so it takes one step of policy iteration from the
logging policy.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from pe_cli.control.effects import Effects
from pe_cli.control.judge import is_confounded
from pe_cli.control.regression import trained
from pe_cli.control.search import CLONE, LIKELIEST, Found, Record, Search, Tutor
from pe_cli.linalg.recurrence import sums_to_go
from pe_cli.models.crossfit import FOLDS, Fold
from pe_cli.models.history.heads import Softmax, softmax
from pe_cli.models.nuisances import Nuisances
from pe_cli.models.regressions import Coded
from pe_cli.policies.neural import NeuralPolicy, Reading
from pe_cli.policies.perceptron import forward
from pe_cli.system.once import cached_property

# No row weighs more than this many times the number of actions, unless only the weights are right.
MOST_WEIGHT = 4.0
# An action counts as untried where its propensity is below this share, and this many rows.
UNTRIED_SHARE = 0.01
UNTRIED_ROWS = 10
# Of all the columns, as many are read as give about this many inputs.
MOST_INPUTS = 1000
# It learns from rows until their columns, or their scores, are this many.
MOST_ENTRIES = 1 << 24
# A rule is fitted to the predicted gains, moved this share of the way to the raw scores.
RAW_SHARE = 0.25
# In standard errors. The stack is weighed on these same rows, which flatters it by one or two.
SURE_SCORE = 3.0
LEARNED = "the action with the highest doubly robust score"


class Scores:
    """Doubly robust scores, less each row's mean, with a column for each action."""

    def __init__(self, models: Nuisances) -> None:
        rows, actions, schema = models.rows, models.action_set, models.logs.schema
        assert schema.observations
        self.models, regressions, count = models, rows.regressions, actions.count
        states, coded, size = [], [], 0
        for each, own in zip(rows.batches(), rows.coded(), strict=True):
            states.append(each.points[: each.n])
            coded.append(own)
            if (size := size + each.n) * max(count, states[0].shape[1]) > MOST_ENTRIES:
                break
        self.states, batch = (
            np.concatenate(states),
            Coded(*map(np.concatenate, zip(*coded, strict=True))),
        )
        self.taken, every = batch.actions[:, 0], np.arange(size)
        self.folds = [Fold(k, batch.folds != k, batch.folds == k) for k in range(FOLDS)]
        self.is_tried = np.isin(np.arange(count), rows.tried)
        self.allowed = schema.observations.allowed(self.states, actions.names)
        self.means = regressions.every_return(batch)
        ledger, question, roster = rows.ledger, models.asked, models.logs.roster
        episodes = ledger.episodes[:size]
        goes_on = (np.roll(ledger.ages, -1) > 0) & (ledger.ages + 1 < (question.horizon or np.inf))
        returns = sums_to_go(ledger.rewards, question.gamma * goes_on)[:size]
        self.errors = returns - self.means[every, self.taken]
        followed = rows.followed[ledger.lasts[episodes]] if rows.is_censored else 1
        self.weights = followed / np.asarray(rows.propensities)[:size]
        self.units = roster.units[episodes]
        shares = roster.shares[episodes] * ledger.discounts(question)[:size]
        self.shares = shares / shares.mean()

        columns = np.arange(self.states.shape[1])
        self.relevant = np.unique(regressions.sources)
        reading = Reading.fit(self.states, columns, schema.observations)
        if len(reading.sources) > MOST_INPUTS:
            reading = Reading.fit(self.states, self.relevant, schema.observations)
        self.blank = NeuralPolicy(actions=actions, schema=schema, reading=reading, layers=())

    @cached_property
    def clone(self) -> NeuralPolicy:
        reading = Reading.fit(self.states, self.relevant, self.blank.space)
        head = Softmax(np.bincount(self.taken, minlength=len(self.is_tried)))
        layers = trained(head, reading(self.states), self.taken, self.folds[0])
        return self._only_tried(replace(self.blank, reading=reading, layers=tuple(layers)))

    def _scores(self, most_weight: float) -> np.ndarray:
        scores, weights = self.means.copy(), np.minimum(self.weights, most_weight)
        scores[np.arange(len(scores)), self.taken] += weights * self.errors
        return scores

    @cached_property
    def fitted(self) -> tuple[NeuralPolicy, np.ndarray, np.ndarray]:
        """The policy, its out-of-fold gains, and the scores that it was fitted to.

        Sampling weights multiply a row's scores. That leaves the best action at each state as it
        is in the population.
        """
        tried, size = self.is_tried, len(self.states)
        scores = self._scores(np.inf if is_confounded(self.models) else MOST_WEIGHT * tried.sum())
        chances = softmax(forward(self.clone.layers, self.clone.reading(self.states)))
        is_untried = self.allowed & (chances < min(UNTRIED_SHARE, UNTRIED_ROWS / size))
        penalties = self.errors.std() * is_untried
        raw, modelled = (
            (each - each[:, tried].mean(axis=1, keepdims=True)) * tried
            for each in (scores - penalties, self.means - penalties)
        )
        raw *= self.shares[:, None]
        has_choice = self.allowed.sum(axis=1) > 1
        rows = has_choice if all(has_choice[fold.held].any() for fold in self.folds) else ...
        folds = [replace(e, training=e.training[rows], held=e.held[rows]) for e in self.folds]
        effects = Effects(self.blank, self.states[rows], folds, self.relevant)
        policy, own = effects.fit(raw[rows], modelled[rows])
        gains = np.zeros(scores.shape)
        gains[rows] = own
        return self._only_tried(policy), np.where(tried, gains, 2 * gains.min() - 1e-9), raw

    def lead(self, chances: np.ndarray, over: np.ndarray | int = 0) -> tuple[float, float]:
        """The mean score of these probabilities, or their lead over others, and its noise."""
        terms = self.shares * ((chances - over) * self._scores(np.inf)).sum(axis=1)
        by_unit = np.bincount(self.units, terms - self.shares * terms.mean())
        return float(terms.mean()), float(np.linalg.norm(by_unit) / len(terms))

    def _only_tried(self, policy: NeuralPolicy) -> NeuralPolicy:
        last = policy.layers[-1].copy()
        last[-1, ~self.is_tried] = -1e30
        return replace(policy, layers=(*policy.layers[:-1], last))


def improve_one_step(models: Nuisances, search: Search) -> Found:
    """For one step, the logging policy's own choices win only if they are better by a standard
    error. In a sequence the scores are of one changed step, and noise that is followed at every
    step can lose far more than they show. So there the clone stays unless it is surely beaten."""
    scores = Scores(models)
    learned, gains, raw = scores.fitted
    ours = learned.greedy(gains, scores.states)
    policies = {
        CLONE: replace(scores.clone, is_greedy=False),
        LIKELIEST: scores.clone,
        LEARNED: learned,
    }

    def trial(name: str) -> Record:
        chances = ours if name == LEARNED else policies[name].outputs(scores.states)
        lead, error = scores.lead(chances, ours)
        lead += SURE_SCORE * error if name == CLONE and not models.logs.is_one_step else -error
        return {"changes": [np.nan], "score": scores.lead(chances)[0], "lead": lead}

    leads = {name: search.tried(name, partial(trial, name))["lead"] for name in policies}
    best = max(reversed(leads), key=leads.__getitem__)
    taught = np.where(scores.is_tried, gains + RAW_SHARE * (raw - gains), gains)
    tutor = Tutor(
        lambda pupil: (scores.states, taught),
        lambda pupil: scores.lead(pupil.outputs(scores.states))[0],
        rounds=1,
    )
    reason = f"it did best of {len(policies)} candidates in cross-validation"
    return Found(best, policies[best], reason, tutor=tutor)
