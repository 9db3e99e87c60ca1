"""What a model of histories should remember: which signals, and how many steps one by one.

Every idle input adds noise where a policy strays from the logs, so they are added by forward
selection. Past actions are always kept: a policy sustains them, and so magnifies a faint effect.
"""

import numpy as np

from pe_cli.models.history.memory import USUAL_LAGS, lagged
from pe_cli.models.history.scores import Smoother, critical_score, row_scores, unit_score
from pe_cli.models.history.steps import Encoder, Steps
from pe_cli.models.question import Question

MOST_LAGS = 24
MOST_STEP_FLAGS = 128
# The most signals times lags.
MOST_LAGGED = 200
# To forget a signal costs more than to keep an idle one. Longer lags multiply all the inputs.
IDLE_SIGNALS = 0.1
IDLE_LAGS = 1e-4


def recalling(steps: Steps, question: Question, units: np.ndarray) -> Encoder:
    encoder = Encoder(steps, question, USUAL_LAGS)
    signals, (_, memory, _, folds) = (
        encoder.signals(steps.here, steps.actions),
        encoder.logged(steps),
    )
    present, actions = encoder.present(steps.here, folds), encoder.actions(steps.actions)
    outcomes = steps.outcomes(encoder.changing)[0]
    if encoder.states.embedding.size:
        outcomes = np.hstack([outcomes, encoder.states(steps.there)[:, ~encoder.states.is_flag]])
    left = Smoother(present, actions).residuals(outcomes)
    kept = list(range(signals.shape[1]))

    def best_of(terms: np.ndarray, false_alarms: float) -> int | None:
        """The group of (rows, groups, members) terms that adds most, if any surely adds."""
        encoder.kept = np.array(kept, int)
        known = np.hstack([encoder(encoder.logged(steps)), actions])
        base = Smoother(known, actions[:, :0], bends=0)
        flat, errors = base.residuals(terms.reshape(len(terms), -1)), base.residuals(left)
        scores = row_scores(flat, errors) * np.outer(
            flat.var(axis=0) > 1e-6, errors.var(axis=0) > 1e-6
        )
        term, outcome = np.unravel_index(scores.argmax(), scores.shape)
        score = min(scores.max(), unit_score(flat[:, term], errors[:, outcome], units))
        return (
            int(term) // terms.shape[2]
            if score > critical_score(scores.size, false_alarms)
            else None
        )

    # A calendar, such as a week's, is tried first. Otherwise lags would stand in for it.
    if (ages := np.arange(encoder.oldest + 1)).size <= MOST_STEP_FLAGS:
        flags = 1.0 * (steps.ages[:, None, None] == ages[USUAL_LAGS:])
        if flags.size and best_of(flags, IDLE_LAGS) is not None:
            encoder.step_flags = ages
    del kept[encoder.action_signals :]
    while others := [each for each in range(signals.shape[1]) if each not in kept]:
        if (best := best_of(memory[:, :, others].transpose(0, 2, 1), IDLE_SIGNALS)) is None:
            break
        kept.append(others[best])
    most = int(min(MOST_LAGS, MOST_LAGGED // max(len(kept), 1), steps.ages.max()))
    while kept and (lags := range(encoder.lags + 1, most + 1)):
        terms = np.stack([lagged(signals[:, kept], steps.ages, lag) for lag in lags], axis=1)
        if (best := best_of(terms, IDLE_LAGS)) is None:
            break
        encoder.lags = min(lags[best] + 1, most)
    encoder.kept = np.array(kept, int)
    return encoder
