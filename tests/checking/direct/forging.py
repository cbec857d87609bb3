"""Stored and forged certificates for the tests that scripts/mutate_checker.py runs.

They run once for each mutant, so they use no search, no fixture and no Hypothesis, and they cache
nothing that the checker computed.
"""

from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tests.files import CASES, ROOT
from verilmdp import CertificateError, Claim, check_claim, read_certificate, read_model
from verilmdp.model.certificate import Certificate, Interpolations, Opening, Points, QmdpValues
from verilmdp.model.policy import Policy


def ints(*numbers):
    return np.array(numbers, np.int64)


def floats(*numbers):
    return np.array(numbers, np.float64)


@cache
def stored(name="two-drugs.json"):
    """A case and its exact certificate, with no stated bounds to fall short of."""
    plan = read_certificate(ROOT / "instances" / "certificates" / "cases" / name)
    return read_model(CASES / name), replace(plan, lower=-np.inf, upper=np.inf)


def one_step_plan(model, values, ceilings, **changes):
    """For a model of one layer: take the first action in each state, and claim no regret."""
    edges, states = model.edges, np.arange(len(model.states))
    links = [
        np.arange(*edges.first[choice : choice + 2]) if model.criterion.horizon is None else ints()
        for choice in model.menu[0, :, 0]
    ]
    edge = np.concatenate(links)
    policy = Policy(
        model.states,
        model.actions,
        edges.observations,
        entry=edges.opening,
        entry_share=np.ones_like(edges.opening),
        layer=0 * states,
        state=states,
        action=0 * states,
        first_link=np.cumsum([0, *map(len, links)]),
        link_observation=edges.observation[edge],
        link_node=edges.target[edge],
    )
    shape = len(model.contexts), len(states)
    plan = Certificate.about(
        model,
        policy=policy,
        values=np.zeros(shape) + values,
        ceilings=QmdpValues(0 * states, states, np.zeros(shape) + ceilings),
        points=Points(ints(), np.zeros((shape[0], 0)), floats()),
        covers=Interpolations(ints(), ints(), ints(), ints(0), ints(), floats()),
        opening=Opening(ints(), floats()),
    )
    return replace(plan, **changes)


def forged(plan, path, change):
    """The plan with the array at "part.name" passed through `change`."""
    part, _, name = path.rpartition(".")
    holder = getattr(plan, part) if part else plan
    holder = replace(holder, **{name: change(getattr(holder, name).copy())})
    return replace(plan, **{part: holder}) if part else holder


def put(index, value):
    def change(array):
        array[index] = value
        return array

    return change


def refused(reason):
    return pytest.raises(CertificateError, match=reason)


@contextmanager
def setting(module, name, value):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, name, value)
        yield


def holds(moments, question, evidence):
    with suppress(CertificateError):
        check_claim(moments, Claim(question, evidence))
        return True
    return False


def conflicts(clauses, assumed):
    """Unit propagation with no watched literals."""
    true = set(assumed)
    while not any(-x in true for x in true):
        open_ones = [{x for x in c if -x not in true} for c in clauses if not true.intersection(c)]
        if set() in open_ones:
            return True
        units = {x for c in open_ones if len(c) == 1 for x in c}
        if not units:
            return False
        true |= units
    return True
