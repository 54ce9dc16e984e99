"""What each command declares: the types of its keywords, and its kind of result.

A keyword's type says how it is read, and may give its help. A caller may write a value in many
ways, so these types are Any to a type checker. The command line, the judge, the views and the files
all work from these declarations. docs/development.md walks through one.
"""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Annotated, Any, ParamSpec, TypeVar

import gpubench
from gpubench.core import arguments, quantities
from gpubench.core.schema import NORMAL, Params, ResultDict, Row

P = ParamSpec("P")
R = TypeVar("R")
PACKAGE = "gpubench.commands."
NAMES = [m.removeprefix(PACKAGE) for m in gpubench.MODULES.values() if m.startswith(PACKAGE)]


class Read:
    """Marks a keyword whose value becomes `read(name, value, *limits)`."""

    def __init__(self, read: Callable[..., Any], *limits: object) -> None:
        self.read, self.limits = read, limits


class Several(Read):
    """The same, for a keyword whose flag takes several words, which arrive as one text."""


class Listed(Several):
    """The words arrive as a list, and the flag may be given again for more."""


def one_dtype(allowed: Collection[str]) -> Read:
    return Read(lambda name, value: arguments.dtype(value, allowed))


def or_auto(read: Callable[[str, Any], object]) -> Several:
    return Several(lambda name, v: "auto" if str(v).strip().lower() == "auto" else read(name, v))


def several_dtypes(allowed: Collection[str]) -> Several:
    return Several(arguments.several, lambda word: arguments.dtype(word, allowed))


DeviceName = Annotated[str | int, "auto, cpu, gpu or gpu:N."]
Gpu = Annotated[str | int, "gpu or gpu:N."]
Words = Annotated[Any, Several(lambda name, value: value)]
"""Text that may have several words, and that the function reads itself."""
WordList = Annotated[Any, Listed(lambda name, value: value)]
Reps = Annotated[Any, Read(arguments.count, arguments.MAX_REPS), "how many samples to take."]
Threads = Annotated[
    Any,
    Read(arguments.count, arguments.MAX_THREADS),
    "CPU threads, up to the number of usable CPUs.",
]
Elements = Annotated[Any, Read(arguments.count, arguments.MAX_ELEMENTS)]
Seed = Annotated[
    Any, Read(arguments.count, 2**63 - 1, 0), "picks the generated data, the same on every device."
]
Real = Annotated[Any, Read(arguments.real)]
Size = Annotated[Any, Several(lambda name, value: arguments.shape(value)), "n, or (m, n, k)."]
Dtype = Annotated[Any, Read(lambda name, value: arguments.dtype(value))]
Seconds = Annotated[Any, Read(quantities.duration, quantities.LONGEST_RUN_S)]
Memory = Annotated[Any, Read(lambda name, value: quantities.memory(value))]
"""Read as a share of the free memory up to 1, or else as bytes."""


def reader_of(annotation: object) -> Read | None:
    if annotation in (bool, bool | None):
        return Read(arguments.flag)
    marks = getattr(annotation, "__metadata__", ())
    return next((mark for mark in marks if isinstance(mark, Read)), None)


def _with_help(doc: str, signature: inspect.Signature) -> str:
    """The docstring, with a line for each keyword that leaves its help to its type."""
    if "Args:" not in doc:
        doc += "\n\nArgs:"
    for name, parameter in signature.parameters.items():
        text = getattr(parameter.annotation, "__metadata__", [None])[-1]
        if isinstance(text, str) and f"\n    {name}: " not in doc:
            doc += f"\n    {name}: {text}"
    return doc


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Reads each argument as its annotation says, defaults too. A default of None stays None."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        given = signature.bind(*args, **kwargs)
        given.apply_defaults()
        for name, parameter in signature.parameters.items():
            value, reader = given.arguments[name], reader_of(parameter.annotation)
            if reader and not (value is None and parameter.default is None):
                given.arguments[name] = reader.read(name, value, *reader.limits)
        return function(*given.args, **given.kwargs)

    call.__doc__ = _with_help(inspect.getdoc(function) or "", signature)
    # The annotations would make help() unreadable.
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    call.__signature__ = signature.replace(parameters=bare)  # type: ignore[attr-defined]
    return call


def unless_normal(result: ResultDict) -> str | None:
    verdict = result.get("verdict") or "missing"
    return None if verdict == NORMAL else f"the verdict is {verdict}, not normal"


@dataclass(frozen=True)
class Kind:
    run: Callable[..., Any]
    view: Callable[[ResultDict], Iterable[Any]] | None = None
    plots: Sequence[Callable[[ResultDict], Iterable[Any]]] = ()
    lists: str = ""
    """A pattern for the kinds of its rows, if they are not of its own kind."""
    needs: str = ""
    """The keys that a whole result cannot be read without, such as "summary params.n"."""
    row_needs: str = ""
    """Those of one of its rows, in whatever result that stands."""
    figure: str | Callable[[Row], str] = "median_s"
    """The key of a row's main figure."""
    job: Sequence[str] = ()
    """The parameters that pair two rows, and that name them."""
    detail: Sequence[str] = ()
    """Other parameters that must be equal in a pair."""
    variant: Callable[[Params], str] = lambda params: ""
    """Names one of several ways to do a job, such as a kernel's block size."""
    title: Callable[[Row], str] | None = None
    """Words that `diff` shows in place of the values of `job`, where those say little."""
    beside: Sequence[str] = ()
    """Keys that may hold a measurement outside `results`, which `diff` pairs too."""
    more_rows: Callable[[ResultDict], Iterable[Row]] = lambda result: ()
    """Rows for the CSV and `rows()`: before those of `results`, or else after the result's own."""
    averaged: Callable[[list[float]], list[float]] | None = None
    """Picks the samples that the figure is the mean of, if it is not the median of all."""
    open_ended: bool = False
    """Its work grows from too small for the card until time is up, so two runs' rows may differ."""
    may_end_early: bool = False
    """It watches or repeats one thing, so a run that is interrupted can still pass."""
    chooses: Callable[[ResultDict], bool] = lambda result: False
    """Whether gpubench chose the rows' sizes and kernels, so they are not the user's to change."""
    gives_verdict: bool = False
    """The verdict is what it is run for, so an unknown one comes with its reason."""
    drift: Callable[[Row], float] = lambda row: 0
    """The share by which a row's figure moves between runs, beyond what its samples show."""
    figures: Callable[[Row, ResultDict, Any], Iterable[Any]] = lambda row, result, base: ()
    """For each measured row: its judge.Figures, and findings about what is no figure. `base` is a
    Figure that holds the row's card and readings."""
    overall: Callable[[ResultDict, Any], Iterable[Any]] = lambda result, base: ()
    """The same, once for a result that is of this kind or has rows of it."""
    shell: Callable[..., Any] | None = None
    """What the command line calls in place of `run`. Its signature and docstring give the flags,
    and a `**others` stands for the rest of `run`'s keyword-only parameters."""
    status: Callable[[ResultDict], int | None] = lambda result: None
    """An exit status in place of the usual one."""
    strict: Callable[[ResultDict], str | None] | None = unless_normal
    """Why a result fails --strict. None if the command judges nothing, and so lacks the flag."""
    reads: Callable[[Params], Iterable[Any]] = lambda keywords: ()
    """From the keywords: files that it reads and that no word names. No output may replace one."""
    name: str = ""
    """`find` fills in that of its file."""


@functools.cache
def find(name: str) -> Kind:
    """A kind that only a later version has gets an empty declaration."""
    kind: Kind = import_module(PACKAGE + name).KIND if name in NAMES else Kind(dict)
    return replace(kind, name=name)


def of(result: ResultDict) -> Kind:
    return find(result["benchmark"])


def figure(row: Row) -> str:
    """The key of the row's main figure."""
    declared = of(row).figure
    return declared if isinstance(declared, str) else declared(row)


def is_bare_row(result: ResultDict) -> bool:
    """Whether it is a row that its kind's view and `needs` are not meant for."""
    kind = of(result)
    alone = bool(kind.row_needs) and "results" not in result
    return alone and (result["status"] != "ok" or "results" in kind.needs.split())


def is_chosen(result: ResultDict) -> bool:
    return not is_bare_row(result) and of(result).chooses(result)
