"""The report: its findings, and the page that shows them."""

from dataclasses import dataclass
from functools import cached_property

from verilmdp.io.files import FilePath, write_bytes
from verilmdp.io.outputs import Kind, require_writable
from verilmdp.io.policies.policy_files import as_model_and_policy
from verilmdp.io.tables.grids import Source
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.reporting.findings import Findings, gather
from verilmdp.reporting.page import article, document
from verilmdp.runtime.deadline import Deadline
from verilmdp.runtime.seeds import Seed, as_seed

SECONDS = 60.0


@dataclass(frozen=True, repr=False)
class Report(Findings):
    """The findings behind the HTML page."""

    title: str

    @cached_property
    def _article(self) -> str:
        return article(self, self.title)

    def html(self) -> str:
        """One page that needs no other file, no network and no script."""
        return document(self._article, self.title)

    def _repr_html_(self) -> str:
        return self._article

    def __repr__(self) -> str:
        return f"<Report: {self.title}>"


def report(
    model: LMDP | Source,
    policy: Policy | FilePath | None = None,
    *,
    nodes: int | None = None,
    gap: float | None = None,
    title: str | None = None,
    time_limit: float | None = None,
    seed: Seed = 0,
    out: FilePath | None = None,
) -> Report:
    """Solve the model, and say what adapting is worth and how far the answer can be relied on.

    Args:
        policy: the one to describe; by default the best that `solve` finds.
        nodes: the most in the policy that is drawn; by default 12, or 6 more than the states.
        title: by default the name of the model's file.
        time_limit: seconds that the searches share; 60 by default.
        seed: for the simulation and the search for a small policy.
        out: where to write the HTML page.
    """
    model, policy = as_model_and_policy(model, policy)
    seed = as_seed(seed)
    if out is not None:
        require_writable(out, Kind.REPORT, model.sources)
    found = gather(model, policy, nodes, gap, Deadline(time_limit, SECONDS).time_limit, seed)
    name = model.sources[0].name if model.sources else "A latent MDP"
    result = Report(**vars(found), title=title or name)
    if out is not None:
        write_bytes(out, result.html().encode(errors="replace"))
    return result
