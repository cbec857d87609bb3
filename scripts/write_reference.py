"""Write docs/reference.md from the public names and their docstrings."""

import inspect
import re
from annotationlib import Format
from collections import defaultdict
from dataclasses import fields, is_dataclass
from enum import Enum
from pathlib import Path
from typing import Any

import verilmdp

PAGE = Path(__file__).resolve().parent.parent / "docs" / "reference.md"
HEAD = """# API reference

This page lists every public name. All of them are in `verilmdp`, and `help(verilmdp.NAME)` shows
the whole docstring. The first section has the names that most users need, and the others group
the rest by topic. [library.md](library.md) is the guided tour. `scripts/write_reference.py` writes
this page.
"""
MAIN_TITLE = "The main names"
MAIN = {
    "Get a model": "read_model from_arrays write_model convert random_lmdp LMDP",
    "Plan, and check the plan": "solve Solution check Bounds write_certificate read_certificate",
    "Use a policy": "Policy read_policy evaluate advise tracking_policy compress report simulate",
    "Examine a model": "inspect compare",
    "Learn from data": "read_log fit learn_em2 learn_omle ModelEnv",
    "Match moments": "read_moments exact_moments estimate_moments match",
    "Run experiments": "round_trip sweep",
    "Handle errors": "InputError CertificateError UndecidedError",
}
SECTIONS = {
    "model": "Types of data",
    "io": "Files and certificates",
    "planning": "Planning",
    "policies": "Decisions",
    "diagnostics": "Diagnostics",
    "simulation": "Simulation",
    "runtime": "Planning",
    "reporting": "Reports and figures",
    "moments": "Moment matching",
    "learning": "Learning and fitting",
    "papers": "Papers",
    "testing": "The catalogue",
    "experiments": "Sweeps",
}


def parameters(function: Any) -> str:
    own = inspect.signature(function, annotation_format=Format.STRING).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in own]
    return re.sub(r"<function .*? at 0x\w+>", "...", str(inspect.Signature(bare)))


def entry(name: str, value: Any) -> str:
    text = vars(value).get("__doc__") or "" if isinstance(value, type) else value.__doc__ or ""
    # Dataclasses and named tuples make up a docstring that only repeats their fields.
    summary = "" if text.startswith(f"{name}(") else " ".join(text.split("\n\n")[0].split())
    if not isinstance(value, type):
        return f"- `{name}{parameters(value)}` {summary}".rstrip()
    if issubclass(value, Enum):
        members = [member.value for member in value]
    else:
        stored = [field.name for field in fields(value)] if is_dataclass(value) else []
        members = [own for own in dict.fromkeys([*stored, *vars(value)]) if own[0] != "_"]
    listed = f" Has {', '.join(f'`{member}`' for member in members)}." * bool(members)
    return f"- class `{name}`. {summary}".rstrip() + listed


def page() -> str:
    listed = {name: entry(name, getattr(verilmdp, name)) for name in verilmdp.__all__}  # type: ignore[attr-defined]
    parts = [f"## {MAIN_TITLE}"]
    for title, names in MAIN.items():
        parts += [f"### {title}", "\n".join(map(listed.pop, names.split()))]
    entries = defaultdict(list)
    for name in sorted(listed, key=str.casefold):
        entries[SECTIONS[getattr(verilmdp, name).__module__.split(".")[1]]].append(listed[name])
    for title in dict.fromkeys(SECTIONS.values()):
        parts += [f"## {title}", "\n".join(entries[title])]
    return HEAD + "\n" + "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
