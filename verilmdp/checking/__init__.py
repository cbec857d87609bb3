"""The trusted checker. docs/certificates.md has the soundness argument that it follows.

These are its entry points. Nothing outside this package imports the modules behind them.
"""

from verilmdp.checking.drup import Verdict, check_formula
from verilmdp.checking.lower import check_policy, check_values, policy_value_bounds
from verilmdp.checking.moments.claims import check_claim, missed
from verilmdp.checking.plan import Bounds, check, full_information_bounds
from verilmdp.checking.reduction import Reduction, check_reduction

__all__ = [
    "Bounds",
    "Reduction",
    "Verdict",
    "check",
    "check_claim",
    "check_formula",
    "check_policy",
    "check_reduction",
    "check_values",
    "full_information_bounds",
    "missed",
    "policy_value_bounds",
]
