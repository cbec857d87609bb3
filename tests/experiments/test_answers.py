import csv
from fractions import Fraction
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure

import verilmdp
from tests.files import CASES, MARKOV_OPTIMA, OPTIMA, ROOT, SAMPLES, TWO_DRUGS, two_drugs
from tests.sweeps import DRUGS, LOCKS, column, spec
from verilmdp.cli.make import make
from verilmdp.experiments import instances, methods
from verilmdp.experiments.plots import series_of
from verilmdp.experiments.spec import read_spec

BANDIT = {"family": "bandit", "contexts": 2, "arms": 2, "horizon": 3}
PIGEONS = str(SAMPLES / "pigeons.cnf")


def test_planners_give_the_known_optima(run):
    table = run(spec(DRUGS, ["exact", "search", "lp", {"method": "search", "policies": "markov"}]))
    optimum, markov = OPTIMA["two-drugs.json"], MARKOV_OPTIMA["two-drugs.json"]
    assert Fraction(table.rows[0]["exact"]) == optimum
    for row, best in zip(table.rows, [optimum] * 3 + [markov], strict=True):
        assert row["lower"] - 1e-9 <= best <= row["upper"] + 1e-9
        assert row["value"] == pytest.approx(best, rel=1e-3)
    assert column(table, "assurance")[::3] == ["checked", "solver"]
    assert table.assurance == "solver"


def test_learners_give_what_the_library_gives_for_each_seed(run):
    table = run(spec(BANDIT, {"method": ["em2", "omle"], "episodes": 60}, seeds=[3]))
    model = verilmdp.random_bandit(2, 2, 3, seed=3)
    for row, learn in zip(table.rows, (verilmdp.learn_em2, verilmdp.learn_omle), strict=True):
        learned = learn(model, 2, episodes=60, seed=3)
        assert (row["status"], row["episodes"]) == ("learned", 60)
        assert (row["value"], row["estimate"]) == (learned.truth.value, learned.estimate.mean)


def test_options_that_are_lists_or_files_reach_the_learners(run, ran):
    omle = {"method": "omle", "episodes": 20, "candidates": str(CASES / "two-*"), "only": "drugs"}
    em2 = {"method": "em2", "episodes": 50, "weights": "equal", "iotas": "1 1 1", "only": "bandit"}
    table = run(spec([DRUGS | {"horizon": 2}, BANDIT], [omle, em2]))
    assert column(table, "status") == ["learned"] * 2
    assert table.rows[0]["shortfall"] < 1e-4
    assert ran[0].files["candidates/0/two-drugs.json"] == TWO_DRUGS.read_bytes()


def test_match_takes_files_of_moments_and_models(run):
    moments = {"moments": str(ROOT / "instances" / "moments" / "symptoms.json")}
    pair = {"family": "matching-pair", "contexts": 2, "half": 1}
    table = run(spec([moments, pair], [{"method": "match", "contexts": [1, 2]}, "search"]))
    assert column(table, "method") == ["match"] * 4 + ["search"]
    assert column(table, "status")[:4] == ["infeasible", "found"] * 2
    assert column(table, "contexts_found")[:4] == [None, 2] * 2


@pytest.mark.parametrize(
    "options",
    [
        {"family": "lock", "length": 3, "key": "1,0", "horizon": 5},
        {"family": "decodable", "length": 2, "delay": 2},
        {"family": "formula", "file": PIGEONS, "width": 2},
        {"family": "augmented", "file": str(TWO_DRUGS), "degree": 2, "horizon": 2},
        {"family": "prefix", "file": str(TWO_DRUGS), "steps": 1, "delta": 0.1},
        {"family": "lower-bound", "degree": 2, "moment_gap": "1/300"},
        {"family": "matching-pair", "contexts": 2, "half": 2},
        {"family": "random", "contexts": 2, "states": 3, "actions": 2, "horizon": 2},
        {"family": "reward-mixing", "contexts": 2, "states": 2, "actions": 2, "horizon": 2},
        BANDIT,
    ],
    ids=lambda options: options["family"],
)
def test_a_family_is_the_model_that_make_writes(options, tmp_path):
    words = [options["family"], *filter(None, [options.get("file")]), "--seed=7"]
    flags = options.keys() - {"family", "file"}
    words += [f"--{flag.replace('_', '-')}={options[flag]}" for flag in flags]
    make([*words, f"--out={tmp_path / 'made.json'}"], standalone_mode=False)
    (cell,) = read_spec(spec(options), seed=7).runs
    settings = cell.instance.settings | {k: v for k, v in options.items() if k == "file"}
    verilmdp.write_model(instances.build(instances.seeded(settings, 7)), tmp_path / "built.json")
    assert (tmp_path / "built.json").read_text() == (tmp_path / "made.json").read_text()


def test_a_random_family_follows_the_seed_unless_it_has_its_own(run):
    table = run(spec([BANDIT, BANDIT | {"seed": 1}], seeds=2))
    first, second, *fixed = column(table, "value")
    assert first != second
    assert fixed == [second] * 2


def test_failures_and_notices_are_rows(run, saved):
    broken = saved("{", "broken.json")
    repaired = saved(two_drugs(contexts=dict.fromkeys(two_drugs()["contexts"], 1)), "odd.json")
    files = [str(broken), {"file": str(repaired), "normalize": [False, True]}]
    table = run(spec(files, ["search", {"method": "search", "objective": "wrost"}]))
    assert column(table, "status") == ["failed"] * 4 + ["within-gap", "failed"]
    messages = column(table, "message")
    assert messages[0].startswith("file/broken.json: line 1")
    assert "did you mean 'worst'" in messages[5]
    assert messages[4] in messages[5]


@pytest.mark.parametrize(
    ("error", "status", "is_kept"),
    [
        (verilmdp.CertificateError("no proof"), "check-failed", True),
        (verilmdp.UndecidedError("no time"), "unknown", True),
        (MemoryError("no room"), "crashed", False),
    ],
)
def test_each_kind_of_error_has_its_status(run, monkeypatch, error, status, is_kept):
    def fail(*_):
        raise error

    monkeypatch.setattr(methods, "load", lambda *_: fail)
    (row,) = run(spec(DRUGS)).rows
    assert row["status"] == status
    assert str(error) in row["message"]
    assert run(spec(DRUGS)).reused == is_kept


def test_the_table_and_plots_hold_the_rows_and_keep_text_as_text(run, tmp_path):
    name = "=1+$x^$<b>"
    plots = [{"x": "instance_length", "y": "value"}, {"x": "seed", "y": "estimate"}]
    table = run(spec(LOCKS, {"method": "search", "name": name}, plots=plots))
    with (tmp_path / "out" / "results.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == table.columns == table.frame().columns
    assert [float(row["value"]) for row in rows] == pytest.approx([1 / 2, 1 / 3, 1 / 4])
    assert {row["method"] for row in rows} == {f"'{name}"}
    stored = verilmdp.read_sweep(tmp_path / "out")
    assert (stored.rows, stored.plots) == (table.rows, table.plots)
    (plot,) = table.plots
    assert name in "".join(ElementTree.parse(plot).getroot().itertext())
    assert not run(spec()).plots
    assert not plot.exists()


def test_a_plot_averages_seeds_and_nothing_else(run):
    methods = {"method": "short-memory", "window": [1, 3]}
    table = run(spec(BANDIT | {"horizon": [2, 3]}, methods, seeds=2))
    values = column(table, "value")
    series, missing = series_of(table, "instance_horizon", "value")
    assert series == {
        "short-memory window=1": {2: values[0:4:2], 3: values[4::2]},
        "short-memory window=3": {3: values[5::2]},
    }
    assert missing == 2
    ax = verilmdp.plot_sweep(table, "instance", "value", Figure().add_subplot())
    assert ax.lines[1].get_ydata() == pytest.approx([sum(values[5::2]) / 2])
    assert "2 run(s) without an answer" in ax.get_title("left")
