"""Whole-file reads within the size limit, and writes that leave the old file or the new one."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from verilmdp.model import limits
from verilmdp.model.errors import InputError

FilePath = str | os.PathLike[str]


def read_bytes(path: FilePath, most: int = limits.FILE_BYTES) -> bytes:
    try:
        with Path(path).open("rb") as file:
            limits.require_size("bytes", size := os.fstat(file.fileno()).st_size, most)
            # A pipe or a device states no size, and may never end.
            pieces = [file.read(size)] if size else []
            while piece := file.read(1 << 20):
                pieces.append(piece)
                limits.require_size(
                    "bytes", size := size + len(piece), min(most, limits.FILE_BYTES)
                )
            return b"".join(pieces)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None


def room_to_unpack(packed: int, most: int = limits.FILE_BYTES) -> int:
    return min(limits.UNPACKED_BYTES + limits.SWELLING * packed, most)


def decoded(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line}: this is not UTF-8 text; save the file as UTF-8") from None


def write_bytes(path: FilePath, *pieces: bytes) -> None:
    write_together({path: pieces})


def write_together(files: Mapping[FilePath, Iterable[bytes]], mark: Path | None = None) -> None:
    """Replace none of the files until all are on the disk.

    No system call renames several files at once, so `mark` exists while they may not match.
    """
    with ExitStack() as stack:
        drafts = {}
        for path, pieces in files.items():
            with writing(path):
                drafts[path] = stack.enter_context(_draft(Path(path), pieces))
        if mark:
            with writing(mark):
                mark.touch()
        for path, draft in drafts.items():
            if draft:
                with writing(path):
                    draft.replace(os.path.realpath(path))
        if mark:
            mark.unlink(missing_ok=True)


@contextmanager
def _draft(path: Path, pieces: Iterable[bytes]) -> Iterator[Path | None]:
    if path.exists() and not path.is_file():
        # A pipe or a device must be written to, never replaced.
        path.write_bytes(b"".join(pieces))
        yield None
        return
    require_unprotected(path)
    draft = Path(os.path.realpath(path)).with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing(path: FilePath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from None


def require_unprotected(path: Path) -> None:
    """Renaming a draft would replace it all the same, and so would the superuser."""
    if path.is_file() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise InputError(f"{path}: it is write-protected, so it is not replaced")
