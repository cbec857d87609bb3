"""Calls to PySAT that a deadline or Ctrl-C can stop. A stopped call raises UndecidedError."""

from collections.abc import Iterable

from pysat.examples.rc2 import RC2
from pysat.formula import WCNF
from pysat.solvers import Glucose4

from verilmdp.io.certificates.verdicts import lemmas_from
from verilmdp.model.errors import UndecidedError
from verilmdp.model.formula import Formula, FormulaCertificate
from verilmdp.runtime.supervisor import Supervisor


def decide(
    formula: Formula, supervisor: Supervisor, with_proof: bool = False
) -> FormulaCertificate:
    """Glucose, because it can be interrupted and its DRUP proofs verify."""
    if () in formula.clauses:
        return FormulaCertificate((), ())
    with (
        Glucose4(bootstrap_with=formula.clauses, with_proof=with_proof) as solver,
        supervisor.alarm(solver.interrupt),
    ):
        (answer,) = supervisor.run(lambda: solver.solve_limited(expect_interrupt=True), long=True)
        if answer is None:
            raise UndecidedError("the SAT solver was stopped")
        if answer:
            return FormulaCertificate(_true_variables(solver.get_model()), None)
        return FormulaCertificate((), lemmas_from(solver.get_proof() if with_proof else ()))


def best_assignment(formula: Formula, supervisor: Supervisor) -> tuple[int, ...]:
    """The true variables of an assignment that satisfies the most clauses, by RC2."""
    soft = WCNF()
    for clause in filter(None, formula.clauses):
        soft.append(list(dict.fromkeys(clause)), weight=1)
    with RC2(soft, solver="g4") as solver, supervisor.alarm(solver.interrupt):
        (model,) = supervisor.run(lambda: solver.compute(expect_interrupt=True), long=True)
    if model is None:
        raise UndecidedError("the MaxSAT solver was stopped")
    return _true_variables(model)


def _true_variables(literals: Iterable[int]) -> tuple[int, ...]:
    return tuple(literal for literal in literals if literal > 0)
