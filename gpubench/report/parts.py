"""What a view is made of, all of it plain text; and the pieces and columns that views share."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpubench.core import kinds, schema, units
from gpubench.core.data import grouped
from gpubench.core.schema import NORMAL, Finding, Params, ResultDict, Row, Values, has_figures
from gpubench.judge import sensors
from gpubench.judge.setup import NO_CARD

WORDS = {
    "cuda_core": "CUDA cores",
    "tensor_core": "tensor cores",
    "sparse_tensor_core": "2:4 sparse",
    "gemm": "best matmul",
    "to_device": "host to device",
    "from_device": "device to host",
    "both": "both at once",
    "launch": "Launch a kernel and wait for it",
    "back_to_back": "Each of many launches in a row",
    "graph_launch": "Launch a graph and wait for it",
    "graph_node": "Each kernel inside a graph",
    "allocation": "Allocate",
    "release": "Release",
    "context": "Start CUDA in a new process",
}
MEANINGS = {
    "normal": "nothing is wrong",
    "fixable": "there is something that you can fix",
    "faulty": "the card or its supply has a fault",
    "suspect": "the number cannot be right",
    "unknown": "there is not enough to judge by",
}


class Strong(str):
    """A sentence that stands out. Any other is a plain str."""


class Heading(Strong):
    """The first block of a view is its title."""


class Verdict(Strong):
    """It is shown straight after the title. A view may give its own, in place of the usual one."""


class Findings(list[Finding]):
    """Each is shown as its message and its advice."""


class Fields:
    """Labelled values. One whose value is empty is left out."""

    def __init__(self, rows: Iterable[tuple[str, str | None]]) -> None:
        self.rows = [(label, value) for label, value in rows if value]


class Table:
    """The first `labels` columns are text, and the rest numbers. Of those, all but the first are
    left out if none of their numbers is known."""

    def __init__(self, header: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1):
        known = [any(row[column] != units.DASH for row in rows) for column in range(len(header))]
        kept = [column for column, is_known in enumerate(known) if is_known or column <= labels]
        self.header, *self.rows = ([row[column] for column in kept] for row in (header, *rows))
        self.labels = labels


Block = str | Findings | Fields | Table


def joined(*parts: object, separator: str = ", ") -> str:
    """Joins the parts, leaving out those that are empty or unknown."""
    return separator.join(str(part) for part in parts if part)


def shape(params: Params) -> str:
    sizes = units.shape_text([params["m"], params["n"], params["k"]])
    return sizes if params.get("batch") in (1, None) else f"{sizes} (batch of {params['batch']})"


def device(result: ResultDict) -> str:
    return f"{result['device_name'] or 'unknown model'} ({result['device']})"


def word(value: object) -> str:
    return WORDS.get(str(value), str(value))


def label(row: Row, without: Container[str] = ()) -> str:
    """Names a row, measured or not, by the parameters that its kind pairs rows by."""
    kind, params = kinds.of(row), row["params"]
    job = {key: params[key] for key in kind.job if params.get(key) and key not in without}
    if schema.has_shape(job):
        job["m"] = units.shape_text([job.pop(side) for side in "mnk"])
    if isinstance(job.get("size"), int):
        job["size"] = units.size(job["size"])
    side = ["cpu"] if row.get("device") == "cpu" and job.get("variant") != "cpu" else []
    words = [*side, *map(word, job.values()), kind.variant(params)]
    return joined(*words, separator=" ") or str(row["benchmark"])


def measured(result: ResultDict, benchmark: str | None = None, **params: object) -> list[Row]:
    """The result's rows that have a figure, or those of that kind and with those parameters."""
    rows = [row for row in result.get("results", [result]) if benchmark in (None, row["benchmark"])]
    return [r for r in rows if r["status"] == "ok" and params.items() <= r["params"].items()]


def share(row: Row, key: str = "percent_of_rated") -> str:
    return units.percent((row.get("ceiling") or {}).get(key))


def rate_at_clock(row: Row, prefix: str = "") -> str:
    rate = units.rate(row[f"{prefix}tflops"], row["params"]["dtype"])
    return f"{rate} at {row[f'{prefix}clock_mhz']:.0f} MHz" if row[f"{prefix}clock_mhz"] else rate


def expected(check: Values) -> str:
    """A figure's expected range, and on which side of it the figure lies if it is outside."""
    low, high = check.get("low"), check.get("high")
    if low and high:
        text = f"{units.number(low)}-{units.number(high)}"
    elif low:
        text = f"at least {units.number(low).removesuffix('.00')}"  # it may be a count
    elif high is not None:
        text = f"up to {units.typed(high)}"
    else:
        return units.DASH
    return f"{check['outcome']}: {text}" if check["outcome"] in ("low", "high") else text


def expected_with_basis(row: Row) -> str | None:
    basis = lookup(row, "expected.basis")
    return basis and f"{expected(row['expected'])}, from {basis}"


def least(row: Row) -> str:
    """What follows a figure where there is no room for its whole range."""
    check = row.get("expected")
    if not check or check["low"] is None:
        return ""
    if check["outcome"] == "high":
        return " (too high)"
    return f" ({'<' if check['outcome'] == 'low' else '>'}{units.number(check['low'])})"


def bases(rows: Iterable[Row], opening: str = "The expected ranges come from") -> list[Block]:
    """Where the rows' expected ranges come from, and that other rows have none."""
    checks = [row["expected"] for row in rows if "expected" in row]
    listed = (check["basis"].split("; ") for check in checks if check and check["basis"])
    found = dict.fromkeys(basis for each in listed for basis in each)
    others = " The rest is not judged." if None in checks else ""
    return [f"{opening} {'; '.join(found)}.{others}"] if found else []


def reasons_of(rows: Iterable[Row], name: Callable[[Row], str] = label) -> list[Block]:
    """Why rows are empty."""
    by_reason = grouped((row for row in rows if row["status"] != "ok"), lambda row: row["reason"])
    return [f"{units.named(map(name, alike))}: {reason}." for reason, alike in by_reason.items()]


def missing(result: ResultDict, name: Callable[[Row], str] = label) -> list[Block]:
    """Why rows are empty or absent. That there is no card is left to the check-up to say."""
    blocks = reasons_of(result.get("results", ()), name)
    if result.get("device_reason") not in (None, NO_CARD):
        blocks.append(f"No GPU: {result['device_reason']}.")
    if result.get("interrupted"):
        blocks.append("Interrupted: these are the results so far.")
    return blocks


def _verdict(result: ResultDict) -> list[Verdict]:
    """A measurement shows its ranges, and its verdict only if that is what it is run for."""
    word = result["verdict"]
    if not word or ("system" in result and not kinds.of(result).gives_verdict):
        return []
    meaning = MEANINGS[word]
    causes = {found["code"] for found in result["findings"] if found["severity"] == word}
    if word == schema.UNKNOWN and result["device"] == "cpu" and not result["device_reason"]:
        meaning = "as a CPU has no ceilings here; `gpubench diff` compares two runs"
    elif causes == {"above_token_limit"}:  # it may be true, of other work than was described
        meaning = "the number is too high for the setup that was given"
    return [Verdict(f"Verdict: {word}, {meaning}.")]


def readings(telemetry: Values | None, **replaced: object) -> str:
    """The clock, power, temperature and clock-event reasons, as far as they are known."""
    values = {**(telemetry or {}), **replaced}
    power_w, limit_w = values.get("power_w"), values.get("power_limit_w")
    parts = (
        values.get("clock_mhz") and f"{values['clock_mhz']:.0f} MHz",
        power_w and (f"{power_w:.0f} of {limit_w:.0f} W" if limit_w else f"{power_w:.0f} W"),
        values.get("temp_c") and f"{values['temp_c']:.0f} C",
        *(values.get("reasons") or sensors.reason_names(values.get("reasons_mask") or 0)),
    )
    return ", ".join(filter(None, parts))


def _view(result: ResultDict) -> list[Block]:
    """A row that is taken out of its result shows its figure or its reason."""
    if (view := kinds.of(result).view) and not kinds.is_bare_row(result):
        return list(view(result))
    key = kinds.figure(result) if result["status"] == "ok" else "reason"
    shown = {**result["params"], key: result.get(key)}
    facts = [(name, str(value)) for name, value in shown.items() if value is not None]
    return [Heading(result["benchmark"]), Fields(facts)]


def blocks(result: ResultDict) -> list[Block]:
    """The heading, the verdict with the findings that made it, the figures, and other findings."""
    lenient = schema.copied(result, schema.Lenient)
    heading, *rest = _view(lenient)
    lead = [block for block in rest if isinstance(block, Verdict)] or _verdict(lenient)
    grave = Findings(each for each in result["findings"] if lead and each["severity"] != NORMAL)
    others = Findings(each for each in result["findings"] if each not in grave)
    figures = [block for block in rest if block not in lead]
    shown = [each for each in figures if not isinstance(each, Fields | Table) or each.rows]
    return list(filter(None, [heading, *lead, grave, *shown, others]))


class Column(NamedTuple):
    header: str
    value: str | Callable[[Row], Any]
    """A row's key, such as "params.op", or a function of the row."""
    format: Callable[[Any], str] | None = None
    """Writes a known figure. Without it the column is text; those come first."""
    note: str = ""
    """Explains the column under the table, if the column is shown."""

    def cell(self, row: Row) -> str:
        value = lookup(row, self.value) if isinstance(self.value, str) else self.value(row)
        if self.format:
            return units.DASH if value is None else self.format(value)
        return "" if value is None else str(value)


def lookup(values: Values, dotted: str) -> Any:
    """The value under a key such as "ceiling.rated", or None."""
    found: Any = values
    for key in dotted.split("."):
        found = (found or {}).get(key)
    return found


def four_digits(value: float) -> str:
    return units.number(value, 4)


def _rate(row: Row) -> str | None:
    return units.rate(row["tflops"], row["params"]["dtype"], 4) if row["tflops"] else None


SIZE = Column("Size", "params.size", units.size)
TIME = Column("Time", "median_s", units.seconds)
GBPS = Column("GB/s", "gbps", four_digits)
TFLOPS = Column("TFLOPS", _rate, lambda text: text.removesuffix(" TFLOPS"))  # other units stay
CLOCK = Column("MHz", "clock_mhz", units.number)
EXPECTED = Column("Expected", "expected", expected)
_CEILING = "The ceiling is SMs x the measured clock x operations per clock."
OF_CEILING = Column("Of ceiling", "ceiling.percent_at_clock", units.percent, _CEILING)
OF_THEORETICAL = Column("Of theoretical", "ceiling.percent_of_rated", units.percent)


def table(columns: Sequence[Column], rows: Iterable[Row]) -> Table:
    cells = [[column.cell(row) for column in columns] for row in rows]
    labels = sum(column.format is None for column in columns)
    return Table([column.header for column in columns], cells, labels)


def heading_of(template: str, result: ResultDict) -> Heading:
    """The template may name {device}, {size} and {checked}, and any of the result's params."""
    checked = "answers checked" if has_figures(result) else "nothing measured"
    known = {"device": device(result), "checked": checked}
    if "{size}" in template:
        known["size"] = shape(result["params"])
    return Heading(template.format_map({**result["params"], **known}))


@dataclass(frozen=True)
class View:
    """A heading, a table of the measured rows, notes, and why any row is missing."""

    title: str
    columns: Sequence[Column]
    notes: Callable[[ResultDict], Iterable[Block]] = lambda result: ()

    def __call__(self, result: ResultDict) -> list[Block]:
        shown = table(self.columns, measured(result))
        legend = [each.note for each in self.columns if each.note and each.header in shown.header]
        notes = [*self.notes(result), *legend, *bases(measured(result)), *missing(result)]
        return [heading_of(self.title, result), shown, *notes]
