"""What the terminal and the page make of given figures, and how a browser lays the page out."""

import html
import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from pe_cli.estimators.answer import Verdict
from pe_cli.report.page import page_html
from pe_cli.report.summaries import ranking_text, run_text
from pe_cli.results.answers import (
    AnswerReport,
    Assumption,
    Metric,
    ObservedStrength,
    Segment,
    Value,
)
from pe_cli.results.data import DataReport, Range
from pe_cli.results.solves import SolveReport
from pe_cli.results.summaries import Context, Ranked, RankingSummary, RunSummary
from pe_cli.solvers.status import Status

HOSTILE = (
    "</title></style><script>document.title='run'</script>",
    '"><img src=x onerror=alert(1)> {{ 7*7 }} `gamma` $a$',
    "W" * 200,
    "two\nlines \x1b[31m 日本語 עברית",
)
COUNTS = {"files": 1, "n": 3000, "episodes": 1000, "terminated": 1000, "truncated": 0, "dropped": 0}
DATA = DataReport(
    layout="table",
    **COUNTS,
    columns={"rewards": ["margin"]},
    gamma=1,
    observations=(),
    rewards=Range(0, 1, 2),
    ratios=None,
)
CONTEXT = Context(question="the return", gamma=1, warnings=(), data=DATA, settings={})
SOLVED = {"solver_status": Status.CONVERGED, "algo": "lstd", "episodes": 1000, "solved": True}
SOLVED |= {"epochs": 1, "passes": 1, "solve_seconds": 1}
SOLVE = SolveReport(**dict.fromkeys(SolveReport.__dataclass_fields__) | SOLVED)


def about(centre, reach=1.0):
    return Value(centre, centre - reach, centre + reach)


def answer(gain=3.0, cost=0.0, labels=("north", "south"), **changes):
    """The gain is 2 more in each segment than in the one before."""
    segments = {
        label: Segment(40 + at, about(10 + gain + 2 * at, 2), about(gain + 2 * at, 2))
        for at, label in enumerate(labels)
    }
    found = AnswerReport(
        about(10 + gain),
        "doubly robust",
        Verdict.DETERMINED,
        trusted=True,
        gain=about(gain),
        metrics={"cost": Metric(about(5 + cost), about(cost), minimize=True)},
        segments={"region": segments | {"rare": Segment(3, Value(), advice="too few episodes.")}},
        agreement=0.43,
        effective_episodes=3.7,
        robustness=1.8 if abs(gain) > 1 else None,
        observed_strength=ObservedStrength("age", 2.4),
        assumptions=(Assumption("overlap", "The logs show it.", True, False),),
    )
    return replace(found, **changes)


def both(found, **context):
    """The terminal's text, and the page's."""
    summary = RunSummary(context=replace(CONTEXT, **context), answer=found, solve=SOLVE, policy="p")
    return run_text(summary), words(page_html(summary))


def words(page):
    body = page.partition("<main")[2].partition(">")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def ranking(answers, context=CONTEXT):
    """Each surely beats those that are 2 below it."""
    answers = answers | {"logged": AnswerReport(about(10), "returns", Verdict.DETERMINED)}
    worth = {name: each.value.estimate for name, each in answers.items()}
    policies = [
        Ranked(name, answers[name], [other for other in worth if worth[other] < worth[name] - 2])
        for name in sorted(worth, key=worth.get, reverse=True)
    ]
    return RankingSummary(context, policies)


def test_the_answer_comes_first_and_the_solver_last():
    text, page = both(answer())
    assert re.findall(r"^([a-z ]+):", text, re.MULTILINE) == [
        *("verdict", "value", "gain", "question", "overlap", "metrics", "segments", "assumes"),
        *("data", "solver", "status"),
    ]
    assert "43% of the logged actions; 3.7 effective episodes of 1000" in text
    headings = ["is better", "Values and", "Guardrails", "Segments", "Overlap", "Sensitivity"]
    places = [page.index(each) for each in (*headings, "and checks", "How the data")]
    assert places == sorted(places)
    assert "in doubt The logs show it." in page
    assert "mean total of “margin” in an episode" in page


def test_a_verdict_states_what_it_takes_on_trust():
    for report in (*both(answer()), ranking_text(ranking({"p": answer()}))):
        assert re.search(r"(better|doubt|only) if nothing hidden drove", report[:400])
        assert "1.8 times could undo" in report
        assert "'age', moves them 2.4 times, which would be enough" in report
    randomised = replace(DATA, behavior_probs=Range(0.5, 0.5, 0.5))
    for report in both(answer(robustness=None, observed_strength=None), data=randomised):
        assert "if nothing hidden" not in report
    for report in both(answer(), confounding=1.5):
        assert "if nothing hidden moved the odds of the logged actions over 1.5 times" in report


@pytest.mark.parametrize(("cost", "is_harmed"), [(2, True), (0.5, False), (-2, False)])
def test_a_guardrail_that_is_surely_harmed_is_in_the_verdict(cost, is_harmed):
    ranked = ranking({"p": answer(cost=cost)})
    for report in (*both(answer(cost=cost)), ranking_text(ranked), words(page_html(ranked))):
        assert ("surely harms 'cost'" in report[:140]) == is_harmed


def test_a_segment_that_surely_loses_is_in_the_verdict_of_a_gain():
    losing = answer(segments=answer(-3).segments)
    assert all("surely worse where region is 'north'" in each[:170] for each in both(losing))
    assert not any("worse where" in each for each in both(losing, minimize=True))


def test_an_undecided_gain_says_what_would_decide_it():
    unused = "its weights rest on too few episodes"
    for report in both(answer(0.5, episodes_needed=8200, unused_propensities=unused)):
        assert "8,200 episodes in all would decide it" in report
        assert f"did not give the number, since {unused}" in report
    assert all("like these would not decide it" in each for each in both(answer(0.5)))
    assert not any("decide it" in each for each in both(answer(3)))


def crowded():
    names = [*HOSTILE, *(f"policy {at}" for at in range(46))]
    answers = {
        name: answer(9 - at / 3, cost=2 - at / 10, labels=(*HOSTILE, *names[4 : 4 + 16 * (not at)]))
        for at, name in enumerate(names)
    }
    data = replace(DATA, columns={"rewards": [HOSTILE[1]], "observations": list(HOSTILE)})
    return ranking(answers, replace(CONTEXT, data=data, warnings=HOSTILE))


def test_labels_cannot_rearrange_the_terminal():
    text = ranking_text(crowded())
    assert "\x1b" not in text
    assert r"two\nlines \x1b[31m" in text


MEASURE = """<pre id="found"></pre><script>onload = () => { found.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page, clientWidth}) => {
    page.querySelectorAll("details").forEach(each => each.open = true);
    const boxes = query => [...page.querySelectorAll(query)].map(e => e.getBoundingClientRect());
    return {
      title: page.title, foreign: page.querySelectorAll("script, img").length,
      spills: boxes("main *").filter(box => box.right > clientWidth || box.left < 0).length,
      narrowestBar: Math.min(...boxes(".bar").map(box => box.width)), dots: boxes(".dot").length,
    };
  })) }</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs a browser")
def test_a_crowded_page_fits_a_wide_and_a_narrow_window(tmp_path):
    page = html.escape(page_html(crowded()))
    frames = (f'<iframe width="{width}" srcdoc="{page}"></iframe>' for width in (1200, 340))
    Path("frames.html").write_text('<meta charset="utf-8">' + "".join(frames) + MEASURE, "utf-8")
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom"
    browser = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.check_output(
        [*browser, Path("frames.html").absolute().as_uri()], timeout=120
    )
    measured = re.search('<pre id="found">(.*?)</pre>', shown.decode())[1]
    wide, narrow = json.loads(html.unescape(measured))
    for window in (wide, narrow):
        assert HOSTILE[0] in window["title"]
        assert (window["foreign"], window["spills"]) == (0, 0)
        assert window["narrowestBar"] > 200
        assert window["dots"] == 50 + 50 + 50 * len(HOSTILE) + 16
