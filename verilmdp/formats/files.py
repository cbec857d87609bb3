"""Whole-file reads within the size limit, and writes that leave the old file or the new one."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Collection
from pathlib import Path

from verilmdp.model import limits
from verilmdp.model.errors import InputError

FilePath = str | os.PathLike[str]


def read_bytes(path: FilePath) -> bytes:
    try:
        limits.require_size("bytes", Path(path).stat().st_size, limits.FILE_BYTES)
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None


def read_text(path: FilePath) -> str:
    content = read_bytes(path)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line}: this is not UTF-8 text; save the file as UTF-8") from None


def write_bytes(path: FilePath, *pieces: bytes) -> None:
    given = Path(path)
    target = given.resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        if given.exists() and not given.is_file():
            # A pipe or a device must be written to, never replaced.
            given.write_bytes(b"".join(pieces))
            return
        try:
            with draft.open("xb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from None


def require_writable(path: FilePath, inputs: Collection[Path] = ()) -> None:
    """Refuse a hopeless output path before the work is done, not after."""
    target = Path(path)
    if target.resolve() in inputs:
        raise InputError(f"{path}: the model was read from this file; choose another to write")
    if target.is_dir():
        raise InputError(f"{path}: cannot write it: it is a folder")
    if target.exists() and not target.is_file():
        return
    folder = target.resolve().parent
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{path}: cannot write it: its folder is missing or read-only")
