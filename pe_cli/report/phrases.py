"""Clauses that the terminal and the page share. None starts with a capital or ends in a stop."""

from pe_cli.report.standings import Standing, Standings
from pe_cli.results.answers import AnswerReport
from pe_cli.system.errors import listed

# A smaller chance would be shown as 0.0%.
LEAST_SHOWN_SHARE = 0.0005
NOTHING_HIDDEN = (
    "whoever chose the logged actions saw nothing that bears on the outcomes and is missing from "
    "the observations"
)


def condition(standings: Standings) -> str:
    """What must follow a claim that one policy beats another. It may be empty."""
    if (allowed := standings.context.confounding or 1) > 1 and standings.candidates:
        return f" if nothing hidden moved the odds of the logged actions over {times(allowed)}"
    return " if nothing hidden drove the logged actions" * standings.trusts_observations


def harms(policy: Standing, minimize: bool) -> str:
    """What it surely makes worse, whatever it does on the whole. It may be empty."""
    metrics = listed((f"'{name}'" for name in policy.harmed_metrics), 4)
    segments = [] if policy.merit == "worse" else policy.harmed_segments(minimize)
    places = listed((f"{column} is '{label}'" for column, label in segments), 3)
    found = (metrics and f"surely harms {metrics}", places and f"is surely worse where {places}")
    return ", and ".join(filter(None, found))


def sensitivity(answer: AnswerReport) -> list[str]:
    """How strong a hidden factor would undo the gain, beside the strongest that was observed."""
    found, least, observed = [], answer.robustness, answer.observed_strength
    if least:
        found.append(
            f"robustness {robustness(least)}: a hidden factor that moved the odds of the logged "
            f"actions {times(least)} could undo the difference"
        )
    if observed:
        odds = "them" if least else "the odds of the logged actions"
        text = f"the strongest observed column, '{observed.column}', moves {odds} "
        is_fragile = least and least <= observed.strength
        found.append(text + times(observed.strength) + ", which would be enough" * bool(is_fragile))
    return found


def overlap(policy: Standing, episodes: int) -> list[str]:
    answer, found = policy.answer, []
    if answer.agreement is not None:
        found.append(f"it would take {share(answer.agreement)} of the logged actions")
    effective = answer.effective_episodes
    if effective is not None and not (policy.is_logged and round(effective) == episodes):
        found.append(f"{count(effective)} effective episodes of {episodes}")
    if not found and not policy.is_logged and answer.assumptions:
        found.append("not measured, since the actions are continuous or were not logged")
    return ["; ".join(found)] * bool(found) + [
        *filter(None, (unused_propensities(answer), unsupported(answer)))
    ]


def unused_propensities(answer: AnswerReport) -> str | None:
    why = answer.unused_propensities
    return why and f"the logged probabilities did not give the number, since {why}"


def unsupported(answer: AnswerReport) -> str | None:
    if (chance := answer.unsupported or 0) < LEAST_SHOWN_SHARE:
        return None
    return f"the policy has a {chance:.1%} discounted chance of going where the logs say nothing"


def episodes_needed(policy: Standing) -> str | None:
    """None unless its gain is undecided. Results of earlier releases never worked it out."""
    gain, answer = policy.gain, policy.answer
    if not gain or gain.is_surely_positive or gain.is_surely_negative:
        return None
    if answer.episodes_needed:
        return (
            f"about {answer.episodes_needed:,} episodes in all would decide it four times in five, "
            "were the gain as estimated"
        )
    return "more episodes like these would not decide it" if answer.assumptions else None


def times(factor: float) -> str:
    return f"{strength(factor)} times"


def strength(factor: float) -> str:
    """A ratio of odds, with enough digits to tell it from 1."""
    return f"{1 + float(f'{factor - 1:.1g}'):g}" if factor < 1.01 else f"{factor:.3g}"


def robustness(factor: float) -> str:
    from pe_cli.estimators.sensitivity import MOST_ROBUSTNESS  # only such a result loads it

    return strength(factor) + " or more" * (factor >= MOST_ROBUSTNESS)


def share(fraction: float) -> str:
    """It is never rounded to none or to all."""
    return f"{fraction:.0%}" if 0.01 <= fraction <= 0.99 or fraction % 1 == 0 else f"{fraction:.2%}"


def count(episodes: float) -> str:
    return f"{episodes:.0f}" if episodes >= 10 else f"{episodes:.1f}"
