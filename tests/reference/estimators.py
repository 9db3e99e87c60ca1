"""The estimators by loops over episodes.

Most are functions of a weight for each episode. Differentiating by those weights gives the
influence function, with none of the algebra that pe uses.
"""

from collections import namedtuple

import numpy as np

Step = namedtuple("Step", "state action reward after is_terminal")


def episodes_of(logs):
    names = ("observations", "actions", "rewards", "next_observations", "terminals")
    columns = [logs.get(name, np.zeros(len(logs["rewards"]), bool)) for name in names]
    steps = [Step(*row) for row in zip(*columns, strict=True)]
    ends = np.flatnonzero(columns[-1] | logs["timeouts"]) + 1
    return [steps[start:stop] for start, stop in zip([0, *ends], ends, strict=False)]


def value_and_error(estimate, count):
    """Of `estimate(weights)`, by the infinitesimal jackknife."""
    slopes = [(estimate(1 + each) - estimate(1 - each)) / 2e-5 for each in 1e-5 * np.eye(count)]
    return estimate(np.ones(count)), standard_error(slopes)


def standard_error(effects):
    return np.sqrt(len(effects)) * np.std(effects, ddof=1)


def discounted(episode, gamma, horizon=None):
    return sum(gamma**t * step.reward for t, step in enumerate(episode[:horizon]))


def tail_by_age(episodes, age, gamma, horizon):
    """What episodes earn from `age` up to a horizon that some of them reach."""
    total, going_on = 0, 1
    for t in range(age, horizon):
        steps = [each[t] for each in episodes if len(each) > t]
        total += going_on * np.mean([step.reward for step in steps])
        going_on *= gamma * np.mean([not step.is_terminal for step in steps])
    return total


def counted_values(episodes, weights, policy, gamma, horizon=None, step_limit=None):
    """Q(s, a) by steps to go, with zeros first. Without a horizon, the last is the fixed point."""
    counts, rewards = np.zeros((2, 2, *policy.shape))
    moves = np.zeros((2, *policy.shape, len(policy)))
    for episode, weight in zip(episodes, weights, strict=True):
        for t, (state, action, reward, after, is_terminal) in enumerate(episode):
            pair = int(t + 1 == step_limit), state, action
            counts[pair] += weight
            rewards[pair] += weight * reward
            moves[pair][after] += weight * (not is_terminal)
    values = [np.zeros(policy.shape)]
    for to_go in range(1, (horizon or 200) + 1):
        kind = int(to_go == 1 and horizon is not None and horizon == step_limit)
        onward = gamma * moves[kind] @ (policy * values[-1]).sum(axis=1)
        values.append((rewards[kind] + onward) / counts[kind])
    return values


def counted(episodes, weights, policy, *question):
    values = (policy * counted_values(episodes, weights, policy, *question)[-1]).sum(axis=1)
    return np.average([values[each[0].state] for each in episodes], weights=weights)


def reweighted(episodes, weights, ratios, terms, gamma, horizon=None):
    """Weighted per-decision importance sampling. `ratios` and `terms` have a list an episode."""
    total, products = 0, np.array(weights, float)
    for t in range(min(max(map(len, episodes)), horizon or np.inf)):
        running = np.array([len(each) > t for each in episodes])
        has_ended = ~running & np.array([each[-1].is_terminal for each in episodes])
        products[running] *= [own[t] for own in ratios if len(own) > t]
        sums = products[running] @ [own[t] for own in terms if len(own) > t]
        total += gamma**t * sums / products[running | has_ended].sum()
    return total


def lstd(phi, onward, rewards, ridge, horizon=None):
    """θ by steps to go, and the matrices A and C."""
    penalty = ridge * np.diag(np.arange(phi.shape[1]) > 0)
    a, c = (phi.T @ other / len(phi) + penalty for other in (phi - onward, phi))
    b, path = phi.T @ rewards / len(phi), [np.zeros(len(a))]
    for _ in range(horizon or 0):
        path.append(np.linalg.solve(c, b + (c - a) @ path[-1]))
    return path if horizon else [np.linalg.solve(a, b)] * 2, a, c


def lstd_effects(phi, onward, rewards, folds, query, ridge, horizon=None):
    """Each row's effect on query · θ. Without a horizon, its TD error is out of fold."""
    path, a, c = lstd(phi, onward, rewards, ridge, horizon)
    effects = np.zeros(len(phi))
    for fold in () if horizon else folds:
        theta = lstd(phi[fold.training], onward[fold.training], rewards[fold.training], ridge)[0][0]
        errors = rewards + (onward - phi) @ theta
        effects[fold.held] = (phi @ np.linalg.solve(a.T, query) * errors)[fold.held]
    for to_go in range(horizon or 0, 0, -1):
        adjoint = np.linalg.solve(c, query)
        effects += phi @ adjoint * (rewards + onward @ path[to_go - 1] - phi @ path[to_go])
        query = (c - a).T @ adjoint
    return effects / len(phi)


def memory(signals, decays, prior_steps, lags):
    """Of one episode, before each of its steps."""
    rows, zero = [], np.zeros(signals.shape[1])
    for t in range(len(signals)):
        past = signals[:t][::-1]
        means = [sum(((1 - d) * d**k * each for k, each in enumerate(past)), zero) for d in decays]
        recent = [past[k] if k < t else zero for k in range(lags)]
        rows.append([*means, past.sum(axis=0) / (t + prior_steps), *recent])
    return np.array(rows)


def one_step(weights, policy, actions, rewards, means, propensities):
    direct = corrections = total = 0
    for row, weight in enumerate(weights):
        ratio = policy[row, actions[row]] / propensities[row]
        direct += weight * policy[row] @ means[row]
        corrections += weight * ratio * (rewards[row] - means[row, actions[row]])
        total += weight * ratio
    return direct / weights.sum() + corrections / total


def rollout_returns(visits, gamma):
    returns = np.zeros(len(visits[0].rollouts))
    for step, visit in enumerate(visits):
        for rollout, reward in zip(visit.rollouts, visit.rewards, strict=True):
            returns[rollout] += gamma**step * reward
    return returns


def balancing(features, mean_features, ridge):
    """The least weights that balance the features."""
    terms = np.vstack([features, np.sqrt(ridge) * np.eye(features.shape[1])])
    return np.linalg.lstsq(terms.T, mean_features)[0][: len(features)]


def corrected(start_returns, features, mean_features, residuals, episodes, ridge):
    """The value and its standard error."""
    weights = balancing(features, mean_features, ridge)
    sums = np.array(
        [weights[episodes == k] @ residuals[episodes == k] for k in np.unique(episodes)]
    )
    share = sums.sum() ** 2 / (sums.sum() ** 2 + standard_error(sums) ** 2)
    value = np.mean(start_returns) + share * sums.sum()
    return value, standard_error(sums + start_returns / len(start_returns))
