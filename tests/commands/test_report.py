"""The page says what the result says, and users' text stays text."""

import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pe_cli
from support import SAMPLES, pe, refusal

MARKUP = "<script>alert(1)</script> & {{ 7*7 }}"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(html)
        self.text = " ".join(" ".join(text for _, text in self.texts).split())
        (self.headline,) = (text for tag, text in self.texts if tag == "h1" and text.strip())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, text):
        self.texts.append((self.tags[-1] if self.tags else None, text))


def page_of(folder):
    pe("report", folder, out="page.html", overwrite=True)
    return Page(Path("page.html").read_text("utf-8"))


def offers(n=600):
    """The offer adds 1 in one state, and is never made in the state 2."""
    rng = np.random.default_rng(0)
    state = rng.choice(3, n, p=[0.15, 0.15, 0.7])
    is_made = (rng.random(n) < 0.5) & (state < 2)
    reward = is_made * (state == 1) + 0.1 * rng.normal(size=n)
    return pd.DataFrame({"obs": state, "action": np.where(is_made, MARKUP, "no"), "reward": reward})


def where(*states):
    return lambda seen: np.where(np.isin(np.ravel(seen), states), MARKUP, "no")


def test_a_rankings_page_is_the_same_from_its_folder_and_escapes_names():
    policies = {MARKUP: where(1), "never": where()}
    ranking = pe_cli.rank(offers(), policies, one_step=True, out="ranked")
    page = page_of("ranked")
    assert Path("page.html").read_text("utf-8") == ranking.html()
    assert page.headline == f"The best is “{MARKUP}”"
    assert f"{ranking['never'].gain.low:+.4g} to {ranking['never'].gain.high:+.4g}" in page.text
    assert "This holds only if nothing hidden drove the logged actions." in page.text
    assert "script" not in page.tags
    assert not page.attributes & {"src", "href"}
    assert "html" not in Page(ranking._repr_html_()).tags


def test_equal_policies_have_no_clear_winner():
    ranking = pe_cli.rank(offers(), {"a": where(1), "b": where(1)}, one_step=True)
    assert Page(ranking.html()).headline == "No clear winner: “a” leads"


@pytest.mark.parametrize(("minimize", "word"), [(False, "better"), (True, "worse")])
def test_the_verdict_follows_the_direction(minimize, word):
    pe_cli.evaluate(offers(), policy=where(1), one_step=True, minimize=minimize, out="run")
    assert page_of("run").headline.endswith(f"is {word}")


def test_an_undetermined_value_is_not_shown():
    result = pe_cli.evaluate(offers(), policy=where(0, 1, 2), one_step=True, check=False, out="run")
    page = page_of("run")
    assert (result.status, page.headline) == ("undetermined", "These logs cannot answer")
    assert f"{result.value.estimate:.4g}" not in page.text.partition("How it was estimated")[0]


def test_an_unconverged_run_gives_no_value():
    pe("generate", "mountain-car", n=2000, out="car.h5")
    pe("run", data="car.h5", algo="saga", max_epochs=1, out="run", code=3)
    assert page_of("run").headline == "This run did not reach an answer"


def test_improvements_and_logged_values():
    pe_cli.improve(offers(4000), one_step=True, out="better")
    assert page_of("better").headline.endswith("the improved policy is better")
    pe_cli.improve(offers(), one_step=True, holdout=0, out="unjudged")
    assert page_of("unjudged").headline == "Nothing shows what this policy is worth"
    logged = Page(pe_cli.evaluate(offers(), one_step=True).html())
    assert logged.headline == f"The value of what the logs did is {offers().reward.mean():.4g}"


def test_folders_of_release_0_2(unpack):
    Path("old").mkdir()
    shutil.copy(SAMPLES / "ranking-0.2.json", "old/ranking.json")
    assert page_of("old").headline == "No clear winner: “left” leads"
    assert page_of(unpack("release-0.2.tar.xz") / "undetermined").headline.endswith("cannot answer")


def test_nothing_is_replaced_or_made_up():
    assert "holds no result" in refusal("report", ".", out="page.html")
    pe_cli.evaluate(offers(), one_step=True, out="run")
    assert ".html" in refusal("report", "run", out="run/summary.json", overwrite=True)
    Path("page.html").write_text("mine")
    assert "already exists" in refusal("report", "run", out="page.html")
    assert Path("page.html").read_text() == "mine"
