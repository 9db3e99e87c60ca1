"""A result as one HTML page that needs no other file, for readers who did not run it."""

from collections.abc import Iterator
from typing import NamedTuple

from pe_cli.report import phrases
from pe_cli.report.charts import Chart, Line, strength_place
from pe_cli.report.data import data_lines
from pe_cli.report.standings import Standing, Standings, Summary
from pe_cli.results.answers import Value
from pe_cli.results.improvement import ImprovementSummary
from pe_cli.results.summaries import LOGGED, Context, RankingSummary
from pe_cli.system.errors import listed
from pe_cli.system.wording import as_flags

LOGGED_NAME = "what the logs did"
MOST_NAMES = 4
OUTCOMES = {None: "not checked", True: "checked", False: "in doubt"}


class Verdict(NamedTuple):
    headline: str
    reasons: list[str]
    tone: str = "undecided"  # a merit, or "mixed"


class Premise(NamedTuple):
    text: str
    outcome: str
    policies: str = ""  # unless it is the same for all


def page_html(summary: Summary, is_whole: bool = True) -> str:
    """Unless it `is_whole`, it is a piece that a notebook can embed."""
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("pe_cli.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "figure": _figure,
        "sentence": _sentence,
        "name": _name,
        "with_interval": _with_interval,
        "as_flags": as_flags,
    }
    standings, context = Standings.of(summary), summary.context
    answers = [each.answer for each in standings.policies]
    observed = next(filter(None, (each.observed_strength for each in answers)), None)
    most = max(2, observed.strength if observed else 1, *(each.robustness or 1 for each in answers))
    return templates.get_template("page.html").render(
        is_whole=is_whole,
        is_ranking=isinstance(summary, RankingSummary),
        improvement=summary if isinstance(summary, ImprovementSummary) else None,
        context=context,
        standings=standings,
        phrases=phrases,
        verdict=_verdict(summary, standings),
        meaning=_meaning(context),
        gains=Chart.of("policy", list(map(_policy_line, standings.policies))),
        guardrails=list(_guardrails(standings)),
        segments=list(_segments(standings)),
        observed=observed,
        place=lambda strength: strength_place(strength, most),
        premises=_premises(standings),
        remarks=list(dict.fromkeys(text for each in answers for text in each.remarks)),
        data={heading: text for heading, text in data_lines(context.data).items() if text},
    )


def _verdict(summary: Summary, standings: Standings) -> Verdict:
    leader = standings.leader
    if leader.answer.is_undetermined:
        reason = _sentence(leader.answer.advice or summary.message)
        return Verdict("These logs cannot answer", [reason])
    if not summary.status.is_success and not isinstance(summary, RankingSummary):
        return Verdict("This run did not reach an answer", [_sentence(summary.message)])
    if leader.answer.value.estimate is None:
        reason = "No episodes were kept back to judge it."
        return Verdict("Nothing shows what this policy is worth", [reason])
    headline, is_decided = _headline(standings)
    worth = f"Its value is {_with_interval(leader.answer.value)}."
    if leader.gain:
        worth += f" It differs from {LOGGED_NAME} by {_with_interval(leader.gain, '+')}."
    reasons, tone = [worth], str(leader.merit) if is_decided else "undecided"
    if rivals := standings.rivals:
        reasons.insert(0, f"The logs cannot tell it from {_names(rivals)}.")
    if harms := phrases.harms(leader, standings.context.minimize):
        headline += f", {'and' if leader.merit == 'worse' else 'but'} it {harms}"
        tone = "worse" if leader.merit == "worse" else "mixed"
    if needed := phrases.episodes_needed(leader):
        reasons.append(_sentence(needed))
    if (condition := phrases.condition(standings)) and len(standings.valued) > leader.is_logged:
        grounds = [f"This holds only{condition}", *phrases.sensitivity(leader.answer)]
        reasons.append(" ".join(f"{each[0].upper()}{each[1:]}." for each in grounds))
    return Verdict(headline, reasons, tone)


def _headline(standings: Standings) -> tuple[str, bool]:
    """With whether it prefers one policy to another."""
    leader, name = standings.leader, _name(standings.leader)
    if len(standings.policies) > 1:
        among = " of those that the logs can value" * (
            len(standings.valued) < len(standings.policies)
        )
        if len(standings.valued) == 1:
            return f"These logs can value only {name}", False
        if standings.rivals:
            return f"No clear winner: {name} leads{among}", False
        return f"The best{among} is {name}", True
    if not leader.gain:
        return f"The value of {name} is {_figure(leader.answer.value.estimate)}", False
    if leader.merit == "undecided":
        return f"The logs cannot tell {name} from {LOGGED_NAME}", False
    return f"Compared with {LOGGED_NAME}, {name} is {leader.merit}", True


def _meaning(context: Context) -> str:
    """Of a value, in the words of the user's columns."""
    data, columns = context.data, context.data.columns
    outcome = " plus ".join(
        f"“{name}”" for role in ("rewards", "final_reward") for name in columns.get(role, ())
    )
    if data.n == data.terminated:
        text = f"the mean {outcome or 'reward'} of one decision"
    else:
        text = f"the mean total of {outcome or 'the rewards'} in an episode"
        text += f", over its first {context.horizon} steps" if context.horizon else ""
        is_discounted = context.gamma not in (None, 1)
        text += (
            f", with each step counted {context.gamma:g} times the last" if is_discounted else ""
        )
    text += ", had no episode been lost" * bool(data.censored)
    return f"A value is {text}. {'Lower' if context.minimize else 'Higher'} is better."


def _policy_line(policy: Standing) -> Line:
    answer, beaten = policy.answer, [_quoted(name) for name in policy.beats]
    note = ", ".join(beaten) if len(beaten) <= MOST_NAMES else f"{len(beaten)} others"
    advice = (answer.advice or "no value") if answer.is_undetermined else None
    note = note and f"surely beats {note}"
    return Line(_name(policy), answer.value, policy.gain, policy.merit, note, advice)


def _guardrails(standings: Standings) -> Iterator[tuple[str, bool, Chart]]:
    """Each metric's name, whether less is better, and its chart."""
    for name, first in standings.leader.answer.metrics.items():
        own = ((each, each.answer.metrics.get(name)) for each in standings.policies)
        lines = [Line.of(_name(policy), each, first.minimize) for policy, each in own if each]
        yield name, first.minimize, Chart.of("policy", lines)


def _segments(standings: Standings) -> Iterator[tuple[Standing, list[Chart]]]:
    minimize = standings.context.minimize
    for policy in sorted(standings.policies, key=lambda each: each.is_logged):
        charts = [
            Chart.of(
                column,
                [
                    Line.of(k, each, minimize, f"{each.episodes:,} episodes")
                    for k, each in own.items()
                ],
            )
            for column, own in policy.answer.segments.items()
        ]
        if charts:
            yield policy, charts


def _premises(standings: Standings) -> list[Premise]:
    found: dict[tuple[str, str], list[Standing]] = {}
    for policy in standings.policies:
        for each in policy.answer.assumptions:
            outcome = OUTCOMES[each.holds if each.checked else None]
            found.setdefault((each.text, outcome), []).append(policy)
    if not found:  # earlier releases stored none
        texts = ["Episodes are independent, and future ones will be like these."]
        if standings.candidates and not standings.trusts_observations:
            texts.append("The logged probabilities are those by which actions were chosen.")
        texts += [_sentence(phrases.NOTHING_HIDDEN)] * standings.trusts_observations
        return [Premise(text, OUTCOMES[None]) for text in texts]
    return [
        Premise(*key, "" if len(own) >= len(standings.candidates) else _names(own))
        for key, own in found.items()
    ]


def _name(policy: Standing) -> str:
    if policy.is_logged or not policy.is_named:
        return LOGGED_NAME if policy.is_logged else policy.name
    return f"“{policy.name}”"


def _quoted(name: str) -> str:
    """Without quotes, a name such as nobody would read as part of the sentence."""
    return LOGGED_NAME if name == LOGGED else f"“{name}”"


def _names(policies: list[Standing]) -> str:
    more = len(policies) - MOST_NAMES
    return listed(map(_name, policies[:MOST_NAMES])) + (f" and {more} more" if more > 0 else "")


def _with_interval(value: Value, sign: str = "") -> str:
    if value.low is None and value.high is None:
        return f"{_figure(value.estimate, sign)}, with no interval"
    low, high = (_figure(each, sign) for each in (value.low, value.high))
    return f"{_figure(value.estimate, sign)} (95% interval {low} to {high})"


def _figure(number: float | None, sign: str = "") -> str:
    if number is None:
        return "unknown"
    return format(number, f"{sign},.0f" if 1000 <= abs(number) < 1e15 else f"{sign}.4g")


def _sentence(clause: str) -> str:
    return as_flags(f"{clause[0].upper()}{clause[1:].removesuffix('.')}.")
