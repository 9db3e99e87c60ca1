"""The two worked guides run as written, and say what comes out."""

import json
import re
from pathlib import Path

from support import pe, read_csv
from test_docs import blocks, commands


def test_a_retention_campaign():
    making, offers = blocks("retention.md", "python")
    exec(making, {})
    Path("offers.py").write_text(offers)
    Path("campaign.toml").write_text(*blocks("retention.md", "toml"))
    ranked, _, improved, _ = commands(*blocks("retention.md", "sh"))
    assert ranked.startswith(*blocks("retention.md", "text"))
    rows = {
        row["name"]: row
        for row in json.loads(Path("runs/offers/ranking.json").read_text())["policies"]
    }
    for name, truth in (("calls", 53.0), ("discounts", 47.3)):
        assert rows[name]["value"]["low"] < truth < rows[name]["value"]["high"]
    assert "surely harms" in Path("offers.html").read_text("utf-8").partition("</h1>")[0]
    assert "rating" in improved.partition("value:")[0]
    pe("report", "runs/rule", out="rule.html")
    assert re.search("<pre>[^<]*rating", Path("rule.html").read_text("utf-8"))
    pairs = zip(read_csv("campaign.csv"), read_csv("next_offers.csv"), strict=True)
    assert {new["action"] for old, new in pairs if old["may_contact"] == "False"} == {"none"}


def test_treatment_in_stages(capsys):
    exec("".join(blocks("stages.md", "python")), found := {})
    printed, result, ranking = capsys.readouterr().out, found["result"], found["ranking"]
    assert printed.startswith(*blocks("stages.md", "text"))
    assert re.search("column, 'score', .* which would be enough", printed)
    for name, truth in (("step down", 16.18), ("always drug", 17.27)):
        assert ranking[name].value.low < truth < ranking[name].value.high
    cautious = ranking["step down"]
    assert cautious.gain.low < result.gain.low < result.gain.high < cautious.gain.high
    assert "logged" in cautious.beats
