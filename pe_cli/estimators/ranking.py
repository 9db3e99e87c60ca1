"""Ordering trials by their error on held-out episodes."""

import numpy as np

from pe_cli.estimators.sample import backwards
from pe_cli.estimators.trials import Trial

CONSENSUS = 10
# TD errors favour flat values, so a family takes its least ridge within this factor of its best.
TD_TOLERANCE = 1.5


def by_returns(trials: list[Trial], limits: tuple[float, float]) -> list[Trial]:
    """Best first, against the returns that followed. After a timeout the best trials' median value
    stands in, so that no trial grades itself."""
    family = trials[0].family
    data, question = family.sample.data, family.question
    links = question.gamma * ~data.ends
    returns = backwards(data.rewards, links)
    if question.horizon:
        return _by_returns_to_go(trials, returns, question.horizon)
    is_cut = data.ends & ~data.terminals
    for voters in (len(trials), CONSENSUS):
        tails = np.zeros(data.n)
        tails[is_cut] = np.median([trial.held_onward[is_cut] for trial in trials[:voters]], axis=0)
        targets = returns + backwards(
            np.clip(tails, *np.multiply(question.gamma, limits)) * is_cut, links
        )
        for trial in trials:
            trial.error = _rms(np.clip(trial.held, *limits) - targets)
        trials = sorted(trials, key=lambda trial: trial.error)
    trials[0].validation = np.array([np.clip(trials[0].held, *limits), targets])
    return trials


def by_td_errors(trials: list[Trial]) -> Trial:
    """The pick of one family's trials, which come in the order of falling ridge."""
    ratios = trials[0].family.ratios
    for trial in trials:
        trial.error = _rms(trial.td_errors * (1 if ratios is None else np.sqrt(ratios)))
        trial.validation = np.array([trial.held, trial.held + trial.td_errors])
    best = min(trial.error for trial in trials)
    return [trial for trial in trials if trial.error**2 <= TD_TOLERANCE * best**2][-1]


def finalists(trials: list[Trial]) -> list[Trial]:
    """The pick by TD errors so far, and the trial that it has to stay close to."""
    pick, best = by_td_errors(trials), min(trials, key=lambda trial: trial.error)
    return [trial for trial in trials if trial in (pick, best)]


def _by_returns_to_go(trials: list[Trial], returns: np.ndarray, horizon: int) -> list[Trial]:
    """Each row is valued over as many steps as the log shows of its future."""
    sample, gamma = trials[0].family.sample, trials[0].family.question.gamma
    data, rows = sample.data, np.arange(sample.n)
    lasts = np.flatnonzero(data.ends)[np.cumsum(data.ends) - data.ends]
    shown = lasts + 1 - rows
    steps = np.where(data.terminals[lasts], horizon, np.minimum(shown, horizon))
    targets = (
        returns - (shown > horizon) * gamma**horizon * returns[np.minimum(rows + horizon, lasts)]
    )
    for trial in trials:
        pairs = [
            [np.einsum("ij,ij->i", trial.family.phi[own], path[steps[own]]), targets[own]]
            for own, path in ((sample.folds[fold], path) for fold, path in trial.paths.items())
        ]
        trial.validation = np.hstack(pairs)
        trial.error = _rms(trial.validation[0] - trial.validation[1])
    return sorted(trials, key=lambda trial: trial.error)


def _rms(errors: np.ndarray) -> float:
    """Rows that were not validated are NaN."""
    known = errors[~np.isnan(errors)].astype(np.float64)
    return float(np.sqrt(np.mean(known**2))) if len(known) else np.inf
