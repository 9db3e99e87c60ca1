"""Each call's result for the terminal: the answer first, and below it how that was found."""

from pe_cli.report import phrases
from pe_cli.report.data import data_lines
from pe_cli.report.standings import Standing, Standings, effect_merit
from pe_cli.report.text import aligned, gain_in_words, headed, interval
from pe_cli.results.answers import Metric, Segment, Value
from pe_cli.results.improvement import ImprovementSummary
from pe_cli.results.solves import SolveReport
from pe_cli.results.summaries import Context, RankingSummary, RunSummary
from pe_cli.system.errors import listed

Lines = dict[str, str | None]
READING = ("data", "dropped", "missing", "read as")
EFFECT_HEADS = ["value", "95% interval", "gain", "95% interval"]


def run_text(summary: RunSummary) -> str:
    standings, answer, context = Standings.of(summary), summary.answer, summary.context
    details = _reading(context, "features", "ratios") | _solver_lines(summary)
    if answer.value.estimate is None:
        return headed(details)
    lines: Lines = {}
    if answer.is_undetermined:
        lines["verdict"] = "these logs cannot answer"
    elif (gain := standings.leader.gain) and answer.trusted:
        verdict = f"beside the logging policy, {gain_in_words(gain.merit(context.minimize))}"
        lines["verdict"] = _qualified(verdict, standings)
    lines["value"] = _value(summary) + ("; not to be trusted" if answer.trusted is False else "")
    lines["gain"] = _gain(standings.leader.gain) if answer.trusted else None
    asked, *direction = (context.question or "").split("; ")
    under = f", under {summary.policy}" if summary.policy else ""
    lines["question"] = "; ".join([asked + under, *direction])
    return _paragraphs(
        headed(lines | _grounds(standings)), headed(_method_lines(summary) | details)
    )


def improvement_text(summary: ImprovementSummary) -> str:
    standings, context, answer = Standings.of(summary), summary.context, summary.answer
    lines: Lines = {"verdict": _qualified(summary.verdict, standings)}
    lines["rule"] = summary.rule
    if answer.value.estimate is not None and answer.gain:
        held = "" if summary.folds else f", by {summary.held_episodes} held-out episodes"
        lines["value"] = f"{answer.value.estimate:.6g}{held}; {interval(answer.value)}"
        lines["gain"] = "\n".join(filter(None, (_gain(answer.gain), summary.interval_for)))
    if (cost := summary.rule_gives_up) and cost.estimate is not None:
        lines["gives up"] = (
            f"{cost.estimate:.6g} beside the best policy found of any form; {interval(cost)}"
        )
    lines["question"] = context.question
    features = context.settings["features"] or "the file's own"
    details = _reading(context) | {
        "features": features if context.settings.get("is_plain") else None,
        "policy": f"{summary.policy}: {summary.message}",
        "folder": context.out,
    }
    return _paragraphs(headed(lines | _grounds(standings)), headed(details))


def ranking_text(summary: RankingSummary) -> str:
    standings, context = Standings.of(summary), summary.context
    policies, candidate = standings.policies, next(iter(standings.candidates), standings.leader)
    remarks = dict.fromkeys(text for each in policies for text in each.answer.remarks)
    rows = [["policy", *EFFECT_HEADS, "unsupported", "surely beats"], *map(_ranking_row, policies)]
    if any(each.answer.model_value is not None for each in policies):
        models = (each.answer.model_value for each in policies)
        cells = ["model", *("" if each is None else f"{each:.5g}" for each in models)]
        rows = [[*row[:-1], cell, row[-1]] for row, cell in zip(rows, cells, strict=True)]
    guardrails = [
        [name, each.name, *_effect_cells(metric, metric.minimize)]
        for name in standings.leader.answer.metrics
        for each in policies
        if (metric := each.answer.metrics.get(name))
    ]
    unused = {each.name: each.answer.unused_propensities for each in standings.candidates}
    reasons = dict.fromkeys(filter(None, unused.values()))
    heads = ["policy", "agreement", "effective episodes", "episodes needed", "robustness"]
    overlap = [_table(heads, list(map(_grounds_row, standings.candidates)))] + [
        "the logged probabilities did not give the number for "
        f"{listed((name for name in unused if unused[name] == why), 4)}, since {why}"
        for why in reasons
    ]
    grounds: Lines = {
        "overlap": "\n".join(filter(None, overlap)),
        "metrics": _table(["guardrail", "policy", *EFFECT_HEADS, ""], guardrails),
        "segments": _segments(candidate, context, f"under {candidate.name}"),
        "assumes": _assumed(standings, candidate),
        "check": "\n".join(remarks),
    }
    head = headed({"best": _best(standings), "question": context.question})
    return _paragraphs(head, aligned(rows), headed(grounds), headed(_reading(context)))


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _reading(context: Context, *more: str) -> Lines:
    described = data_lines(context.data)
    return {heading: described.get(heading) for heading in (*READING, *more)}


def _qualified(verdict: str, standings: Standings) -> str:
    """With what it rests on, and what it costs."""
    leader = standings.leader
    verdict += "" if leader.merit == "undecided" else phrases.condition(standings)
    harms = phrases.harms(leader, standings.context.minimize)
    return f"{verdict}; {'but ' * (leader.merit == 'better')}it {harms}" if harms else verdict


def _best(standings: Standings) -> str:
    if not standings.valued:
        return "unknown"
    leader, among = standings.leader, len(standings.valued) < len(standings.policies)
    if rivals := [each.name for each in standings.rivals]:
        best = f"{leader.name}, but the logs cannot tell it from {listed(rivals)}"
    elif len(standings.valued) == 1:
        best = f"unknown, since only {leader.name} has a value"
    else:
        best = f"{leader.name}, beyond doubt{' among those with a value' * among}"
        best += phrases.condition(standings)
    harms = phrases.harms(leader, standings.context.minimize)
    return f"{best}; {leader.name} {harms}" if harms else best


def _grounds(standings: Standings) -> Lines:
    """Of a result's one policy."""
    policy = standings.leader
    guardrails = [
        [name, *_effect_cells(each, each.minimize)] for name, each in policy.answer.metrics.items()
    ]
    return {
        "overlap": "\n".join(phrases.overlap(policy, standings.episodes)),
        "needed": phrases.episodes_needed(policy),
        "metrics": _table(["guardrail", *EFFECT_HEADS, ""], guardrails),
        "segments": _segments(policy, standings.context, "segment"),
        "assumes": _assumed(standings, policy),
        "check": "\n".join(policy.answer.remarks),
    }


def _assumed(standings: Standings, policy: Standing) -> str:
    lines = [phrases.NOTHING_HIDDEN] if standings.trusts_observations else []
    if (strength := standings.context.confounding or 1) > 1 and standings.candidates:
        lines = [
            "the intervals allow for a hidden factor that moved the odds of the logged actions up "
            f"to {phrases.times(strength)}"
        ]
    found = phrases.sensitivity(policy.answer)
    if policy.answer.robustness and len(standings.policies) > 1:
        found[0] = f"for {policy.name}, {found[0]}"
    if standings.context.data.censored:
        found.append("who was lost depends only on what had been logged by then")
    return "\n".join(lines + found)


def _segments(policy: Standing, context: Context, heading: str) -> str:
    rows = [
        [f"{column} = {label}", str(each.episodes), *_effect_cells(each, context.minimize)]
        for column, segments in policy.answer.segments.items()
        for label, each in segments.items()
    ]
    return _table([heading, "episodes", *EFFECT_HEADS, ""], rows)


def _table(heads: list[str], rows: list[list[str]]) -> str:
    """Without the columns that are empty in every row, or nothing if only names are left."""
    used = [place for place in range(len(heads)) if any(row[place] for row in rows)]
    return aligned([[row[at] for at in used] for row in (heads, *rows)]) if used[1:] else ""


def _cells(value: Value | None, form: str) -> list[str]:
    if not value:
        return ["", ""]
    figures = (value.estimate, value.low, value.high)
    estimate, low, high = ("?" if each is None else format(each, form) for each in figures)
    return [estimate, f"{low} to {high}"]


def _effect_cells(effect: Metric | Segment, minimize: bool) -> list[str]:
    if effect.advice:
        return ["?", "", "", "", "(undetermined)"]
    merit = effect_merit(effect, minimize) if effect.gain else ""
    return [*_cells(effect.value, ".5g"), *_cells(effect.gain, "+.4g"), merit]


def _ranking_row(policy: Standing) -> list[str]:
    answer = policy.answer
    return [
        policy.name,
        *_cells(answer.value, ".5g"),
        *_cells(None if policy.is_logged else answer.gain, "+.4g"),
        f"{answer.unsupported or 0:.1%}",
        "(undetermined)" if answer.is_undetermined else listed(policy.beats),
    ]


def _grounds_row(policy: Standing) -> list[str]:
    answer, needed = policy.answer, "more would not help" * bool(phrases.episodes_needed(policy))
    return [
        policy.name,
        "" if answer.agreement is None else phrases.share(answer.agreement),
        "" if answer.effective_episodes is None else phrases.count(answer.effective_episodes),
        f"{answer.episodes_needed:,}" if answer.episodes_needed else needed,
        phrases.robustness(answer.robustness) if answer.robustness else "",
    ]


def _gain(gain: Value | None) -> str | None:
    return f"{gain.estimate:+.6g} over the logging policy; {interval(gain)}" if gain else None


def _method_lines(summary: RunSummary) -> Lines:
    estimates, lines = summary.answer.estimates, Lines()
    if len(estimates) > 1:
        lines["by"] = "\n".join(
            f"{each.method}: {each.estimate:.6g}, {interval(each)}" for each in estimates
        )
    if observed := summary.mean_return:
        lines["returns"] = (
            f"{observed.mean:.6g}, the mean discounted return of {observed.episodes} complete "
            "episodes"
        )
    return lines


def _solver_lines(summary: RunSummary) -> Lines:
    solve, settings, lines = summary.solve, summary.context.settings, Lines()
    if (choice := solve.choice) and choice.tried:
        lines["model"] = (
            f"λ = {settings['lambda']:g} and ridge {settings['ridge']:g}, the best of "
            f"{choice.count} models by {choice.by} (RMS {choice.tried[0]['error'] or 0:.3g})"
        )
    if (rows := solve.projected_rows) and not choice:
        lines["outside"] = f"{rows} next states lay outside the data, and were projected onto it"
    route = f" by {solve.route}, since {solve.reason}" if solve.route else ""
    scores = {"gap": solve.gap, "residual": solve.residual, "rmse": solve.rmse}
    figures = "".join(f"; {name} {each:.3g}" for name, each in scores.items() if each is not None)
    return lines | {
        "solver": solve.algo + route,
        "status": f"{summary.status} at epoch {solve.epochs:g}, after {solve.passes:.4g} passes in "
        f"{solve.solve_seconds:.3g} s{figures}",
        "folder": summary.context.out,
        "holdout": _holdout(solve),
    }


def _holdout(solve: SolveReport) -> str | None:
    if not (held := solve.holdout):
        return None
    errors = {"returns": held.return_rmse, "TD targets": held.td_rmse}
    known = [f"{error:.4g} against {name}" for name, error in errors.items() if error is not None]
    return f"RMS error {', '.join(known) or 'unknown'}, on {held.episodes} episodes"


def _value(summary: RunSummary) -> str:
    answer, value = summary.answer, summary.answer.value
    text = f"{value.estimate:.6g} at the start states"
    if answer.method and (summary.solve.choice or value.estimate != answer.model_value):
        return f"{text}; {interval(value)}"
    if not summary.solve.solved:
        return f"{text}, but of an unconverged iterate: it is not the policy's value"
    is_for_truth = answer.method and value.low is not None
    return f"{text} by this model; {interval(value)}{' for the true value' if is_for_truth else ''}"
