import math
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.files import BENCH, TWO_DRUGS
from tests.oracle import Oracle
from tests.random_models import random_document
from verilmdp import InputError, check, read_model, solve
from verilmdp.planning.search import iterations as sweeps

LOW, HIGH = 12.3323, 12.4068


@pytest.fixture(scope="module")
def bandit():
    return read_model(BENCH / "bandit-M6.json")


def assert_cut_short(model, solution, reason):
    assert (solution.status, solution.stopped_by) == ("limit", reason)
    assert check(model, solution.certificate).lower == solution.lower <= HIGH
    assert solution.upper >= LOW
    assert solution.policy.start("s0").action in model.actions


@pytest.mark.parametrize("seconds", [0, 0.003, 0.03, 0.2])
def test_a_time_limit_leaves_valid_bounds(bandit, seconds):
    assert_cut_short(bandit, solve(bandit, gap=0, time_limit=seconds), "time")


@pytest.mark.parametrize("seconds", [0, 0.02, 0.3])
def test_a_time_limit_inside_the_set_up_of_an_infinite_horizon(seconds):
    model = read_model(BENCH / "sparse-L3.json", horizon="inf", discount="0.999999")
    solution = solve(model, gap=0, time_limit=seconds)
    assert solution.stopped_by == "time"
    assert solution.lower <= 1e6
    assert solution.upper >= 1e5


@pytest.mark.parametrize("megabytes", [0.1, 1, 16, 70])
def test_a_memory_limit_is_kept_and_leaves_valid_bounds(bandit, megabytes, tmp_path):
    # Libraries and compiled loops are loaded once, and are no part of the limit.
    solve(bandit, gap=0, memory_limit=megabytes)
    tracemalloc.start()
    solution = solve(bandit, gap=0, memory_limit=megabytes, out=tmp_path / "plan.json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_cut_short(bandit, solution, "memory")
    assert peak <= (megabytes + 0.2) * 2**20


def test_a_memory_limit_below_a_first_plan_names_one_that_works():
    model = read_model(BENCH / "wide-L4.json")
    with pytest.raises(InputError, match=r"needs `memory_limit=\d+") as refusal:
        solve(model, memory_limit=0.01)
    needed = int(str(refusal.value).split("`memory_limit=")[1].split("`")[0])
    assert solve(model, memory_limit=needed).upper >= 13.96256


def test_ctrl_c_leaves_valid_bounds_and_restores_the_handler(bandit):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    solution = solve(bandit, gap=0, progress=lambda _: signal.raise_signal(signal.SIGINT))
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert_cut_short(bandit, solution, "interrupt")


def test_progress_shows_bounds_that_close(bandit):
    reports = []
    solution = solve(bandit, gap=0.002, progress=reports.append)
    assert reports
    lowers = [report.lower for report in [*reports, solution]]
    uppers = [report.upper for report in [*reports, solution]]
    assert lowers == sorted(lowers)
    assert uppers == sorted(uppers, reverse=True)


@pytest.mark.parametrize("options", [{}, {"horizon": "inf", "discount": "0.9"}])
def test_the_result_is_the_same_on_one_thread_or_two(tmp_path, monkeypatch, options):
    model, files = read_model(BENCH / "rmmdp-M3.json", **options), set()
    for long_from, progress in ((0, None), (0, print), (math.inf, None)):
        monkeypatch.setattr(sweeps, "LONG_ITERATION_SECONDS", long_from)
        solve(model, out=tmp_path / "plan.json", progress=progress)
        files.add((tmp_path / "plan.json").read_bytes())
    assert len(files) == 1


def test_several_threads_can_solve_at_once(bandit):
    with ThreadPoolExecutor(3) as threads:
        uppers = set(threads.map(lambda _: solve(bandit, gap=0.02).upper, range(3)))
    assert uppers == {solve(bandit, gap=0.02).upper}


@pytest.mark.parametrize("option", ["gap", "time_limit", "memory_limit"])
@pytest.mark.parametrize("value", [-1, math.nan])
def test_senseless_options_are_refused(option, value):
    with pytest.raises(InputError, match=option.replace("_", " ")):
        solve(read_model(TWO_DRUGS), **{option: value})


def test_a_gap_that_floats_cannot_close_ends_the_search(load):
    # Events of probability 1e-70 carry rewards of 1e99 here.
    document = random_document(464, extreme=True)
    solution = solve(load(document), gap=0)
    assert (solution.status, solution.stopped_by) == ("limit", "precision")
    assert solution.lower <= Oracle(document).optimum() <= solution.upper
