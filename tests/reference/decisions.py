"""Naive twins of what weighs rows: censoring, control variates, labels and hidden confounding."""

import numpy as np
from scipy import optimize


def followed_return(rewards, is_lost, staying, expected, gamma):
    """Of one episode, from its last step back."""
    rest = 0
    for t in reversed(range(len(rewards))):
        rest = expected[t] + (not is_lost[t]) / staying[t] * (
            rewards[t] + gamma * rest - expected[t]
        )
    return rest


def regressed(direct, predicted, weights, rewards):
    """The intercept of a least-squares fit, and each row's error under the others' slopes."""
    controls = np.column_stack([weights - 1, weights * predicted - direct])
    scores = weights * rewards
    value = np.linalg.lstsq(np.column_stack([np.ones(len(scores)), controls]), scores)[0][0]
    controls, scores, errors = controls - controls.mean(axis=0), scores - scores.mean(), []
    for row in range(len(scores)):
        slopes = np.linalg.lstsq(np.delete(controls, row, 0), np.delete(scores, row))[0]
        errors.append(scores[row] - controls[row] @ slopes)
    return value, np.array(errors) / len(scores)


def pair_bias(cells, weights, errors):
    """For cells that all have several rows."""
    terms = []
    for i, cell in enumerate(cells):
        partners = [j for j, other in enumerate(cells) if other == cell and j != i]
        terms.append((weights[i] - 1) * np.mean(weights[partners] * errors[partners]))
    return np.mean(terms)


def largest_mean(rewards, propensity, strength):
    """The sharp bound for rows of one state and action, as a linear programme: the rows that took
    other actions may be any reweighting of these by factors within `strength`."""
    rows = len(rewards)
    limits = 1 / strength, strength
    best = optimize.linprog(-rewards / rows, A_eq=np.ones((1, rows)), b_eq=[rows], bounds=limits)
    return propensity * rewards.mean() - (1 - propensity) * best.fun


def largest_return(returns, freedoms, quantiles, strength):
    """Z of one episode. `quantiles` are those of its return, at each step."""
    level = strength / (strength + 1)

    def after(value, steps):
        for step in range(steps):
            error = value - after(quantiles[step], step)
            loss = max(level * error, (level - 1) * error)
            value = value + freedoms[step] * (strength - 1 / strength) * loss
        return value

    return after(returns, len(freedoms))


def sparse_line(terms, values, rounds, first_penalty, limits, idle):
    """MacKay's updates, with a full solve at each. The first term is a constant."""
    penalties, slopes = (
        np.full(terms.shape[1], first_penalty),
        np.eye(terms.shape[1])[0] * values.mean(),
    )
    for done in range(rounds):
        penalties[0], noise = limits[0], np.mean((values - terms @ slopes) ** 2)
        inverse = np.linalg.inv(terms.T @ terms + np.diag(penalties))
        slopes = inverse @ terms.T @ values
        if 0 < done < rounds - 1:
            penalties = np.clip(noise * (1 - penalties * inverse.diagonal()) / slopes**2, *limits)
            kept = penalties <= idle * np.square(terms).sum(axis=0)
            kept[0] = True
            terms, slopes, penalties = terms[:, kept], slopes[kept], penalties[kept]
    return terms @ slopes
