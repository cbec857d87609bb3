import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.files import SAMPLES, TWO_DRUGS
from tests.io.test_conversions import relabelled
from tests.oracle import Oracle
from tests.random_models import random_document
from verilmdp import (
    InputError,
    evaluate,
    from_arrays,
    read_model,
    read_model_and_policy,
    solve,
    write_markov_table,
    write_policy,
    write_policy_dot,
    write_policy_table,
)

SEEDS = st.integers(0, 10**9)
TABLE = "state,action,next_state,context,probability,reward\ns,a,s,x,1,1\ns,a,s,y,1,3\n"


@settings(max_examples=20)
@given(SEEDS, st.booleans(), st.sampled_from(["mean", "worst"]))
def test_a_graph_comes_back_from_its_table(saved, tmp_path, seed, endless, objective):
    file = saved(relabelled(random_document(seed, endless), seed))
    policy = solve(read_model(file), objective=objective, gap=0.05).policy
    write_policy_table(policy, tmp_path / "p.csv")
    model, copy = read_model_and_policy(file, tmp_path / "p.csv")
    assert evaluate(model, copy) == evaluate(model, policy)


@settings(max_examples=15)
@given(SEEDS)
def test_a_markov_table_comes_back(saved, tmp_path, seed):
    document = random_document(seed)
    file = saved(relabelled(document, seed))
    table = solve(read_model(file), policies="markov", gap=0).details.table
    write_markov_table(table, tmp_path / "p.csv")
    found = evaluate(*read_model_and_policy(file, tmp_path / "p.csv"))
    assert (found.value, found.unplanned) == (pytest.approx(Oracle(document).markov_optimum()), 0)


def test_tables_written_by_hand(saved):
    always = saved("My rule\nStep ; Ill ; well\n1;old drug;old drug\n", "p.csv")
    found = evaluate(*read_model_and_policy(TWO_DRUGS, always))
    assert (found.value, found.unplanned) == (2, 0)
    stored = evaluate(*read_model_and_policy(TWO_DRUGS, SAMPLES / "policy-table.csv"))
    # The new drug until it first fails, and the old one from then on.
    expected = [sum(p**k + (1 - p ** (k - 1)) / 2 for k in range(1, 5)) for p in (0.95, 0.25)]
    assert list(stored.by_context.values()) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1,ill,new drug,1,well", "1,ill,new drag,1,well", "line 3: .*did you mean 'new drug'"),
        ("1,ill,new drug,1,well", "1,ill,old drug,1,well", "line 3: an earlier row gives this"),
        ("1,well,2", "1,well,9", "line 3: there is no node '9'"),
        ("1,well,2", "1,well,3", "node 1 leads to node 3 on seeing state 'well', but"),
        ("1,well,2", "1,ill,1", "line 3: an earlier row leads elsewhere"),
        ("drug,1,", "drug,,", "no node has a start"),
        ("next_node", "then", "needs one sheet, and a column step or next_node"),
    ],
)
def test_a_wrongly_edited_graph_is_refused(saved, old, new, message):
    text = (SAMPLES / "policy-table.csv").read_text().replace(old, new)
    with pytest.raises(InputError, match=r"p\.csv: .*" + message):
        read_model_and_policy(TWO_DRUGS, saved(text, "p.csv"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step,ill\n1,old drug\n3,old drug", "line 3: expected step 2, found '3'"),
        ("step,il\n1,old drug", "step 1: unknown state 'il'; did you mean 'ill'"),
        ("step,ill,ill\n1,old drug,new drug", "the state 'ill' has two columns"),
        ("step,ill\n1,old drug,new drug", "line 2: 'new drug' has no state above it"),
    ],
)
def test_a_wrong_markov_table_is_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_model_and_policy(TWO_DRUGS, saved(text, "p.csv"))


def test_the_policy_supplies_the_options_that_are_not_given(saved, tmp_path):
    table, plan, bare = saved(TABLE, "m.csv"), tmp_path / "plan.json", tmp_path / "policy.json"
    saved("state,probability\ns,1\n", "initial.csv")
    solution = solve(read_model(table, horizon=3, discount=0.5, rewards="observed"), out=plan)
    write_policy(solution.policy, bare)

    def criterion(policy, **options):
        return str(read_model_and_policy(table, policy, **options).model.criterion)

    assert criterion(plan) == "horizon 3, discount 0.5, rewards observed"
    assert criterion(plan, horizon=2) == "horizon 2, discount 0.5, rewards observed"
    assert criterion(bare) == "horizon 3, discount 1, rewards observed"
    write_policy_table(solution.policy, tmp_path / "graph.csv")
    assert criterion(tmp_path / "graph.csv") == "horizon 3, discount 1, rewards observed"


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_shows_labels_as_they_are(tmp_path):
    state, action = '<b>&amp;"', "a\\n\\N\\"
    model = from_arrays([[[1]]], [[1]], [1], discount=0.5, states=[state], actions=[action])
    write_policy_dot(solve(model).policy, tmp_path / "p.dot")
    drawn = subprocess.run(["dot", "-Tsvg", tmp_path / "p.dot"], capture_output=True, check=True)
    texts = ElementTree.fromstring(drawn.stdout).findall(".//{*}text")
    assert [text.text for text in texts][:2] == [f"1: {state}", action]
