"""The outside solvers: as engines, beside the default search, and as files for other solvers."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from verilmdp.io.files import FilePath, write_bytes
from verilmdp.io.moment_files import as_moments
from verilmdp.model import limits
from verilmdp.model.errors import InputError
from verilmdp.model.matching import Question
from verilmdp.model.moments import Moments
from verilmdp.model.numbers import Number
from verilmdp.moments.encoding import Encoding, NoModelError, Solved, solve_alone
from verilmdp.moments.problem import Problem
from verilmdp.runtime.deadline import Limit
from verilmdp.runtime.supervisor import Supervisor

SOLVERS = {"cpsat": "CP-SAT", "milp": "the MILP solver"}
SUFFIXES = {".pbtxt": "cpsat", ".mps": "milp"}
EXPORTED_FINENESS = 3
# Past this many products, a solver would spend its time and memory on reading them.
MOST_PRODUCTS = 20_000
MILP_SECONDS = 3.0
"""As a fallback. It cannot be interrupted, and the search has to wait for it."""

Word = Solved | bool
"""A model; True if the solver says that there is none; False if it could not tell."""


def _encoding(engine: str) -> type[Encoding[Any]]:
    if engine == "cpsat":
        from verilmdp.moments.cpsat import CpSatEncoding

        return CpSatEncoding
    from verilmdp.moments.milp import MilpEncoding

    return MilpEncoding


def ask(problem: Problem, engine: str) -> Word:
    try:
        return solve_alone(problem, _encoding(engine)) or False
    except NoModelError:
        return True


class Fallback:
    """A solver on the second core, for questions that the search has not answered at once."""

    def __init__(self, problem: Problem) -> None:
        self.engine = "cpsat" if problem.question.grid else "milp"
        seconds = min(MILP_SECONDS, problem.supervisor.seconds_left())
        self._supervisor = Supervisor(seconds if self.engine == "milp" else None)
        self._problem = Problem(problem.moments, problem.question, self._supervisor, problem.seed)
        self._word = Future[Word]()
        self._thread = threading.Thread(target=self._run, name="verilmdp-fallback")
        self._thread.start()

    def _run(self) -> None:
        word: Word = False
        try:
            # What the solver cannot hold is left to the search.
            with self._supervisor, suppress(InputError):
                if len(self._problem.item_outcomes) * self._problem.contexts <= MOST_PRODUCTS:
                    word = ask(self._problem, self.engine)
        except Exception as error:
            self._word.set_exception(error)
        else:
            self._word.set_result(word)

    @property
    def word(self) -> Word:
        return self._word.done() and self._word.result()

    def stop(self) -> None:
        # A stop that comes just before the solver starts is lost, so it is repeated.
        while self._thread.is_alive():
            self._supervisor.stop(Limit.TIME)
            self._thread.join(0.01)


def export_encoding(
    moments: Moments | FilePath,
    contexts: int,
    path: FilePath,
    *,
    grid: int | None = None,
    weight_grid: int | None = None,
    weights: Sequence[Number] | None = None,
    tolerance: Number = 0,
) -> bool:
    """Write CP-SAT's problem to a .pbtxt file, or the MILP to an .mps file, with all moments.

    Returns whether the encoding is exact, and not a relaxation.
    """
    moments = as_moments(moments)
    question = Question.of(contexts, grid, weight_grid, weights, tolerance)
    engine = SUFFIXES.get(Path(path).suffix.casefold())
    if engine is None:
        raise InputError(f"{path}: the name must end in .pbtxt for CP-SAT, or .mps for a MILP")
    limits.require_size("moments times contexts to export", len(moments) * contexts, 10**6)
    encoding = _encoding(engine)(Problem(moments, question, Supervisor(), 0), EXPORTED_FINENESS)
    encoding.add(np.arange(len(moments)))
    write_bytes(path, encoding.text().encode())
    return bool(question.grid and (question.weight_unit or engine == "milp"))
