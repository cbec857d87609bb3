"""A table is read whole, or refused with what to do. Nothing that bears on the answer is lost."""

import shutil
from fractions import Fraction

import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.commands import answer, run
from tests.files import INPUTS, SAMPLES
from verilmdp import InputError, check_any, check_files, read_model, solve
from verilmdp.io.tables import grids

TABLES = INPUTS / "tables"
DRUGS = pl.read_csv(TABLES / "drugs.csv")
ILL = {"horizon": 4, "initial": {"ill": 1}}


def optimum(source, **options):
    return solve(read_model(source, **options), gap=0).lower


CLEAN = pytest.approx(2.673, abs=5e-4)


@pytest.mark.parametrize(
    ("name", "options", "value"),
    [
        ("drugs.csv", {}, CLEAN),
        ("weight-column.csv", {}, pytest.approx(2)),
        ("weight-column.csv", {"ignore": "weight"}, CLEAN),
        ("model-column.csv", {}, CLEAN),
        ("hidden-sheet.xlsx", {}, CLEAN),
    ],
)
def test_what_is_plain_is_read(name, options, value):
    assert optimum(TABLES / name, horizon=4, **options) == value


def test_nothing_is_earned_after_done():
    assert optimum(TABLES / "episodic/done-column.csv", discount=0.9) == pytest.approx(8)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("open-quote.csv", r"line \d+: the quote .* is not closed"),
        ("sheet-per-context.xlsx", r"the sheets '\w+', '\w+' may each .* `sheet="),
        ("one-step/uncalculated.xlsx", r"row \d+.*formula"),
        ("one-step/error-row.xlsx", r"row \d+.*#N/A"),
    ],
)
def test_what_cannot_be_read_whole_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        read_model(TABLES / name, horizon=4)


def test_named_sheets_are_contexts_and_the_certificate_remembers_them(tmp_path):
    book, plan = TABLES / "sheet-per-context.xlsx", tmp_path / "plan.json"
    named = [word for name in openpyxl.load_workbook(book).sheetnames for word in ("--sheet", name)]
    solved = answer("solve", book, "--horizon", 4, "--gap", 0, "--out", plan, *named)
    assert solved["lower"] == CLEAN
    assert sum("sheet" in name for name in solved["inputs"]) == 2
    assert check_files(book, plan).lower == solved["lower"]


def test_the_answer_names_the_side_files():
    lines = run("solve", TABLES / "drugs.csv", "--horizon", 4).stdout.splitlines()
    assert lines[-1].split() == ["Read", "from:", str(TABLES / "initial.csv")]


def test_a_missing_start_is_refused(tmp_path):
    alone = shutil.copy(TABLES / "drugs.csv", tmp_path)
    with pytest.raises(InputError, match=r"no start.*`initial='uniform'`"):
        read_model(alone, horizon=4)
    half = Fraction(1, 2)
    assert read_model(alone, horizon=4, initial="uniform").initial[0] == {0: half, 1: half}


def test_a_certificate_that_assumed_a_uniform_start_still_checks(tmp_path):
    alone = shutil.copy(TABLES / "drugs.csv", tmp_path)
    proved = check_files(alone, SAMPLES / "plan-1-uniform.json")
    assert (
        proved.lower <= optimum(alone, horizon=4, initial="uniform") + 1e-9 <= proved.upper + 1e-8
    )


def test_the_second_versions_still_check():
    proved = check_files(SAMPLES / "model-2.json", SAMPLES / "plan-2.json")
    assert proved.lower == pytest.approx(2.3351270833)
    pair = SAMPLES / "pair-1.json", SAMPLES / "pair-2.json"
    first, second = (check_any(pair[0], SAMPLES / f"distance-{n}.json", pair[1]) for n in (1, 2))
    assert second.lower == pytest.approx(first.lower)


@pytest.mark.parametrize("heading", ["cost", "bonus", "x2", "available"])
def test_another_column_of_numbers_needs_a_word(heading):
    frame = DRUGS.with_columns((pl.col("probability") * 3).alias(heading))
    with pytest.raises(InputError, match=f"'{heading}' is not read.*`columns=.*`ignore="):
        read_model(frame, **ILL)
    assert optimum(frame, ignore=heading, **ILL) == CLEAN


def test_a_column_is_given_its_role():
    frame = DRUGS.rename({"reward": "QALYs gained"})
    with pytest.raises(InputError, match=r"`columns=\{reward: HEADING\}`"):
        read_model(frame, **ILL)
    assert optimum(frame, columns={"reward": "qalys gained"}, **ILL) == CLEAN


@pytest.mark.parametrize(
    "option", [{"ignore": "absent"}, {"sheet": "absent"}, {"columns": {"prior": "absent"}}]
)
def test_an_option_that_meets_nothing_is_a_slip(option):
    with pytest.raises(InputError, match=r"absent.*that was read has"):
        read_model(DRUGS, **ILL, **option)


@settings(max_examples=40)
@given(st.data())
def test_harmless_changes_leave_the_model_as_it_is(tmp_path, data):
    extras = {
        "notes": pl.format("see page {}", pl.col("probability")),
        "Unnamed: 0": pl.int_range(pl.len()),
        "empty": pl.lit(None, pl.String),
        "source": pl.lit("trial, 2020"),
    }
    chosen = data.draw(st.sets(st.sampled_from(sorted(extras))))
    frame = DRUGS.sample(fraction=1, shuffle=True, seed=data.draw(st.integers(0, 99)))
    frame = frame.with_columns(**{name: extras[name] for name in sorted(chosen)})
    frame = frame.select(data.draw(st.permutations(frame.columns)))
    if data.draw(st.booleans()):
        frame = frame.rename({"reward": "Reward (USD)", "next_state": "Next State"})
    text = frame.write_csv(separator=data.draw(st.sampled_from(",;\t")))
    (file := tmp_path / "t.csv").write_text(data.draw(st.sampled_from(["", "Drugs\n\n"])) + text)
    assert optimum(file, **ILL) == optimum(DRUGS, **ILL)


def test_a_frame_may_have_a_column_that_is_no_text():
    assert optimum(DRUGS.with_columns(spent=pl.duration(days=1)), **ILL) == CLEAN


def test_a_large_text_is_never_taken_for_a_compressed_one(saved, monkeypatch):
    monkeypatch.setattr(grids, "LARGE_TEXT", 0)
    assert optimum(saved("x^2 trial\n" + DRUGS.write_csv(), "t.csv"), **ILL) == CLEAN
