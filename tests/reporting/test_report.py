import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.figure import Figure

import verilmdp
from tests.files import TWO_DRUGS
from tests.oracle import Oracle
from verilmdp.policies.compression import search

STATES = ['<b>&"', "</svg><i>x</i>"]
ACTIONS = ["$a$ & $\\b", "_蛙 <!--"]
CONTEXTS = ["<u>one</u>", "_two &amp;"]
TITLE = "</title><em>Frogs"


class Page(HTMLParser):
    """The tags of a page, their attributes, and the text directly within each kind of tag."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.setdefault(self.tags[-1] if self.tags else "", []).append(data)


@pytest.fixture(scope="module")
def found():
    cure = np.array([[0.5, 0.95], [0.5, 0.25]])  # context, action
    model = verilmdp.from_arrays(
        np.stack([1 - cure, cure], axis=-1)[:, None],
        [[[[0, 1]]]],
        [1, 0],
        weights=["1/3", "2/3"],
        horizon=4,
        states=STATES,
        actions=ACTIONS,
        contexts=CONTEXTS,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "PATIENCE", 2)
        return verilmdp.report(model, title=TITLE, gap=0)


def require_labels_as_text(page):
    assert not {"b", "i", "u", "em", "script", "img", "link"} & set(page.tags)
    assert page.tags.count("svg") == 6
    assert {*STATES, *ACTIONS, *CONTEXTS} <= set(page.texts["td"])
    assert {*ACTIONS, *CONTEXTS, f"#1  {STATES[0]}"} <= set(page.texts["text"])
    assert page.texts["title"][0] == page.texts["h1"][0] == TITLE


def test_the_figures_agree_with_brute_force(found):
    document = json.loads(TWO_DRUGS.read_text())
    oracle = Oracle(document)
    assert found.never_learning.value == pytest.approx(oracle.markov_optimum())
    assert found.adapting == pytest.approx(oracle.optimum())
    known = sum(w * oracle.told(m).optimum() for m, w in oracle.weights().items())
    assert found.context_known.lower <= known <= found.context_known.upper < known + 1e-9
    ((context, points),) = found.sensitivity.items()
    for point in points:
        weight = point.weight if context == CONTEXTS[0] else 1 - point.weight
        other = Oracle({**document, "contexts": {"responder": weight, "resistant": 1 - weight}})
        assert [point.lower, point.upper] == pytest.approx([other.optimum()] * 2)
        assert point.value <= point.upper + 1e-12
    # After the new drug: the sum over outcomes and contexts of joint chance times posterior.
    joint = np.array([[0.95, 0.05], [0.5, 1.5]]) / 3
    expected = [5 / 9, (joint**2 / joint.sum(axis=0)).sum()]
    assert (abs(found.settling.mean[:2] - expected) < 4 * found.settling.standard_error[:2]).all()


def test_the_page_is_self_contained(found):
    page = Page(found.html())
    require_labels_as_text(page)
    assert all(value.startswith("#") for name, value in page.attributes if name.endswith("href"))
    assert "url(" not in found.html().replace("url(#", "")
    assert len(page.texts["h2"]) == 2 * 5


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on the PATH")
def test_chromium_shows_labels_as_text(found, tmp_path):
    (tmp_path / "page.html").write_text(found.html(), encoding="utf-8")
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
    flags += ["disable-background-networking", "disable-component-update", "enable-logging=stderr"]
    flags += [f"user-data-dir={tmp_path / 'profile'}", "dump-dom"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags), (tmp_path / "page.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    require_labels_as_text(Page(shown.stdout))
    assert ":CONSOLE" not in shown.stderr


def test_results_show_in_a_notebook_with_labels_as_text(found):
    advice = verilmdp.advise(found.model, found.solution.policy)
    for result, label in (
        (found.evaluation, CONTEXTS[0]),
        (advice, STATES[0]),
        (found.small, STATES[0]),
        (found.drawn, STATES[0]),
        (found.solution, "checked"),
        (found, STATES[0]),
    ):
        assert label in Page(result._repr_html_()).texts["td"]


def test_a_figure_draws_on_given_axes(found):
    ax = Figure().add_subplot()
    assert verilmdp.plot_by_context(found.evaluation, ax) is ax
    assert list(ax.lines[0].get_xdata()) == sorted(found.evaluation.by_context.values())
    ax = verilmdp.plot_value_against_size(found.small, Figure().add_subplot())
    assert dict(ax.lines[0].get_xydata().tolist()) == found.small.curve
