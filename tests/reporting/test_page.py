"""A report holds all of a result, as text, and nothing from elsewhere."""

import base64
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import knockon as ko
from knockon.inference.estimates import Estimates
from knockon.reporting.images import data_url
from knockon.results.calls import Call
from knockon.results.effects import Effects
from knockon.results.plots.canvas import new_figure
from knockon.results.tabulation import effect_table


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def effects(name="sales"):
    return Effects(
        title=f"Effects on {name}",
        _table=effect_table(
            ["direct", "total"],
            Estimates.from_errors([1.5, 2.25], [0.5, 0.75], None),
            0.9,
            group=name,
        ),
        level=0.9,
        outcome_name=name,
        meanings={"direct": f"what treatment does to one's own {name}"},
        facts={f"Rows with {name}": f"120 of {name}"},
        notes=(f"Set `extrapolate` to see more of {name}.",),
        assumptions=(f"Nothing else drives {name}.",),
        call=Call(f"ko.aipw(data, outcome={name!r})", seed=7),
    )


def test_every_part_is_on_the_page(tmp_path):
    result = effects()
    page = Page(ko.report(result, path=tmp_path / "a.html"))
    for part in (
        result.title,
        result.finding,
        "0.678 to 2.322",
        *result.meanings.values(),
        *result.facts.values(),
        "Set extrapolate to see more",
        *result.assumptions,
        result.call.text,
        f"knockon {ko.__version__}, seed 7",
    ):
        assert part in page.text
    assert page.tags.count("img") == 1


def test_several_results_share_one_page_that_needs_nothing_else(tmp_path):
    page = Page(ko.report(effects(), effects("costs"), path=tmp_path / "a.html", title="Trial"))
    assert page.tags.count("section") == 2
    assert "Trial" in page.text
    assert all(link.startswith(("#", "data:image/")) for link in page.links)
    assert "url(" not in page.text


@pytest.mark.parametrize("name", ["<script>", "$x_1$", '"><b>', "{{7*7}}", "売上"])
def test_users_text_stays_text(tmp_path, name):
    page = Page(ko.report(effects(name), path=tmp_path / "a.html"))
    assert page.tags == Page(ko.report(effects(), path=tmp_path / "b.html")).tags
    assert f"Nothing else drives {name}." in page.text
    plot = ElementTree.fromstring(base64.b64decode(page.links[0].partition(",")[2]))
    assert f"Effects on {name}" in "".join(plot.itertext())


def test_the_same_result_gives_the_same_bytes(tmp_path):
    first, second = (ko.report(effects(), path=tmp_path / name) for name in ("a.html", "b.html"))
    assert first.read_bytes() == second.read_bytes()


def test_a_crowded_plot_does_not_swell_the_page():
    figure, panel = new_figure()
    panel.plot(*np.random.default_rng(0).normal(size=(2, 20_000)), ".")
    assert data_url(figure).startswith("data:image/png")


def test_refusals_write_nothing(tmp_path):
    (tmp_path / "data.csv").write_text("old")
    (tmp_path / "a.html").write_text("old")
    with pytest.raises(ko.OptionError, match="at least one"):
        ko.report(path=tmp_path / "a.html")
    with pytest.raises(ko.OptionError, match="not a DataFrame"):
        ko.report(effects().tidy(), path=tmp_path / "a.html")
    with pytest.raises(ko.OptionError, match=r"must end in \.html"):
        ko.report(effects(), path=tmp_path / "data.csv")
    with pytest.raises(ko.DataError, match="Cannot write"):
        ko.report(effects(), path=tmp_path / "absent" / "a.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old", "old"]


def test_a_long_table_is_whole_and_says_that_it_scrolls(tmp_path):
    estimates = Estimates.from_errors(np.arange(30.0), np.ones(30), None)
    table = effect_table(["direct"] * 30, estimates, 0.9, group=range(30))
    page = Page(ko.report(replace(effects(), _table=table), path=tmp_path / "a.html"))
    assert page.tags.count("tr") == 31
    assert "all 30 rows" in page.text
