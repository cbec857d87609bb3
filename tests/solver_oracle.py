"""The history tree as a linear program for GLOP, built from the brute-force oracle alone."""

from collections import defaultdict

from ortools.math_opt.python import mathopt


class TreeProgram:
    """`value[m]` is context m's value, and `errors[w]` the decoding error at window w."""

    def __init__(self, oracle):
        self.oracle, self.program = oracle, mathopt.Model()
        self.weights = {m: float(w) for m, w in oracle.weights().items()}
        self.value, self.errors = defaultdict(float), defaultdict(float)
        starts = defaultdict(dict)
        for m in oracle.contexts:
            for state, belief in oracle.told(m).openings().items():
                starts[state] |= belief
        for state, belief in starts.items():
            self._add(1, state, belief, 1)

    def _add(self, step, state, belief, reached):
        oracle = self.oracle
        if step > oracle.horizon:
            for m, mass in belief.items():
                self.value[m] += float(oracle.terminal(state, {m: mass})) * reached
            return
        joint = [
            self.weights[m] * float(mass / oracle.discount ** (step - 1))
            for m, mass in belief.items()
        ]
        self.errors[step] += (sum(joint) - max(joint)) * reached
        taken = {a: self.program.add_variable(lb=0, ub=1) for a in oracle.actions(step, state)}
        self.program.add_linear_constraint(sum(taken.values()) == reached)
        for action, chance in taken.items():
            for m, mass in belief.items():
                self.value[m] += float(oracle.act(step, state, {m: mass}, action)[0]) * chance
            for (to, _), after in oracle.act(step, state, belief, action)[1].items():
                self._add(step + 1, to, after, chance)

    def maximum(self, objective):
        self.program.maximize(objective)
        result = mathopt.solve(self.program, mathopt.SolverType.GLOP)
        assert result.termination.reason == mathopt.TerminationReason.OPTIMAL
        return result.objective_value()

    def best_mean(self):
        return self.maximum(sum(self.weights[m] * value for m, value in self.value.items()))

    def best_worst(self, offsets):
        least = self.program.add_variable(lb=-1e9, ub=1e9)
        for m, value in self.value.items():
            self.program.add_linear_constraint(least <= value - offsets.get(m, 0))
        return self.maximum(least)
