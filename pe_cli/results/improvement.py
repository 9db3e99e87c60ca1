"""What a search for a better policy found."""

from dataclasses import dataclass, field

from pe_cli.results.answers import AnswerReport, Value
from pe_cli.results.summaries import Context
from pe_cli.solvers.status import Status


@dataclass(frozen=True, kw_only=True)
class ImprovementSummary:
    context: Context
    answer: AnswerReport  # no episode judged a policy that it helped to find
    status: Status  # of the search
    message: str
    verdict: str  # on the gain, in words
    algo: str
    policy: str  # the candidate that was taken
    n: int
    d: int
    episodes: int  # that it learned from
    held_episodes: int  # that gave the answer
    iterations: int
    candidates: dict[str, float | None]  # the search's score of each
    folds: int | None = None  # if the search was cross-fitted
    interval_for: str | None = None  # a sentence: exactly what the value and the gain are of
    rule: str | None = None  # as nested ifs, on several lines
    # What the best policy of any form gains over the rule. It is a cost, so it has one sign under
    # `minimize` too.
    rule_gives_up: Value | None = None
    parameters: dict[str, float] = field(default_factory=dict)  # of a tuned controller
