"""A log's missing values, dates, counts and flags mean what they say."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.files import INPUTS, TWO_DRUGS
from verilmdp import InputError, advise, fit, read_log, read_model, solve

LOGS = INPUTS / "logs"


def visits(log):
    return [log.states[state] for state in log.state]


def test_a_missing_value_is_no_state():
    assert len(read_log(LOGS / "missing-state.csv").states) == 2


@pytest.mark.parametrize("mark", ["NA", "", "NaN", "null", "#N/A", "n/a"])
def test_moves_to_and_from_a_missing_state_do_not_count(saved, mark):
    found = fit(saved(f"episode,step,state\n1,1,a\n1,2,{mark}\n1,3,b\n1,4,b\n", "l.csv"), 1)
    assert (found.model.states, found.missing_states, found.log_likelihood) == (("a", "b"), 1, 0)


def test_an_apostrophe_makes_a_label_of_it(saved):
    assert visits(read_log(saved("episode,state\n1,'NA\n1,EU\n", "l.csv"))) == ["NA", "EU"]


def test_dates_give_the_order():
    assert visits(read_log(LOGS / "newest-first.csv"))[:4] == ["new", "new", "worn", "broken"]


@settings(max_examples=30)
@given(
    st.lists(st.dates(), min_size=2, max_size=6, unique=True).map(
        lambda days: list({day.replace(year=2000 + day.year % 7 * 4) for day in days})
    ),
    st.sampled_from(["%Y-%m-%d", "%d %b %Y", "%Y/%m/%d"]),
)
def test_any_order_of_dated_rows_is_the_same_log(saved, days, form):
    rows = "".join(f"1,{day:{form}},s{day:%Y%m%d}\n" for day in sorted(days, key=lambda d: d.day))
    seen = visits(read_log(saved("episode,date,state\n" + rows, "l.csv")))
    assert seen == [f"s{day:%Y%m%d}" for day in sorted(days)]


def test_dates_that_can_be_read_in_two_orders_are_refused(saved):
    with pytest.raises(InputError, match="the day or the month may come first"):
        read_log(saved("episode,date,state\n1,01/02/2020,a\n1,02/01/2020,b\n", "l.csv"))


@pytest.mark.parametrize(
    ("name", "one", "two"),
    [("counts.csv", -1038.516, -910.1358), ("skipped-answers.csv", -1501.3930, -1496.0087)],
)
def test_questionnaires_have_their_latent_class_likelihood(name, one, two):
    found = [fit(LOGS / name, contexts, mixing="rewards").log_likelihood for contexts in (1, 2)]
    assert found == pytest.approx([one, two], abs=1e-3)


def test_skipped_questions_are_not_fitted_as_moves():
    with pytest.raises(InputError, match="`mixing='rewards'`"):
        fit(LOGS / "skipped-answers.csv", 2)


def test_a_thousands_separator_is_ambiguous():
    with pytest.raises(InputError, match=r"line \d.*'1\.250' may have a thousands separator"):
        read_log(LOGS / "thousands.csv")


def test_a_heading_may_have_a_unit():
    paid = pl.read_csv(LOGS / "reward-with-unit.csv")["Reward (USD)"]
    assert read_log(LOGS / "reward-with-unit.csv").returns().sum() == paid.sum() > 0


def test_labels_that_differ_only_in_case_are_refused(saved):
    with pytest.raises(InputError, match="'Ill' and 'ill' may be one state"):
        read_log(saved("episode,state\n1,ill\n1,Ill\n", "l.csv"))


def test_unicode_forms_of_one_text_are_one(saved):
    text = "episode,state,Reward \uff08USD\uff09\n1,\xe9,2\n\uff11,e\u0301,3\n"
    log = read_log(saved(text, "l.csv"))
    assert (log.states, log.returns().tolist()) == (("\xe9",), [5])


def test_a_joined_lazy_frame_keeps_its_order():
    steps = np.arange(300_000)
    rows = pl.LazyFrame({"episode": steps // 3000, "code": steps % 3000})
    names = pl.LazyFrame({"code": steps[:3000], "state": steps[:3000]})
    log = read_log(rows.join(names, on="code", how="left").drop("code"))
    assert (log.state == steps % 3000).all()


def test_a_history_that_lacks_its_first_steps_is_refused():
    model = read_model(TWO_DRUGS)
    with pytest.raises(InputError, match="line 2: the history begins at step 3"):
        advise(model, solve(model).policy, INPUTS / "tables/history-from-step-3.csv")
