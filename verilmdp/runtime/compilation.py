"""How loops are compiled and cached. Loops that call each other share a folder."""

import hashlib
import logging
import pickle
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from time import perf_counter
from typing import Any, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import intrinsic

log = logging.getLogger(__name__)

# Loops allocate nothing, so they can do without Numba's reference counts, which cost more than
# the arithmetic. Sums may be reordered and fused: the rounding margins hold for any order.
_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
    "no_cfunc_wrapper": True,
}


def _callee[Function: Callable[..., object]](function: Function, **options: object) -> Function:
    dispatcher = numba.njit(no_cpython_wrapper=True, **_OPTIONS, **options)(function)
    resolve = dispatcher.get_call_template

    # Numba would compile it again for each width of integer, and for each constant passed.
    def resolve_widened(arguments: tuple[object, ...], keywords: object) -> object:
        widened = [numba.int64 if isinstance(a, numba.types.Integer) else a for a in arguments]
        return resolve(tuple(widened), keywords)

    dispatcher.get_call_template = resolve_widened
    return cast("Function", dispatcher)


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """A loop that only other compiled code calls."""
    return _callee(function)


def inlined[Function: Callable[..., object]](function: Function) -> Function:
    """A kernel so short that a call would cost more than its work."""
    return _callee(function, forceinline=True)


def pasted[Function: Callable[..., object]](function: Function) -> Function:
    """Code compiled only as part of its callers: it has just one, or it returns a view."""
    return _callee(function, inline="always")


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """A damaged file counts as absent, so its loop is compiled and stored again."""

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        # Unpickling damaged bytes can raise any error.
        except Exception:
            return {}

    def _dump(self, stored: object) -> bytes:
        content: bytes = super()._dump(stored)
        return content + zlib.crc32(content).to_bytes(4)

    def _load_data(self, name: str) -> Any:
        # Damaged machine code would unpickle well, and then crash or compute something else.
        content = Path(self._data_path(name)).read_bytes()
        is_whole = len(content) > 4 and zlib.crc32(content[:-4]).to_bytes(4) == content[-4:]
        return pickle.loads(content) if is_whole else None

    def save(self, key: object, data: object) -> None:
        # A cache that cannot be written costs time, and must not cost the answer.
        with suppress(OSError):
            super().save(key, data)


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: object) -> None:
        super().__init__(function)
        self._cache_file.__class__ = _CheckedFiles

    def load_overload(self, signature: object, context: object) -> object:
        # Numba first loads its whole compiler, 0.3 s that code with no runtime calls can skip.
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)
        return None


@cache
def _source_digest(folder: Path) -> str:
    here = Path(__file__)
    sources = [*sorted(folder.glob("*.py")), here, here.parents[1] / "conventions" / "rounding.py"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


@cache
def _report_no_cache() -> None:
    log.warning("no folder can hold the compiled loops; set NUMBA_CACHE_DIR to a writable one")


def entry[Function: Callable[..., object]](function: Function) -> Function:
    """A loop that Python calls. It is cached on disk with all that it calls."""
    # Numba only notices changes to the function's own file, so the name carries the others.
    function.__qualname__ += "_" + _source_digest(Path(function.__code__.co_filename).parent)
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:
        _report_no_cache()
    return cast("Function", dispatcher)


@intrinsic  # type: ignore[untyped-decorator]
def matrix_at(_: Any, memory: Any, offset: Any, height: Any, width: Any) -> Any:
    """A matrix laid over `memory`; Numba's `reshape` is a call into C, too slow for inner loops."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(memory)(context, builder, arguments[0])
        matrix = context.make_array(memory)(context, builder)
        context.populate_array(
            matrix,
            data=builder.gep(source.data, [arguments[1]]),
            shape=arguments[2:],
            strides=[builder.mul(arguments[3], source.itemsize), source.itemsize],
            itemsize=source.itemsize,
            meminfo=None,
        )
        return matrix._getvalue()

    return memory(memory, numba.int64, numba.int64, numba.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def lesser(_: Any, left: Any, right: Any) -> Any:
    """`min` for numbers that are not NaN, in the form that LLVM vectorises."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = ("nnan", "nsz")
        is_less = builder.fcmp_ordered("<", *arguments, flags=flags)
        return builder.select(is_less, *arguments, flags=flags)

    return left(left, left), generate


class _Watch(event.Listener):  # type: ignore[misc]
    """Says once that compilation has begun, and reports the time that each loop took."""

    def __init__(self, subject: str, took: Callable[[float], object]) -> None:
        self.subject, self.took = subject, took
        self.has_compiled, self._depth, self._began = False, 0, 0.0

    def on_start(self, happening: Any) -> None:
        if happening.kind == "numba:compile" and not self.has_compiled:
            self.has_compiled = True
            log.warning("compiling %s, which takes some seconds; later runs reuse it", self.subject)
        self._began, self._depth = self._began if self._depth else perf_counter(), self._depth + 1

    def on_end(self, _: object) -> None:
        self._depth -= 1
        if not self._depth:
            self.took(perf_counter() - self._began)


@contextmanager
def watched(subject: str, took: Callable[[float], object] = float) -> Iterator[_Watch]:
    """For loops that compile, or load from the cache, when they are first called."""
    watch = _Watch(subject, took)
    with (
        event.install_listener("numba:compile", watch),
        event.install_listener("numba:compiler_lock", watch),
    ):
        yield watch


def has_to_compile(run: Callable[[], object], subject: str = "the planner") -> bool:
    """Call `run`, and say whether it compiled anything."""
    with watched(subject) as watch:
        run()
    return watch.has_compiled
