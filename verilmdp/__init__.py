"""Plans for latent MDPs, with bounds that a small checker proves.

Names load on first use, so that the command line starts quickly and checking never loads Numba.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from verilmdp.checking.plan import Bounds, check
    from verilmdp.formats.markov_table import write_markov_table
    from verilmdp.formats.models import read_model, write_model
    from verilmdp.formats.plans import (
        check_files,
        read_certificate,
        read_policy,
        write_certificate,
        write_policy,
    )
    from verilmdp.model.arrays import from_arrays
    from verilmdp.model.certificate import Certificate
    from verilmdp.model.errors import CertificateError, InputError, VerilmdpError
    from verilmdp.model.lmdp import LMDP
    from verilmdp.model.policy import Policy, Run
    from verilmdp.planning.results import (
        Limit,
        LpDetails,
        MarkovDetails,
        Progress,
        RobustDetails,
        ShortMemoryDetails,
        Solution,
        Status,
    )
    from verilmdp.planning.solve import solve

_HOMES = {
    "checking.plan": "Bounds check",
    "formats.markov_table": "write_markov_table",
    "formats.models": "read_model write_model",
    "formats.plans": "check_files read_certificate read_policy write_certificate write_policy",
    "model.arrays": "from_arrays",
    "model.certificate": "Certificate",
    "model.errors": "CertificateError InputError VerilmdpError",
    "model.lmdp": "LMDP",
    "model.policy": "Policy Run",
    "planning.results": "Limit Progress Solution Status LpDetails MarkovDetails RobustDetails "
    "ShortMemoryDetails",
    "planning.solve": "solve",
}

__all__ = [
    "LMDP",
    "Bounds",
    "Certificate",
    "CertificateError",
    "InputError",
    "Limit",
    "LpDetails",
    "MarkovDetails",
    "Policy",
    "Progress",
    "RobustDetails",
    "Run",
    "ShortMemoryDetails",
    "Solution",
    "Status",
    "VerilmdpError",
    "check",
    "check_files",
    "from_arrays",
    "read_certificate",
    "read_model",
    "read_policy",
    "solve",
    "write_certificate",
    "write_markov_table",
    "write_model",
    "write_policy",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"verilmdp.{module}"), name)
        raise AttributeError(f"module 'verilmdp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
