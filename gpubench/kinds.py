"""What each command declares about its results, and the lookup of that by name."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import gpubench
from gpubench.schema import ResultDict


@dataclass(frozen=True)
class Command:
    function: Callable[..., Any] | None = None
    call: Callable[..., Any] | None = None
    several: Sequence[str] = ()
    lists: Sequence[str] = ()
    arrays: Sequence[str] = ()
    status: Callable[[ResultDict], int | None] = lambda result: None


@dataclass(frozen=True)
class Kind:
    name: str
    run: Callable[..., Any]
    view: Callable[[ResultDict], list[Any]] = lambda result: []
    plots: Sequence[Callable[[ResultDict], Any]] = ()
    command: Command | None = Command()


PACKAGE = "gpubench.commands."
NAMES = [m.removeprefix(PACKAGE) for m in gpubench.MODULES.values() if m.startswith(PACKAGE)]


@functools.cache
def find(name: str) -> Kind:
    kind: Kind = import_module(PACKAGE + name).KIND
    return kind


def of(result: ResultDict) -> Kind:
    return find(result["benchmark"])


def every() -> list[Kind]:
    return [find(name) for name in NAMES]
