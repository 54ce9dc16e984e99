"""The one place that makes a verdict. A pass is every figure inside its expected range."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from gpubench.core import schema
from gpubench.core.schema import FAULTY, FIXABLE, NORMAL, UNKNOWN, Finding, gravest
from gpubench.judge import health
from gpubench.judge.check import first_cause, unit_of
from gpubench.judge.figure import HOLDS, SHOWN, Check
from gpubench.judge.metrics import COUNTS, METRICS

MOST_JOINED = 4
NOT_JUDGED = "not_judged"
DECISIONS = {NORMAL: "keep", FIXABLE: "fix", FAULTY: "return"}
"""What an acceptance test makes of its verdict."""


def _one_of_each(found: Sequence[Finding]) -> list[Finding]:
    """The gravest of each code, or else the first. Those about counts each have news, and join."""
    kept = {each["code"]: each for each in schema.gravest_first(found)}
    if "shared_gpu" in kept:  # it explains every low or uneven rate
        kept.pop("unexplained", None)
        kept.pop("noisy_samples", None)
    for code in kept.keys() & health.CODES:
        same = (each for each in (kept[code], *found) if each["code"] == code)
        messages = list(dict.fromkeys(each["message"] for each in same))
        if messages[MOST_JOINED:]:
            messages[MOST_JOINED:] = [f"There are {len(messages) - MOST_JOINED} more."]
        kept[code] = kept[code] | {"message": " ".join(messages)}
    return list(kept.values())


def _why_no_pass(checks: Sequence[Check], asked: bool) -> Finding | None:
    for figure in (each.figure for each in checks if each.outcome == HOLDS):
        if cause := first_cause(figure, METRICS[figure.metric].unjudged):
            return cause
    message = "Nothing here saturates the GPU, so it says too little about the card."
    advice = "Run `gpubench checkup` on it, or give `explain` a rate or the clock under load."
    return schema.finding(NOT_JUDGED, message, advice, UNKNOWN) if asked else None


def _range_of(check: Check) -> dict[str, Any]:
    low, high, basis = check.range[:3] if check.range else (None, None, None)
    high = None if high == math.inf else high
    return {"low": low, "high": high, "basis": basis, "outcome": check.outcome}


def expected_of(check: Check) -> dict[str, Any] | None:
    """As a row's `expected`."""
    return None if check.outcome == SHOWN else _range_of(check)


def _is_listed(check: Check) -> bool:
    """Readings and counts that hold are too many to list, unless they are what earns the pass."""
    figure = check.figure
    if check.outcome == HOLDS and (figure.rate or figure.metric in COUNTS):
        return bool(check.range and check.range.conclusive)
    return figure.value is not None


def conclude(
    checks: Sequence[Check], reported: Iterable[Finding] = (), asked: bool = True
) -> dict[str, Any]:
    """A result's `verdict`, `findings` and `checks`.

    `reported` findings are about what is no figure, such as a wrong answer, and can only make the
    verdict graver. If the user `asked` for the verdict, `unknown` comes with its reason.
    """
    judged = [each for each in checks if each.outcome != SHOWN]
    is_earned = any(each.range and each.range.conclusive for each in judged)
    passes = is_earned and all(each.outcome == HOLDS for each in judged)
    found = [*(cause for each in checks for cause in each.causes), *reported]
    if not passes and all(each["severity"] == NORMAL for each in found):
        found += filter(None, [_why_no_pass(judged, asked)])
    findings = _one_of_each(found)
    verdict = gravest([NORMAL if passes else UNKNOWN, *(each["severity"] for each in findings)])
    rows = []
    for each in filter(_is_listed, checks):
        figure = each.figure
        named = {"metric": figure.metric, "label": figure.label, "device": figure.device or None}
        rows.append(named | {"value": figure.value, "unit": unit_of(figure)} | _range_of(each))
    return {"verdict": verdict, "findings": findings, "checks": rows}


def of_several(verdicts: Iterable[str], found: Iterable[Finding]) -> dict[str, Any]:
    """The `verdict` and `findings` of several cards, from their own verdicts and what is found."""
    findings = sorted(found, key=lambda each: -schema.VERDICTS.index(each["severity"]))
    severities = (each["severity"] for each in findings)
    return {"verdict": gravest([*(list(verdicts) or [UNKNOWN]), *severities]), "findings": findings}
