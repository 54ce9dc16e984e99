"""load: a saved result, as it was."""

import gc
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gpubench import kinds
from gpubench.analysis.findings import VERDICTS
from gpubench.schema import ResultDict, Values
from gpubench.version import SCHEMA

Source = str | os.PathLike[str] | Values

MAX_BYTES = 64 * 10**6
MAX_DEPTH = 16
"""A result nests six deep."""


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turns the faults of using a result whose keys were edited into one message."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ArithmeticError, ValueError) as error:
        cause = (
            f"it lacks {error}" if isinstance(error, KeyError) else "a value is of the wrong kind"
        )
        raise ValueError(f"{name} is damaged: {cause}; save it again from gpubench") from None


def _refuse_constant(word: str) -> None:
    raise ValueError(f"it holds {word}")


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = gc.get_referents(*level)  # the members; a loop in Python costs as much as parsing
    return bool(level)


def _decode(name: str, data: bytes) -> Any:
    try:
        # From bytes, json itself tells UTF-8, UTF-16 and UTF-32 apart, with or without their mark.
        value = json.loads(data, parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError(f"{name} is nested too deeply to be a result") from None
    except json.JSONDecodeError as error:
        if not error.doc.lstrip().startswith("{"):
            kind = "not JSON" if error.doc.strip() else "empty"
            raise ValueError(
                f"{name} is {kind}; gpubench reads the .json files that it saves"
            ) from None
        cut = not error.doc[error.pos :].strip() or not error.doc.rstrip().endswith("}")
        fault = "is cut short" if cut and "Extra" not in error.msg else "is not valid JSON"
        raise ValueError(
            f"{name} {fault} ({error.msg}, line {error.lineno}); save it again"
        ) from None
    except ValueError as error:
        cause = (
            "it is cut short or not text" if isinstance(error, UnicodeError) else str(error)[:80]
        )
        raise ValueError(f"{name} is not a result: {cause}") from None
    if isinstance(value, dict) and _is_too_deep(value):
        raise ValueError(f"{name} is nested too deeply to be a result")
    return value


def _is_result(value: object) -> bool:
    types = {"schema": int, "benchmark": str, "params": dict, "findings": list}
    return isinstance(value, dict) and all(
        isinstance(value.get(k), kind) for k, kind in types.items()
    )


def _require_printable(result: ResultDict) -> None:
    """Damage shows now, and not when the result is used."""
    texts = [found[key] for found in result["findings"] for key in ("code", "message", "advice")]
    for found in result["findings"]:
        VERDICTS.index(found["severity"])
    for block in kinds.of(result).view(result):
        rows = getattr(block, "rows", None)
        texts += [block.text] if rows is None else [cell or "" for row in rows for cell in row]
    "".join(texts)
    for row in result.get("results", [result]):
        sum(row.get("samples_s") or ())


def read(path: str | os.PathLike[str]) -> ResultDict:
    name = os.fspath(path)
    with Path(name).expanduser().open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"{name} is over {MAX_BYTES // 10**6} MB, the most that gpubench reads")
    return parse(name, data)


def obtain(source: Source) -> Values:
    if not isinstance(source, dict):
        return read(source)  # type: ignore[arg-type]
    if not _is_result(source):
        raise ValueError("that dict is not a gpubench result")
    return source


def parse(name: str, data: bytes) -> ResultDict:
    value = _decode(name, data)
    schema = value.get("schema") if isinstance(value, dict) else None
    if isinstance(schema, int) and schema > SCHEMA:
        raise ValueError(
            f"{name} has the newer schema {schema}, and this reads {SCHEMA}; upgrade gpubench"
        )
    rows = value.get("results", []) if _is_result(value) else None
    if not isinstance(rows, list) or not all(map(_is_result, rows)):
        raise ValueError(f"{name} is JSON but not a gpubench result; save one with -o FILE.json")
    if value["benchmark"] not in kinds.NAMES:
        raise ValueError(
            f"{name} holds a kind of result that this gpubench lacks; upgrade gpubench"
        )
    with reading(name):
        _require_printable(value)
    return value  # type: ignore[no-any-return]
