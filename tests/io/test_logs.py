from fractions import Fraction

import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from verilmdp import InputError, read_log, write_log
from verilmdp.io.tables import grids

HEADER = "episode,step,state,action,reward,next_state\n"
LOG = HEADER + "7,1,ill,a,0.5,ill\n7,2,ill,b,-1,well\n8,1,well,a,2,ill\n"
MEANING = [
    [("ill", "a", 0.5, "ill"), ("ill", "b", -1, "well")],
    [("well", "a", 2, "ill")],
]


def meaning(episodes):
    states, rewards = [*episodes.states, None], [*episodes.rewards, None]
    steps = [
        (states[state], episodes.actions[action], rewards[reward], states[after])
        for state, action, reward, after in zip(
            episodes.state, episodes.action, episodes.reward, episodes.next_state, strict=True
        )
    ]
    return [steps[a:b] for a, b in zip(episodes.first, episodes.first[1:], strict=False)]


@pytest.fixture(params=[grids.LARGE_TEXT, 0], ids=["small", "large"])
def log(request, saved, monkeypatch):
    """Reads text as a small file, and again as a large one."""
    monkeypatch.setattr(grids, "LARGE_TEXT", request.param)
    return lambda text: read_log(saved(text, "log.csv"))


@pytest.mark.parametrize(
    "text",
    [
        LOG,
        LOG.rstrip(),
        LOG.replace(",", ";").replace(".", ","),
        LOG.replace(",", "\t"),
        LOG.replace(",", " "),
        LOG.replace(",", " , "),
        LOG.replace("ill", '"ill"'),
        LOG.replace(",ill", ', "ill"'),
        LOG.replace("\n", "\r\n"),
        LOG.replace("\n", "\r"),
        LOG.replace("\n", "\n\n,,,,,\n"),
        LOG.replace("\n", ",,\n"),
        "\ufeffTrial, spring\n\n" + LOG.replace(HEADER, HEADER.upper().replace("_", " ")),
        LOG.replace("8,1", HEADER + "# the second day\n8.0,0"),
        HEADER + "7,2,ill,b,-1,well\n8,1,well,a,2,ill\n7,1,ill,a,0.5,\n",
        "episode,state,action,reward\n7,ill,a,.5\n8,well,a,2\n7,ill,b,-1\n8,ill,NA,NA\n7,well,,\n",
    ],
)
def test_a_log_as_people_save_it(log, text):
    episodes = log(text)
    assert meaning(episodes) == MEANING
    assert episodes.names == ["7", "8"]


def test_a_log_of_states_alone(log):
    episodes = log("episode,state\n1,'NA\n1,x\n2,x\n")
    assert meaning(episodes) == [
        [("NA", "0", None, "x"), ("x", "0", None, None)],
        [("x", "0", None, None)],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LOG.replace("episode", "patient"), "line 1: expected one column named episode"),
        (LOG.replace(",state", ",stat"), "is 'stat' meant to be 'state'"),
        (LOG.replace("reward", "rewrad"), "line 1: unknown column 'rewrad'; did you mean 'reward'"),
        (LOG.replace("7,2", "\n7,1"), r"line 4 \(episode '7'\): step 1 is repeated from line 2"),
        (LOG.replace("7,2", "7,3"), "line 3 .*step 3 follows step 1"),
        (LOG.replace("7,2", "7,1.5"), "line 3, step: expected an integer"),
        (LOG.replace("0.5,ill", "0.5,well"), "line 2 .*'well', but .*line 3, has the state 'ill'"),
        (LOG.replace("0.5", ""), "line 2 .*the reward is empty"),
        (LOG.replace("-1", "much"), "line 3, reward: expected a number, found 'much'"),
        (LOG.replace("0.5", "0,5"), "line 2: expected 6 fields, found 7"),
        (LOG.replace("1,ill,a", '1,ill,"a\nb"').replace("-1", "x"), "line 4, reward"),
        (HEADER, "no rows"),
    ],
    ids=lambda text: text[-20:],
)
def test_refusals(log, text, message):
    with pytest.raises(InputError, match=r"log\.csv: .*" + message):
        log(text)


def test_another_word_is_no_misspelling(log, caplog):
    log("episode,state,reaction\n1,a,b\n")
    assert "ignored the column(s) 'reaction'" in caplog.text


def test_labels_that_look_alike_are_refused(log):
    with pytest.raises(InputError, match="line 3: 'Ill' and 'ill' may be one state"):
        log("episode,state\n1,ill\n1,Ill\n")
    assert log("episode,state\n1,ill\n1,'Ill\n").states == ("Ill", "ill")


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on each state"])
    sheet = book.create_sheet("Data")
    for row in [
        ["Trial"],
        [],
        [None, *HEADER.strip().title().split(",")],
        [None, 7, 1, "ill", "a", 0.5, "ill"],
        [None, 7, 2, "ill", "b", -1, "well"],
        [],
        [None, 8, 1, "well", "a", 2, "ill"],
    ]:
        sheet.append(row)
    book.save(tmp_path / "log.xlsx")
    assert meaning(read_log(tmp_path / "log.xlsx")) == MEANING
    sheet["F7"] = "two"
    book.save(tmp_path / "log.xlsx")
    with pytest.raises(InputError, match="row 7, reward"):
        read_log(tmp_path / "log.xlsx")


def test_a_broken_workbook(saved):
    with pytest.raises(InputError, match="cannot read it as a workbook"):
        read_log(saved(LOG, "log.xlsx"))


def test_frames(saved):
    path = saved(LOG.replace("0.5,ill", "0.5,"), "log.csv")
    frames = [
        pd.read_csv(path),
        pd.read_csv(path, dtype=object),
        pd.read_csv(path, dtype={"state": "category", "reward": "float32", "step": "Int64"}),
        pd.read_csv(path).set_index(["episode", "step"]),
        pl.read_csv(path),
        pl.scan_csv(path).with_columns(pl.col("state", "next_state").cast(pl.Categorical)),
    ]
    assert all(meaning(read_log(frame)) == MEANING for frame in frames)
    with pytest.raises(InputError, match=r"^row 2 .*step 1 is repeated from row 1"):
        read_log(frames[0].assign(step=1))
    with pytest.raises(InputError, match="found a list"):
        read_log([1])


labels = st.text("a1=@'-+\",;#é", min_size=1, max_size=3)
steps = st.tuples(labels, labels, st.fractions(-9, 9, max_denominator=9))


@given(st.lists(st.lists(steps, min_size=1, max_size=3), min_size=1, max_size=3))
def test_what_is_written_reads_back_and_holds_no_formula(tmp_path, episodes):
    rows = [(at, f"{s}.", f"{a}.", str(r)) for at, own in enumerate(episodes) for s, a, r in own]
    first = read_log(pl.DataFrame(rows, ["episode", "state", "action", "reward"], orient="row"))
    assert [[step[2] for step in own] for own in meaning(first)] == [
        [Fraction(step[2]) for step in own] for own in episodes
    ]
    write_log(first, tmp_path / "log.csv")
    assert meaning(read_log(tmp_path / "log.csv")) == meaning(first)
    written = pl.read_csv(tmp_path / "log.csv", infer_schema=False)
    assert not written["state"].str.contains("^[=@+]").any()
