"""Saves a result in the format that its file's suffix names."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gpubench.errors import InputError
from gpubench.output import markup, report, rows
from gpubench.schema import ResultDict


def to_json(result: ResultDict) -> str:
    return json.dumps(result, indent=1, allow_nan=False) + "\n"


FORMATS: dict[str, Callable[[ResultDict], str]] = {
    ".json": to_json,
    ".csv": rows.to_csv,
    ".md": markup.to_markdown,
    ".html": report.to_page,
}


def _format(path: str | os.PathLike[str]) -> Callable[[ResultDict], str]:
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise InputError(f"{os.fspath(path)} must end in {', '.join(FORMATS)}, to name its format")
    return FORMATS[suffix]


@contextmanager
def beside(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    """The real target, and a new file to rename over it, so that a failure leaves the old one."""
    target = Path(path).expanduser().resolve()
    partial = target.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        if target.exists():
            target.open("r+b").close()  # a folder or a read-only file is not to be replaced
        partial.touch(exist_ok=False)
    except OSError as error:
        cause = f"cannot be written ({error.strerror})"
        raise type(error)(error.errno, cause, os.fspath(path)) from None
    try:
        if target.exists():
            shutil.copymode(target, partial)
        yield target, partial
    finally:
        partial.unlink(missing_ok=True)


def require_writable(path: str | os.PathLike[str]) -> None:
    _format(path)
    with beside(path):
        pass


def save(result: ResultDict, path: str | os.PathLike[str]) -> None:
    data = _format(path)(result).encode()
    with beside(path) as (target, partial):
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
