"""Derive each answer of a catalogue again, and compare all that is said about it."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import combinations
from pathlib import Path
from time import perf_counter
from typing import Any

from verilmdp.io.files import FilePath
from verilmdp.io.outputs import require_writable
from verilmdp.model import limits
from verilmdp.model.errors import CertificateError, InputError, UndecidedError
from verilmdp.model.limits import require_amount
from verilmdp.runtime.deadline import Limit
from verilmdp.runtime.supervisor import Supervisor
from verilmdp.testing.folders import (
    INDEX,
    add_to_index,
    bundled_folder,
    certificate_place,
    read_catalogue,
)
from verilmdp.testing.instance import Instance, Span
from verilmdp.testing.routes import Finding, Route, proved_by, rounding, routes_for

GAP = 0.01
ROUTE_SECONDS = 5.0
ROUTES_NEEDED = 2


class Outcome(StrEnum):
    """From the best to the worst."""

    AGREE = "agree"
    UNDECIDED = "undecided"
    BAD_INPUT = "bad-input"
    DIFFER = "differ"


@dataclass(frozen=True)
class Certification:
    """What the routes found for one instance."""

    instance: Instance
    findings: dict[str, Finding] = field(default_factory=dict)
    """By route."""
    confirmed_by: tuple[str, ...] = ()
    """The routes that came within the gap."""
    not_run: dict[str, str] = field(default_factory=dict)
    """Route -> why it gave nothing."""
    proved: Span | None = None
    """By the stored certificate."""
    differences: tuple[str, ...] = ()
    error: str | None = None
    """Why the instance could not be read."""
    seconds: float = 0

    @property
    def outcome(self) -> Outcome:
        if self.differences:
            return Outcome.DIFFER
        if self.error:
            return Outcome.BAD_INPUT
        return Outcome.AGREE if len(self.confirmed_by) >= ROUTES_NEEDED else Outcome.UNDECIDED

    @property
    def best(self) -> Finding | None:
        """The narrowest finding, and the first of those."""
        return min(self.findings.values(), key=lambda f: f.span.upper - f.span.lower, default=None)


def certify(
    instance: Instance, *, gap: float = GAP, route_seconds: float = ROUTE_SECONDS
) -> Certification:
    """Run every route that suits the instance, and check its certificate if it has one.

    Args:
        gap: a route that gives bounds on an optimum confirms it if they are this close, relatively.
        route_seconds: for each route; compilation is not counted.
    """
    require_amount("the gap", gap)
    require_amount("`route_seconds`", route_seconds)
    began = perf_counter()
    try:
        _ = getattr(instance, instance.kind)
        routes = list(routes_for(instance))
    except InputError as error:
        return Certification(instance, error=str(error))
    findings, not_run, confirmed, differences = {}, {}, list[str](), []
    for name, route, is_spare in routes:
        if is_spare and len(confirmed) >= ROUTES_NEEDED:
            continue
        try:
            findings[name] = _run(route, instance, route_seconds)
        except (InputError, UndecidedError) as error:
            not_run[name] = str(error)
        except CertificateError as error:
            differences.append(f"the {name} route failed its own check: {error}")
        else:
            confirmed += [name] * _is_narrow(instance, findings[name].span, gap)
    said = {**instance.stored, **{f"the {name} route": f.span for name, f in findings.items()}}
    proved = None
    if instance.certificate is not None:
        try:
            proved = said["the certificate"] = proved_by(instance, instance.certificate)
        except (InputError, CertificateError) as error:
            differences.append(f"the certificate fails: {error}")
    differences += [
        f"{one} says {ours.text(instance.kind)}, but {other} says {theirs.text(instance.kind)}"
        for (one, ours), (other, theirs) in combinations(said.items(), 2)
        if not ours.meets(theirs)
    ]
    parts = findings, tuple(confirmed), not_run, proved, tuple(differences)
    return Certification(instance, *parts, seconds=perf_counter() - began)


def _run(route: Route, instance: Instance, seconds: float) -> Finding:
    with Supervisor(seconds) as supervisor:
        try:
            return route(instance, supervisor)
        finally:
            # A solver takes Ctrl-C for a limit, but here it must end the whole run.
            if supervisor.stopped_by == Limit.INTERRUPT:
                raise KeyboardInterrupt


def _is_narrow(instance: Instance, span: Span, gap: float) -> bool:
    if instance.kind != "model":
        return span.exact is not None
    # Around 0 no relative gap closes. The cap keeps one huge penalty from excusing any width.
    return span.upper - span.lower <= gap * span.size + min(4 * rounding(instance.model), 1e-6)


def certify_instances(
    folder: FilePath | None = None,
    *,
    only: str = "*",
    ignore: Collection[str] = (),
    options: Mapping[str, Any] | None = None,
    gap: float = GAP,
    route_seconds: float = ROUTE_SECONDS,
    record: bool = False,
    progress: Callable[[Certification], object] | None = None,
) -> list[Certification]:
    """`certify` for each instance that `read_catalogue` finds.

    Args:
        record: where the routes agree, store the answer and a certificate, if either is missing.
        progress: called with each result.
    """
    root = bundled_folder() if folder is None else Path(folder)
    instances = read_catalogue(root, only=only, ignore=ignore, options=options)
    if record:
        require_writable(root / INDEX, None)
    results = []
    for instance in instances:
        results.append(result := certify(instance, gap=gap, route_seconds=route_seconds))
        if record and result.outcome == Outcome.AGREE:
            _record(root, result)
        if progress:
            progress(result)
    return results


def _record(root: Path, result: Certification) -> None:
    instance, best = result.instance, result.best
    assert best is not None

    def relative(path: Path) -> str:
        return Path(os.path.relpath(path, root)).as_posix()

    fields: dict[str, Any] = {"file": relative(instance.path)}
    options = dict(instance.options)
    if instance.kind == "moments":
        options["contexts"] = instance.question.contexts
    if isinstance(options.get("initial"), str | Path):
        options["initial"] = relative(options["initial"])
    if options:
        fields["options"] = options
    if INDEX not in instance.stored:
        answer = best.span.as_json(instance.kind)
        # No reader takes so long a number; the certificate still has it exactly.
        if len(answer) > limits.NUMBER_CHARACTERS:
            answer = best.span.rounded_outward()
        fields |= {"answer": answer, "solver": best.solver}
    certificate = instance.certificate
    write = next(filter(None, (f.write_certificate for f in result.findings.values())), None)
    if certificate is None and write:
        certificate = certificate_place(root, instance.name)
        try:
            certificate.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{certificate.parent}: cannot make it: {error.strerror}") from None
        write(certificate)
    if certificate is not None:
        fields["certificate"] = relative(certificate)
    add_to_index(root, {instance.name: fields})
