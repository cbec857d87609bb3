"""Certifications as lines of a table, and as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence

from verilmdp.testing.certifying import Certification, Outcome

_EXIT_STATUS = {Outcome.DIFFER: 1, Outcome.BAD_INPUT: 2, Outcome.UNDECIDED: 3}
_ROW = "{:34} {:9} {:26} {:6} {:11} {:>7}  {}"
HEADER = _ROW.format("instance", "outcome", "answer", "stored", "certificate", "seconds", "routes")


def exit_status(results: Sequence[Certification]) -> int:
    outcomes = {result.outcome for result in results}
    return next((status for outcome, status in _EXIT_STATUS.items() if outcome in outcomes), 0)


def summary(results: Sequence[Certification]) -> str:
    counts = Counter(result.outcome for result in results)
    listed = ", ".join(f"{counts[outcome]} {outcome}" for outcome in Outcome if counts[outcome])
    return f"{len(results)} instance{'s' * (len(results) != 1)}: {listed}"


def _certificate(result: Certification) -> str:
    if result.proved is not None:
        return "valid"
    return (
        "none" if result.instance.certificate is None else "unread" if result.error else "invalid"
    )


def lines(result: Certification) -> Iterator[str]:
    """The instance's row, and below it what went wrong."""
    instance, best = result.instance, result.best
    answer = best.span.text(instance.kind, short=True) if best else "unknown"
    if instance.kind == "moments" and best:
        answer += f" (M = {instance.question.contexts})"
    stored, seconds = "yes" if instance.stored else "no", f"{result.seconds:.2f}"
    routes = ", ".join(result.confirmed_by)
    cells = instance.name, result.outcome, answer, stored, _certificate(result), seconds, routes
    yield _ROW.format(*cells).rstrip()
    notes = [*result.differences, *filter(None, [result.error])]
    if result.outcome == Outcome.UNDECIDED:
        notes += [f"{name}: {reason}" for name, reason in result.not_run.items()]
        notes += [
            f"{name}: only {finding.span.text(instance.kind, short=True)}"
            for name, finding in result.findings.items()
            if name not in result.confirmed_by
        ]
    yield from (f"    {note}" for note in notes)


def as_json(result: Certification) -> dict[str, object]:
    kind = result.instance.kind
    return {
        "name": result.instance.name,
        "kind": kind,
        "outcome": result.outcome,
        "answer": result.best and result.best.span.as_json(kind),
        "stored": {file: span.as_json(kind) for file, span in result.instance.stored.items()},
        "certificate": _certificate(result),
        "routes": {name: finding.span.as_json(kind) for name, finding in result.findings.items()},
        "confirmed_by": result.confirmed_by,
        "not_run": result.not_run,
        "differences": result.differences,
        "error": result.error,
        "seconds": result.seconds,
    }
