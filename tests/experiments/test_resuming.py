import json
import shutil

import pytest

from tests.files import SAMPLES, two_drugs
from tests.sweeps import DRUGS, LOCKS, column, spec
from verilmdp import InputError, read_sweep, sweep
from verilmdp.experiments.runs import Outcome

SAMPLE = SAMPLES / "sweep-1"


def test_only_new_cells_run_and_only_the_spec_s_cells_are_listed(run, ran):
    first = run(spec())
    assert run(spec()).rows == first.rows
    assert not ran
    changed = run(spec(LOCKS | {"length": [5, 3], "name": "renamed"}))
    assert [task.instance["length"] for task in ran] == [5]
    assert column(changed, "value") == pytest.approx([1 / 5, 1 / 3])
    assert run(spec(methods={"method": "search", "gap": 0.5})).reused == 0
    assert run(spec(), seed=1).reused == 0
    assert run(spec()).rows == first.rows


def test_cells_that_differ_only_in_name_run_once(run, ran):
    table = run(spec([DRUGS, DRUGS | {"name": "again"}]))
    assert len(ran) == 1
    assert column(table, "instance") == ["drugs", "again"]
    assert table.is_complete


def test_a_changed_file_gives_a_new_cell(run, saved):
    def value(**changes):
        return run(spec(str(saved(two_drugs(**changes))))).rows[0]["value"]

    assert value(horizon=1) < value(horizon=2)


def test_the_files_beside_a_table_count_as_the_instance(run, ran, saved, tmp_path):
    table = saved("state,action,next_state,probability,reward\na,go,a,1,1\nb,go,b,1,3\n", "m.csv")
    grid = spec({"file": str(table), "horizon": 1})
    uniform = spec({"file": str(table), "horizon": 1, "initial": "uniform"})
    assert column(run(uniform), "value") == pytest.approx([2])
    for state, value in (("a", 1), ("b", 3)):
        saved(f"state,probability\n{state},1\n", "initial.csv")
        assert column(run(grid), "value") == pytest.approx([value])


def test_a_file_that_changes_during_the_sweep_is_not_mixed_in(run, saved):
    grid = spec(str(saved(two_drugs())), seeds=6)
    table = run(grid, progress=lambda _: saved(two_drugs(horizon=1)))
    assert len(set(column(table, "value")) - {None}) == 1
    assert "changed during the sweep" in table.rows[-1]["message"]
    saved(two_drugs())
    assert run(grid).statuses == {"within-gap": 6}


def test_failures_run_again_only_on_request(run, ran):
    grid = spec(LOCKS | {"length": [1, 2]})
    assert run(grid).statuses == {"failed": 1, "optimal": 1}
    assert run(grid).reused == 2
    run(grid, retry=True)
    assert [task.instance["length"] for task in ran] == [1]


def test_a_stored_cell_is_judged_by_the_present_timeout(run, ran):
    finished, late = Outcome({"status": "optimal"}, 2.0), Outcome.timed_out(5.0)
    assert finished.under(3) == finished
    assert [finished.under(1), late.under(1)] == [Outcome.timed_out(1)] * 2
    assert (late.under(5), late.under(6)) == (late, None)
    first = run(spec())
    assert run(spec(timeout=1e-7)).statuses == {"timeout": 3}
    assert run(spec()).rows == first.rows


@pytest.mark.parametrize("damage", ["", '{"format": "verilmdp-cell/1", "ce', "[]", "other"])
def test_a_damaged_or_misplaced_cell_runs_again(run, ran, tmp_path, damage):
    first = run(spec())
    one, other, _ = (tmp_path / "out" / "cells" / f"{key}.json" for key in column(first, "cell"))
    one.write_text(other.read_text() if damage == "other" else damage)
    assert column(run(spec()), "value") == column(first, "value")
    assert len(ran) == 1


def test_a_later_release_s_cell_is_left_alone(run, tmp_path):
    run(spec(DRUGS))
    (cell,) = (tmp_path / "out" / "cells").iterdir()
    cell.write_text(later := json.dumps({"format": "verilmdp-cell/2"}))
    with pytest.raises(InputError, match="verilmdp-cell/2"):
        run(spec(DRUGS))
    assert cell.read_text() == later


def test_an_error_midway_keeps_the_finished_cells(run, tmp_path):
    def fail(_):
        raise RuntimeError

    with pytest.raises(RuntimeError):
        run(spec(), progress=fail)
    assert read_sweep(tmp_path / "out").statuses == {"pending": 2, "optimal": 1}
    assert run(spec()).reused == 1


@pytest.mark.parametrize("name", ["results.csv", "results.json", "plots"])
def test_somebody_else_s_files_are_not_replaced(run, tmp_path, name):
    (tmp_path / "out").mkdir()
    (own := tmp_path / "out" / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        run(spec())
    assert own.read_text() == "mine"


def test_a_folder_takes_one_sweep_at_a_time(run, tmp_path):
    def intrude(_):
        sweep(spec(), tmp_path / "out")

    with pytest.raises(InputError, match="another sweep is running"):
        run(spec(), progress=intrude)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "`workers` must be from 1"),
        ({"workers": 2, "scheduler": "127.0.0.1:1"}, "not supported together"),
        ({"scheduler": ""}, "expected tcp://HOST:PORT"),
        ({"time_limit": -1}, "the time limit"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        sweep(spec(), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_folder_of_the_first_format_opens_and_resumes(run, ran, tmp_path):
    stored = read_sweep(SAMPLE)
    assert column(stored, "exact") == ["1/2", None, "3/2", None]
    shutil.copytree(SAMPLE, tmp_path / "out")
    resumed = run(SAMPLE / "spec.toml")
    assert not ran
    for old, new in zip(stored.rows, resumed.rows, strict=True):
        assert old.items() <= new.items()
