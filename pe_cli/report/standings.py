"""How each policy of a result stands. The terminal, the page and the figures all go by this."""

from dataclasses import dataclass
from typing import Literal, Self

from pe_cli.results.answers import AnswerReport, Metric, Segment, Value
from pe_cli.results.improvement import ImprovementSummary
from pe_cli.results.summaries import LOGGED, Context, Ranked, RankingSummary, RunSummary

Summary = RunSummary | ImprovementSummary | RankingSummary
Merit = Literal["better", "worse", "undecided"]


@dataclass(frozen=True)
class Standing:
    name: str
    answer: AnswerReport
    merit: Merit  # beside the logging policy
    is_logged: bool = False
    is_named: bool = True  # by the user. Otherwise `name` describes it
    beats: tuple[str, ...] = ()

    @property
    def gain(self) -> Value | None:
        """One that cannot be trusted is not shown, so that it cannot be quoted."""
        answer = self.answer
        has_gain = answer.gain and answer.gain.estimate is not None and not self.is_logged
        return answer.gain if has_gain and not answer.is_undetermined else None

    @property
    def harmed_metrics(self) -> list[str]:
        metrics = self.answer.metrics.items()
        return [name for name, each in metrics if effect_merit(each, each.minimize) == "worse"]

    def harmed_segments(self, minimize: bool) -> list[tuple[str, str]]:
        """By column and label."""
        return [
            (column, label)
            for column, segments in self.answer.segments.items()
            for label, each in segments.items()
            if effect_merit(each, minimize) == "worse"
        ]


@dataclass(frozen=True)
class Standings:
    context: Context
    policies: list[Standing]  # best first, and the undetermined last
    episodes: int  # that judged them

    @classmethod
    def of(cls, summary: Summary) -> Self:
        context = summary.context
        if isinstance(summary, RankingSummary):
            policies = [_ranked(each, summary.logged) for each in summary.policies]
            return cls(context, policies, context.data.episodes)
        answer = summary.answer
        merit = merit_of(None if answer.is_undetermined else answer.gain, context.minimize)
        if isinstance(summary, ImprovementSummary):
            only = Standing("the improved policy", answer, merit, is_named=False)
            return cls(context, [only], summary.held_episodes)
        if summary.policy:
            only = Standing(summary.policy, answer, merit)
        elif context.data.ratios:
            only = Standing("the target policy", answer, merit, is_named=False)
        else:
            only = Standing(LOGGED, answer, merit, is_logged=True)
        return cls(context, [only], summary.solve.episodes)

    @property
    def valued(self) -> list[Standing]:
        return [each for each in self.policies if not each.answer.is_undetermined]

    @property
    def leader(self) -> Standing:
        return self.policies[0]

    @property
    def rivals(self) -> list[Standing]:
        """Those that the leader does not surely beat."""
        return [each for each in self.valued[1:] if each.name not in self.leader.beats]

    @property
    def candidates(self) -> list[Standing]:
        """All but the logging policy."""
        return [each for each in self.policies if not each.is_logged]

    @property
    def trusts_observations(self) -> bool:
        """Whether it takes on trust that the logged actions were chosen by what was logged."""
        data = self.context.data
        assumed = (each for policy in self.candidates for each in policy.answer.assumptions)
        is_assumed = any(a.name == "no hidden confounding" and not a.checked for a in assumed)
        return bool(self.candidates) and (is_assumed or not (data.behavior_probs or data.ratios))


def merit_of(gain: Value | None, minimize: bool) -> Merit:
    merit = (gain or Value()).merit(minimize)
    return _merit(merit.is_surely_positive, merit.is_surely_negative)


def effect_merit(effect: Metric | Segment, minimize: bool) -> Merit:
    return merit_of(None if effect.advice else effect.gain, minimize)


def _ranked(ranked: Ranked, logged: Ranked) -> Standing:
    """Its merit is by the ranking's joint test, which is stricter than its gain's own interval."""
    merit = _merit(LOGGED in ranked.beats, ranked.name in logged.beats)
    return Standing(ranked.name, ranked.answer, merit, ranked is logged, beats=tuple(ranked.beats))


def _merit(is_better: bool, is_worse: bool) -> Merit:
    return "better" if is_better else "worse" if is_worse else "undecided"
