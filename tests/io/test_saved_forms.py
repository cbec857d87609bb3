"""Tables and histories as people save them, and every public file."""

import csv
from functools import partial

import pytest

from tests.files import DATA, ROOT, TWO_DRUGS, needs_public_data
from verilmdp import InputError, advise, read_dimacs, read_model, solve
from verilmdp.io.logs.reader import read_log

PUMPS = ROOT / "instances" / "pumps" / "training.csv"
OPTIONS = {"horizon": 5, "initial": {"new": 1}}


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def workbook(path, rows):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [["A title"], [], [cell.upper() for cell in rows[0]], *rows[1:]]:
        book.active.append([float(c) if c.lstrip("-")[:1].isdigit() else c or None for c in row])
    book.save(path)
    return path


def test_a_workbook_and_frames_give_the_same_model(tmp_path):
    expected = read_model(PUMPS, **OPTIONS)
    frames = [pytest.importorskip(name).read_csv(PUMPS) for name in ("pandas", "polars")]
    for source in (workbook(tmp_path / "m.xlsx", rows_of(PUMPS)), *frames):
        model = read_model(source, **OPTIONS)
        assert (model.choices, model.contexts) == (expected.choices, expected.contexts)
    start = type(frames[1])({"state": ["worn"], "probability": [1]})
    assert read_model(frames[0], horizon=2, initial=start).initial[0] == {4: 1}
    with pytest.raises(InputError, match=r"the frame: rows 5, 6 \(context '1', .* sum to"):
        read_model(frames[0].replace({"probability": {frames[0].probability[1]: 0.999}}), **OPTIONS)


def test_the_files_beside_a_workbook_may_be_workbooks(tmp_path):
    for name in ("training", "initial", "parameters"):
        workbook(tmp_path / f"{name}.xlsx", rows_of(PUMPS.with_stem(name)))
    model, expected = read_model(tmp_path / "training.xlsx"), read_model(PUMPS)
    assert (model.criterion, model.initial) == (expected.criterion, expected.initial)


def test_a_column_of_priors(saved):
    table = "state,action,next_state,context,probability,reward,prior\n"
    table += "s,a,s,x,1,0,25%\ns,b,s,x,1,0,0.25\ns,a,s,y,1,0,3/4\ns,b,s,y,1,0,0.75\n"
    saved("state,probability\ns,1\n", "initial.csv")
    assert read_model(saved(table, "m.csv"), horizon=1).weights == (0.25, 0.75)
    with pytest.raises(InputError, match="line 3: context 'x' has another prior in line 2"):
        read_model(saved(table.replace("25%", "20%"), "m.csv"), horizon=1)


def test_histories_in_any_form(saved, tmp_path):
    model = read_model(TWO_DRUGS)
    policy = solve(model).policy
    plain = saved("state,action\nill,new drug\nwell,new drug\nill,\n", "plain.csv")
    forms = [
        "\ufeffTrial 7\r\n\r\nState;Action;Reward\r\n"
        "ill;new drug;1,0\r\n;;\r\nwell;new drug;0\r\nill;;",
        "episode,step,state,action,next_state\n7,2,well,new drug,ill\n7,1,ill,new drug,well\n",
        "Year\tstate\taction\n2031\tILL\tNew  Drug\n2032\twell\tnew drug\n2033\till\tNA\n",
    ]
    sources = [saved(text, f"{at}.csv") for at, text in enumerate(forms)]
    sources += [workbook(tmp_path / "h.xlsx", rows_of(plain))]
    sources += [pytest.importorskip(name).read_csv(plain) for name in ("pandas", "polars")]
    expected = advise(model, policy, plain)
    assert expected.posterior["responder"] == pytest.approx(0.95 * 0.05 / (0.0475 + 2 * 0.1875))
    assert [advise(model, policy, source) for source in sources] == [expected] * len(sources)


@needs_public_data
def test_every_public_file_loads_or_is_refused_for_its_reason():
    refused = dict.fromkeys(("Sumatrantiger", "tiger.95", "1d"), "hidden part changes")
    refused["gouldian2ExpIS_alt"] = "line 10, .*malformed XML"
    skipped = ("LICENSE", "README", "initial", "parameters")
    files = [file for file in DATA.rglob("*.*") if not file.name.startswith(skipped)]
    assert len(files) >= 29
    for file in files:
        read = {"logs": read_log, "satlib": read_dimacs}.get(file.parent.name)
        if file.stem in refused:
            with pytest.raises(InputError, match=refused[file.stem]):
                read_model(file)
        else:
            start = "uniform" if file.parent.name == "craam2" else None
            assert (read or partial(read_model, horizon=3, rewards="hidden", initial=start))(file)
    maze = read_model(DATA / "cassandra" / "light_maze.POMDP")
    assert maze.contexts == ("rewardright", "rewardleft")
    assert solve(maze).lower == pytest.approx(0.95**3)
