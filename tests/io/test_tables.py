from fractions import Fraction

import pytest

from tests.files import DATA, OPTIMA, needs_public_data
from verilmdp import InputError, check_files, read_model, solve

HEADER = "idstatefrom,idaction,idstateto,idoutcome,probability,reward\n"
TABLE = HEADER + (
    "0,0,0,0,0.25,-1.5\n0,0,1,0,0.75,2\n0,0,1,1,1,1234.5\n"
    "0,1,0,0,1,0.5\n0,1,0,1,1,0.5\n1,0,1,0,1,0\n1,0,1,1,1,0\n"
)


@pytest.fixture
def table(saved):
    def read(text, **options):
        usual = {"horizon": 3, "rewards": "hidden", "initial": "uniform"}
        return read_model(saved(text, "table.csv"), **usual | options)

    return read


def meaning(model):
    return model.states, model.actions, model.contexts, model.choices, model.menu.tolist()


def test_a_clean_table(table):
    model = table(TABLE)
    outcomes = list(model.law(0, 0, 0).outcomes())
    assert outcomes == [(0, -1.5, 0.25), (1, 2, 0.75)]
    assert model.law(0, 1, 1) is None
    assert model.weights == (0.5, 0.5)


@pytest.mark.parametrize(
    "text",
    [
        TABLE.replace(",", ";"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", " | "),
        TABLE.replace(",", ", "),
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        TABLE.replace("\n", ",,\n,,,,,,,\n\n"),
        "\ufeff" + TABLE.upper(),
        "Sampled models, March\n\n" + TABLE,
        TABLE.replace(HEADER, "State,Action,Next State,Context,Probability,Reward\n"),
        HEADER + "".join(reversed(TABLE.splitlines(keepends=True)[1:])),
        "\n".join(",".join(reversed(line.split(","))) for line in TABLE.splitlines()),
        "".join(f"{n or ''},{line}\n" for n, line in enumerate(TABLE.splitlines())),
        TABLE.replace("0,0,1,0,0.75,2", "0,0,1,0,0.5,2\n0.0,0,1.0,0,25%,2"),
        TABLE.replace("0,1,0,0,1,0.5\n", HEADER + '"0","1","0","0","1","5e-1"\n'),
    ],
)
def test_a_table_as_people_save_it(table, text):
    assert meaning(table(text)) == meaning(table(TABLE))


def test_repeated_rows_with_different_rewards_make_the_reward_random(table):
    model = table("state,action,next_state,probability,reward\ns,a,s,0.25,4\ns,a,s,0.75,8\n")
    assert solve(model).lower == pytest.approx(3 * 7)


def test_a_label_may_start_like_a_comment(table):
    model = table("action,state,next_state,prob,reward\n#1,s,s,1,1\n# then\n#2,s,s,1,2\n")
    assert model.actions == ("#1", "#2")


def test_labels_with_decimals_stay_apart(table):
    rows = "".join(f"s,{action},s,1,0\n" for action in ("1.05", "15", "2.0", "1.000", "1"))
    model = table("state,action,next_state,prob,reward\n" + rows)
    assert model.actions == ("1", "1.000", "1.05", "2", "15")


PLACE = r"\(context '0', state '0', action '0'\)"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("0.25", "0.45"), rf"lines 2, 3 {PLACE}: the probabilities sum to 1.2,"),
        (TABLE.replace("0.25", "-0.25"), rf"line 2 {PLACE}, probability: .*found -0.25"),
        (TABLE.replace("0.75", "NaN"), rf"line 3 {PLACE}, probability: .*found 'NaN'"),
        (TABLE.replace("-1.5", ""), "line 2: the reward is empty"),
        (TABLE.replace("0.75,2", "0,75,2"), "line 3: expected 6 fields, found 7"),
        (TABLE.replace("1234.5", '"1,234"'), "line 4 .*'1,234' may have a thousands separator"),
        (TABLE.replace("0,1,0,1,1,0.5\n", ""), "line 5 .*action '1'.* no row for context '1'"),
        (TABLE.replace("reward", "cost"), "expected one column named reward"),
        (TABLE.replace("idoutcome", "step"), "step column"),
        (TABLE[: TABLE.index("\n1,0,1,0")], "state '1' can be reached at step 1 but has no action"),
        (TABLE + "0,go,0,0,1,0\n0,Go,0,1,1,0\n", "'go' and 'Go' are different labels"),
        (HEADER, "no rows"),
        ("", "no header"),
    ],
    ids=lambda text: text[-25:],
)
def test_refusals(table, text, message):
    with pytest.raises(InputError, match=r"table\.csv: .*" + message):
        table(text)


def test_what_changes_the_answer_is_never_guessed(table):
    with pytest.raises(InputError, match="`rewards='observed'` or `rewards='hidden'`"):
        table(TABLE, rewards=None)
    assert table(TABLE, horizon=None).criterion.is_undiscounted_total


def test_files_beside_the_table(table, saved):
    assert table(TABLE).initial[0] == {0: 0.5, 1: 0.5}
    with pytest.raises(InputError, match=r"no start: .* `initial='uniform'`"):
        table(TABLE, initial=None)
    saved("idstate;probability\n0;0,1\n1;0,9\n", "Initial.csv")
    saved("parameter;value\nDiscount;0,95\n", "parameters.csv")
    model = table(TABLE, horizon=None, initial=None)
    assert model.initial[1] == {0: Fraction(1, 10), 1: Fraction(9, 10)}
    assert (model.criterion.horizon, model.criterion.discount) == (None, Fraction(19, 20))
    assert table(TABLE, discount=1, initial={"1": 1}).initial[0] == {1: 1}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("initial.csv", "idstate,probability\n0,0\n1,0\n", r"initial\.csv: .* sum to 0"),
        ("initial.csv", "state,context,prob\n0,0,1\n", r"initial\.csv: context '1' has no start"),
        ("initial.csv", "state,context,prob\n0,0,1\n0,1,2\n", r"\(context '1'\): .* sum to 2"),
        ("initial.csv", "idstate,probability\n7,1\n", "initial.csv: unknown state '7'"),
        ("parameters.csv", "parameter,value\ndiscont,1\n", "line 2: .*did you mean 'discount'"),
    ],
)
def test_bad_files_beside_the_table(table, saved, name, text, message):
    saved(text, name)
    with pytest.raises(InputError, match=message):
        table(TABLE, initial=None)


def test_the_table_and_the_certificate_are_enough_to_check(table, saved, tmp_path):
    beside = [
        saved("idstate,probability\n0,1\n", "initial.csv"),
        saved("parameter,value\ndiscount,0.5\n", "parameters.csv"),
    ]
    solution = solve(table(TABLE, initial=None), out=tmp_path / "plan.json")
    for file in beside:
        file.unlink()
    assert check_files(tmp_path / "table.csv", tmp_path / "plan.json").upper == solution.upper


def test_the_same_optimum_as_in_json(table):
    rows = "".join(
        f"{state},{action},well,{context},{p},1\n{state},{action},ill,{context},{1 - p:.2f},0\n"
        for state in ("ill", "well")
        for context, new in (("responder", 0.95), ("resistant", 0.25), ("resistant too", 0.25))
        for action, p in (("old drug", 0.5), ("new drug", new))
    )
    solution = solve(table(HEADER + rows, horizon=4, initial={"ill": 1}), gap=0)
    assert solution.lower <= OPTIMA["two-drugs.json"] <= solution.upper < solution.lower + 1e-11


@needs_public_data
@pytest.mark.parametrize(
    ("file", "sizes"),
    [
        ("cadp/hiv/test.csv", (50, 4, 3)),
        ("cadp/inventory/true.csv", (1, 21, 11)),
        ("cadp/riverswim/true.csv", (1, 20, 2)),
        ("craam2/machine_replacement_mdp.csv", (1, 10, 2)),
        ("craam2/small_oneaction.csv", (2, 2, 1)),
    ],
)
def test_public_tables(file, sizes):
    model = read_model(DATA / file, discount=0.9, rewards="hidden", initial="uniform")
    assert (len(model.contexts), len(model.states), len(model.actions)) == sizes
    assert solve(model).status != "limit"
