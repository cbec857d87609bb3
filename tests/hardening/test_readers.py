import bz2
import gzip
import lzma
import shutil
import struct

import pytest

from tests.files import SAMPLES, TWO_DRUGS, two_drugs
from tests.hardening.hostile import (
    BILLION,
    ENTITIES,
    HUGE,
    TABLE,
    TRILLION,
    nested,
    pomdp,
    pomdpx,
    workbook,
    zipped,
)
from verilmdp import InputError, read_catalogue, read_model

LISTENING = (SAMPLES / "listening.pomdpx").read_text()
GRAPH = "node,step,state,action,start,next_state,reward,next_node\n1,{},ill,old drug,{},ill,{},1\n"
SPEC = 'instances = [{{ family = "lock", length = {} }}]\nmethods = ["exact"]\n{}'
COMMANDS = {
    "x.csv": "solve x.csv --horizon 2",
    "initial.csv": "solve table.csv --horizon 2",
    "parameters.csv": "solve table.csv",
    "start.csv": "solve table.csv --horizon 2 --initial start.csv",
    "log.csv": "fit log.csv --contexts 2",
    "history.csv": "advise drugs.json policy.json --history history.csv",
    "policy.csv": "evaluate drugs.json policy.csv",
    "x.json": "solve x.json",
    "x.pomdp": "solve x.pomdp",
    "x.pomdpx": "solve x.pomdpx",
    "x.cnf": "sat x.cnf",
    "x.toml": "sweep x.toml --out results",
}
TABLES = [name for name in COMMANDS if name.endswith(".csv")]
REFUSED = [
    ("x.csv", TABLE.replace(",1,", f",{HUGE},"), "line 2"),
    ("x.csv", TABLE.replace("0.5", f"{HUGE}%"), "line 2"),
    ("x.csv", TABLE.replace("0.5", "9" * 100_000), "line 2"),
    ("x.csv", TABLE.replace("reward", "reward,prior").replace("0.5", f"0,{HUGE}"), "line 2"),
    ("initial.csv", f"state,probability\na,{HUGE}\n", "line 2"),
    ("start.csv", f"state,probability\na,1/{HUGE}\n", "line 2"),
    ("parameters.csv", "parameter,value\nhorizon,1e12\n", "horizon: too large"),
    ("parameters.csv", f"parameter,value\ndiscount,{HUGE}\n", "discount: the exponent"),
    ("log.csv", f"episode,state,reward\n1,a,{HUGE}\n", "line 2"),
    ("log.csv", f"episode,state,step\n1,a,{HUGE}\n", "line 2"),
    ("log.csv", "episode,state,step\n1,a,1\n1,a,1e12\n", "line 3"),
    ("log.csv", "episode,state" + "," * 60_000 + "\n1,a" * 50_000, "line 1"),
    ("history.csv", f"state,action,reward\nill,old drug,{HUGE}\n", "line 2"),
    ("history.csv", "step,state,action\n1,ill,old drug\n1e12,ill,\n", "line 3"),
    ("policy.csv", GRAPH.format("1e12", 1, 0), "line 2"),
    ("policy.csv", GRAPH.format(1, HUGE, 0), "line 2"),
    ("policy.csv", GRAPH.format(1, 1, HUGE), "line 2"),
    ("policy.csv", f"step,ill\n{TRILLION},old drug\n", "line 2"),
    ("x.json", two_drugs(horizon=1e12), "horizon: too large"),
    ("x.json", two_drugs(horizon="inf", rewards=[{"step": 1e12, "value": 1}]), "rewards, rule 1"),
    ("x.json", two_drugs(rewards=[{"value": {HUGE: 1}}]), "rewards, rule 1"),
    ("x.pomdp", pomdp(states=BILLION), "line 2"),
    ("x.pomdp", pomdp(actions=BILLION), "line 3"),
    ("x.pomdp", pomdp(observations=BILLION), "line 4"),
    ("x.pomdp", pomdp(states="9" * 10_000), "line 2"),
    ("x.pomdp", pomdp(10**6, 10**6, 10**6), "line 3"),
    ("x.pomdp", pomdp().replace("0.5", HUGE), "line 1"),
    ("x.pomdp", pomdp(body=f"start: {HUGE} 0"), "line 5"),
    ("x.pomdp", pomdp(body=f"T: 0 : 0 : 0 {HUGE}"), "line 5"),
    ("x.pomdp", pomdp(body=f"R: * : * : * : * {HUGE}"), "line 5"),
    ("x.pomdp", pomdp(body="T: " * 200_000), "line 5"),
    ("x.pomdpx", pomdpx([BILLION]), "line 2"),
    ("x.pomdpx", pomdpx([HUGE]), "line 2"),
    ("x.pomdpx", pomdpx([2], actions=BILLION), "line 3"),
    ("x.pomdpx", pomdpx([10**6] * 1000), "line 3"),
    ("x.pomdpx", pomdpx([2] * 30), "line 21"),
    ("x.pomdpx", pomdpx([10**6], actions=10**6), "line 3"),
    ("x.pomdpx", LISTENING.replace("0.5", HUGE), "line 3"),
    ("x.pomdpx", LISTENING.replace("0.9 0.1", f"{HUGE} 0"), "line 31"),
    ("x.pomdpx", LISTENING.replace(">-1<", f">{HUGE}<"), "line 39"),
    ("x.pomdpx", ENTITIES + "<pomdpx>&a10;</pomdpx>", "line 1: XML entities"),
    ("x.pomdpx", '<!DOCTYPE x [<!ENTITY a SYSTEM "table.csv">]><x>&a;</x>', "XML entities"),
    ("x.pomdpx", '<!DOCTYPE x [<!ENTITY % a "b">]><pomdpx/>', "line 1: XML entities"),
    (
        "x.pomdpx",
        f'<!DOCTYPE x [<!ATTLIST a b CDATA "{"c" * 10**5}">]><x>{"<a/>" * 10**5}</x>',
        "line 1: XML attributes",
    ),
    ("x.pomdpx", nested(10**5, "<a>", "</a>"), "line 1: too large: 33 levels"),
    ("x.pomdpx", f"<!DOCTYPE x [<!ELEMENT a {nested(10**5, '(', ')')}>]><x/>", "line 1"),
    ("x.cnf", f"p cnf {BILLION} 1\n1 0\n", "line 1: too large"),
    ("x.cnf", f"p cnf 1 {BILLION}\n1 0\n", "line 1: the header has"),
    ("x.cnf", "p cnf 1 1\n" + "1 0\n" * 10**6, "line 1: the header has 1 clauses, but by line"),
    ("x.cnf", f"p cnf {HUGE} 1\n1 0\n", "line 1"),
    ("x.cnf", f"p cnf 1 1\n{HUGE} 0\n", "line 2"),
    ("x.cnf", f"p cnf 1 1\n{'9' * 10**6} 0\n", "line 2"),
    ("x.toml", SPEC.format(HUGE, ""), "length"),
    ("x.toml", SPEC.format("2, horizon = 1e12", ""), "horizon: too large"),
    ("x.toml", SPEC.format(2, f"seeds = {BILLION}"), "seeds: too large"),
    ("x.toml", SPEC.format(2, f"timeout = {HUGE}"), "timeout"),
    ("x.toml", SPEC.format(2, "seeds = 0x" + "f" * 10**5), "line 3"),
    ("x.toml", SPEC.format(2, f"seeds = {nested(10**5)}"), "line 3"),
    ("x.toml", SPEC.format(2, f"seeds = {nested(10**5, '{a=', '}')}"), "line 3"),
    ("x.toml", SPEC.format(2, "a." * 10**5 + "a = 1"), "line 3"),
    ("x.toml", SPEC.format(2, "[" + '"a" . ' * 10**5 + "a]"), "line 3"),
    ("x.toml", SPEC.format(f"{[*range(1000)]}, actions = {[*range(1000)]}", ""), "1,000,000 runs"),
]


@pytest.fixture(autouse=True)
def _companions(tmp_path, saved):
    shutil.copy(TWO_DRUGS, tmp_path / "drugs.json")
    shutil.copy(SAMPLES / "policy-1.json", tmp_path / "policy.json")
    saved(TABLE, "table.csv")


@pytest.mark.parametrize(
    ("name", "content", "place"), REFUSED, ids=[name for name, _, _ in REFUSED]
)
def test_a_hostile_file_is_refused_with_its_place(run, saved, name, content, place):
    saved(content, name)
    run(*COMMANDS[name].split()).assert_refused(name, place)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_file_past_the_limit_is_not_read(run, tmp_path, name):
    with (tmp_path / name).open("wb") as sparse:
        sparse.truncate(2**33 + 1)
    run(*COMMANDS[name].split()).assert_refused(name, "8,589,934,593 bytes")


@pytest.mark.parametrize("name", ["x.cnf", "x.toml"])
def test_a_stream_without_an_end(run, tmp_path, name):
    (tmp_path / name).symlink_to("/dev/zero")
    run(*COMMANDS[name].split()).assert_refused(name, "too large")


@pytest.mark.parametrize(("suffix", "packer"), [("gz", gzip), ("xz", lzma), ("bz2", bz2)])
def test_a_formula_that_swells(run, tmp_path, suffix, packer):
    path = tmp_path / f"x.cnf.{suffix}"
    # Each of these formats joins its streams. A plain file may have 128 MiB.
    for megabytes in (20, 2000) if suffix == "gz" else (100,):
        path.write_bytes(packer.compress(b"\n" * 10**6) * megabytes)
        run("sat", path.name).assert_refused(path.name, "it unpacks to more than")


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "x.cnf"])
def test_no_other_reader_unpacks(run, tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(b"\n" * 10**6) * 200)
    run(*COMMANDS[name].split()).assert_refused(name)


def far_cell(column, row):
    return f'<row r="{row}"><c r="{column}{row}"><v>1</v></c></row>'


@pytest.mark.parametrize(
    ("rows", "before", "words"),
    [
        (far_cell("XFD", 2**20), "", "Cell limit exceeded"),
        (far_cell("BZ", 10**6), "", "sheet 'Sheet': too large"),
        (far_cell("A", BILLION), "", "row number overflow"),
        ('<row r="1000000">' + "<c/>" * 80 + "<c><v>1</v></c></row>", "", "sheet 'Sheet'"),
        ('<row><c t="inlineStr"><is><t>&a10;</t></is></c></row>', ENTITIES, "entity"),
        (" " * 20_000_000, "", "bytes once unpacked"),
    ],
    ids=["corner", "far", "past the end", "unnumbered", "entities", "swells"],
)
def test_a_hostile_workbook(run, tmp_path, rows, before, words):
    workbook(tmp_path / "x.xlsx", rows, before)
    run("solve", "x.xlsx", "--horizon", 2).assert_refused("x.xlsx", words)


@pytest.mark.parametrize("name", [name for name in TABLES if name != "x.csv"])
def test_every_table_may_be_such_a_workbook(run, tmp_path, name):
    book = workbook(tmp_path / name.replace(".csv", ".xlsx"), far_cell("BZ", 10**6))
    run(*COMMANDS[name].replace(name, book.name).split()).assert_refused(book.name, "too large")


def test_a_workbook_that_understates_its_size(run, tmp_path):
    path, spaces = tmp_path / "x.xlsx", 10_000_000
    content = zipped(path, {"xl/workbook.xml": " " * spaces}).read_bytes()
    path.write_bytes(content.replace(struct.pack("<I", spaces), struct.pack("<I", 10)))
    run("solve", "x.xlsx").assert_refused("x.xlsx", "is damaged")


def test_repeated_cells_in_an_open_document(run, tmp_path):
    cell = '<table:table-cell table:number-columns-repeated="90" office:value="1"/>'
    row = f'<table:table-row table:number-rows-repeated="1000000">{cell}</table:table-row>'
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<table:table table:name="a">{row}</table:table>',
    }
    run("solve", zipped(tmp_path / "x.ods", parts).name).assert_refused("x.ods", "too large")


def test_what_is_merely_formatted_far_away_costs_nothing(tmp_path):
    text = "\n\n" + "".join(f",,{line}\n" for line in TABLE.splitlines())
    empty = '<row r="1048576"><c r="XFD1048576" s="0"/></row>'
    model = read_model(
        workbook(tmp_path / "x.xlsx", empty, text=text), horizon=2, initial="uniform"
    )
    assert model.choices == read_model(tmp_path / "table.csv", horizon=2, initial="uniform").choices
    with pytest.raises(InputError, match="row 4 "):
        read_model(workbook(tmp_path / "x.xlsx", text=text.replace("0.5", "x")), horizon=2)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (f'"answer": {HUGE}', "answer: the exponent"),
        (f'"answer": {nested(980)}', "levels of nesting"),
        ('"options": {"horizon": 1e12}', "horizon: too large"),
        (f'"options": {{"discount": {HUGE}}}', "discount: the exponent"),
        ('"certificate": "\\u0000"', "no file can have the name"),
    ],
    ids=lambda text: text[:20],
)
def test_a_hostile_index(saved, tmp_path, entry, words):
    listed = f'{{"a": {{"file": "drugs.json", {entry}}}}}'
    saved(f'{{"format": "verilmdp-catalogue/1", "instances": {listed}}}', "catalogue.json")
    with pytest.raises(InputError, match=words):
        _ = read_catalogue(tmp_path)[0].model
