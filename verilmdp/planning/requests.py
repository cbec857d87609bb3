"""Which planner a set of options asks for, and the combinations that are refused."""

from dataclasses import dataclass

from verilmdp.model.errors import InputError, unknown
from verilmdp.model.limits import require_amount
from verilmdp.model.options import OBJECTIVES, Criterion

METHODS = ("search", "exact", "short-memory", "lp")
POLICIES = ("history", "markov")


@dataclass(frozen=True)
class Request:
    method: str = "search"
    policies: str = "history"
    objective: str = "mean"
    window: int | None = None
    epsilon: float | None = None
    max_decoding_error: float | None = None

    def require_supported(self, criterion: Criterion) -> None:
        unusual = []
        for name, known in (
            ("method", METHODS),
            ("policies", POLICIES),
            ("objective", [*OBJECTIVES]),
        ):
            if (value := getattr(self, name)) not in known:
                raise unknown(f"`{name}`", value, known)
            if value != known[0]:
                unusual.append(f"`{name}={value!r}`")
        if len(unusual) > 1:
            raise InputError(f"{unusual[0]} is not supported together with {unusual[1]}")
        if criterion.horizon is None and unusual and self.objective == "mean":
            raise InputError(
                f"{unusual[0]} is not supported with an infinite horizon; give `horizon`"
            )
        if self.objective == "regret":
            criterion.require_horizon_or_discount("`objective='regret'`")
        self._require_window(criterion.horizon or 0)

    def _require_window(self, horizon: int) -> None:
        for name, value, methods in (
            ("`window`", self.window, ("short-memory", "lp")),
            ("`epsilon`", self.epsilon, ("short-memory",)),
            ("`max_decoding_error`", self.max_decoding_error, ("lp",)),
        ):
            if value is not None and self.method not in methods:
                allowed = " or ".join(f"`method={method!r}`" for method in methods)
                raise InputError(f"{name} is supported only with {allowed}")
            require_amount(name, value)
        if self.method == "short-memory" and (self.window is None) == (self.epsilon is None):
            raise InputError("`method='short-memory'` needs either `window` or `epsilon`")
        if self.method == "lp" and (self.window is None) != (self.max_decoding_error is None):
            raise InputError("with `method='lp'`, `window` and `max_decoding_error` go together")
        if self.window is not None and self.window not in range(1, horizon + 1):
            raise InputError(
                f"`window` must be from 1 to the horizon, {horizon}; found {self.window}"
            )
