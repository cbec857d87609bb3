"""Small changes to Python source, for scripts/mutate_checker.py. Messages are left alone."""

import ast
from collections import Counter
from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

OPERATORS: dict[type, tuple[type, ...]] = {
    ast.Lt: (ast.LtE, ast.Gt),
    ast.LtE: (ast.Lt, ast.GtE),
    ast.Gt: (ast.GtE, ast.Lt),
    ast.GtE: (ast.Gt, ast.LtE),
    ast.Eq: (ast.LtE, ast.GtE),
    ast.NotEq: (ast.Lt, ast.Gt),
    ast.Is: (ast.IsNot,),
    ast.IsNot: (ast.Is,),
    ast.In: (ast.NotIn,),
    ast.NotIn: (ast.In,),
    ast.Add: (ast.Sub,),
    ast.Sub: (ast.Add,),
    ast.Mult: (ast.Div, ast.Add),
    ast.Div: (ast.Mult,),
    ast.FloorDiv: (ast.Mult, ast.Div),
    ast.Mod: (ast.FloorDiv,),
    ast.Pow: (ast.Mult,),
    ast.BitAnd: (ast.BitOr,),
    ast.BitOr: (ast.BitAnd,),
    ast.BitXor: (ast.BitOr, ast.BitAnd),
    ast.LShift: (ast.RShift,),
    ast.RShift: (ast.LShift,),
    ast.And: (ast.Or,),
    ast.Or: (ast.And,),
}
_PAIRS = ["min max", "minimum maximum", "all any", "up down", "floor ceil", "at_least at_most"]
NAMES = {a: b for pair in map(str.split, _PAIRS) for a, b in (pair, pair[::-1])}
NAMES |= {"fsum": "sum", "lcm": "gcd", "sorted": "list", "set": "list"}
CALLS_TO_SKIP = {"up", "down", "move", "nextafter", "_outward", "_exact", "abs", "index"}
CALLS_TO_CHOOSE_IN = {"min", "max", "minimum", "maximum"}
WORDING = {
    "require": slice(1, None),
    "require_indices": slice(2),
    "require_offsets": slice(2),
    "require_numbers": slice(1),
    "require_masses": slice(1),
    "reshape": slice(None),
}
"""The arguments that are messages, or in the last case a shape in which -1 and -2 mean the same."""
CONTEXT_CHARACTERS = 24


class Mutant(NamedTuple):
    name: str
    """The function, and the code before and after, which edits elsewhere do not change."""
    lines: range
    """A test must reach one of these to notice it. Empty outside functions."""
    path: tuple[ast.AST, ...]
    """From the module down to the node that is replaced."""
    replacement: ast.AST

    def applied(self, depth: int = 0) -> Any:
        """A copy of the node at this depth of the path, with the change."""
        if depth == len(self.path) - 1:
            return ast.copy_location(self.replacement, self.path[depth])
        old, new, node = self.path[depth + 1], self.applied(depth + 1), copy(self.path[depth])
        for field, value in ast.iter_fields(node):
            if isinstance(value, list):
                setattr(node, field, [new if child is old else child for child in value])
            elif value is old:
                setattr(node, field, new)
        return node


def mutants_of(source: str, prefix: str) -> Iterator[Mutant]:
    names: Counter[str] = Counter()
    for path in _paths((ast.parse(source),)):
        for replacement in _replacements(path):
            mutant = Mutant("", _lines(path), path, replacement)
            scope = [n.name for n in path if isinstance(n, ast.FunctionDef | ast.ClassDef)]
            name = f"{'.'.join([prefix, *scope])}: {_change(mutant)}"
            names[name] += 1
            yield mutant._replace(name=name + f" #{names[name]}" * (names[name] > 1))


def _paths(path: tuple[ast.AST, ...]) -> Iterator[tuple[ast.AST, ...]]:
    yield path
    node = path[-1]
    spared = [getattr(node, "annotation", None), getattr(node, "returns", None)]
    if isinstance(node, ast.Call):
        spared += node.args[WORDING.get(_name(node.func), slice(0))]
        spared += [keyword for keyword in node.keywords if keyword.arg == "strict"]
    for child in ast.iter_child_nodes(node):
        if child not in spared and not isinstance(child, ast.Raise | ast.JoinedStr):
            yield from _paths((*path, child))


def _replacements(path: tuple[ast.AST, ...]) -> Iterator[ast.AST]:
    node = path[-1]
    if isinstance(node, ast.BinOp | ast.BoolOp | ast.AugAssign):
        yield from (_with(node, op=op()) for op in OPERATORS.get(type(node.op), ()))
    if len(path) > 1 and getattr(path[-2], "test", None) is node:
        yield from (ast.Constant(False), ast.Constant(True))
    if isinstance(node, ast.Call) and _name(node.func) == "require_indices":
        for limit in node.args[3:]:
            if not isinstance(limit, ast.Constant):
                args = [ast.Constant(None) if arg is limit else arg for arg in node.args]
                yield _with(node, args=args)
    match node:
        case ast.Compare(ops=ops):
            for at, old in enumerate(ops):
                for op in OPERATORS[type(old)]:
                    yield _with(node, ops=[*ops[:at], op(), *ops[at + 1 :]])
        case ast.BoolOp(values=values):
            for dropped in values:
                rest = [value for value in values if value is not dropped]
                yield _with(node, values=rest) if rest[1:] else rest[0]
        case ast.BinOp():
            yield from (node.left, node.right)
        case ast.UnaryOp():
            yield node.operand
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value)):
            yield from (ast.Constant(value - 1), ast.Constant(value + 1))
        case ast.Constant(value=float(value)):
            yield from map(ast.Constant, (value / 2, value * 2) if value else (1.0,))
        case ast.Name(id=name, ctx=ast.Load()) if name in NAMES and not _is_local(name, path):
            yield _with(node, id=NAMES[name])
        case ast.Attribute(attr=name) if name in NAMES:
            yield _with(node, attr=NAMES[name])
        case ast.Attribute(value=ast.Call(func=ast.Name(id="shares")), attr=name):
            yield _with(node, attr="value" if name == "regret" else "regret")
        case ast.Call() if _name(node.func) in CALLS_TO_SKIP:
            yield node.args[0]
        case ast.Call(args=[_, _]) if _name(node.func) in CALLS_TO_CHOOSE_IN:
            yield from node.args
        case ast.Expr(value=ast.Call() | ast.YieldFrom()) | ast.AugAssign():
            yield ast.Pass()
        case ast.Break() | ast.Continue():
            yield ast.Pass()
        case ast.Assign(targets=[target]) if _is_change(target, path):
            yield ast.Pass()


def _with(node: ast.AST, **fields: object) -> ast.AST:
    changed = copy(node)
    vars(changed).update(fields)
    return changed


def _name(function: ast.expr) -> str:
    return getattr(function, "id", getattr(function, "attr", ""))


def _is_local(name: str, path: tuple[ast.AST, ...]) -> bool:
    """Whether a function has this name as an argument, or has assigned it on an earlier line."""
    return any(
        (isinstance(n, ast.arg) and n.arg == name)
        or (
            isinstance(n, ast.Name)
            and (n.id, type(n.ctx)) == (name, ast.Store)
            and n.lineno < getattr(path[-1], "lineno", 0)
        )
        for function in path
        if isinstance(function, ast.FunctionDef)
        for n in ast.walk(function)
    )


def _is_change(target: ast.expr, path: tuple[ast.AST, ...]) -> bool:
    """Whether the code can run without this assignment."""
    if isinstance(target, ast.Tuple):
        return all(_is_change(part, path) for part in target.elts)
    return isinstance(target, ast.Subscript) or (
        isinstance(target, ast.Name) and _is_local(target.id, path)
    )


def _lines(path: tuple[ast.AST, ...]) -> range:
    statement = next(node for node in reversed(path) if isinstance(node, ast.stmt))
    is_run_on_import = isinstance(statement, ast.FunctionDef) or not any(
        isinstance(node, ast.FunctionDef) for node in path
    )
    last = statement.end_lineno or statement.lineno
    return range(0) if is_run_on_import else range(statement.lineno, last + 1)


def _change(mutant: Mutant) -> str:
    """The least code around the change that is long enough to recognise, before and after."""
    for depth, node in reversed(list(enumerate(mutant.path))):
        if isinstance(node, ast.expr | ast.stmt):
            before = _head(node)
            if isinstance(node, ast.stmt) or len(before) >= CONTEXT_CHARACTERS:
                return f"{before} => {_head(mutant.applied(depth))}"
    raise AssertionError("every node lies in a statement")


def _head(node: ast.AST) -> str:
    return ast.unparse(node).partition("\n")[0]
