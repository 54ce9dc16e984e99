"""A finding says what was seen, with its evidence in numbers, and what to do about it."""

from collections.abc import Iterable

from gpubench.schema import Finding, Row

NORMAL, UNKNOWN, FIXABLE, SUSPECT, FAULTY = VERDICTS = (
    "normal",
    "unknown",
    "fixable",
    "suspect",
    "faulty",
)
"""From the mildest. A finding's `severity` is the verdict that it alone would give."""


def finding(code: str, message: str, advice: str, severity: str = NORMAL) -> Finding:
    return {"code": code, "message": message, "advice": advice, "severity": severity}


def gravest_first(found: Iterable[Finding]) -> list[Finding]:
    """One of each code: the gravest, or else the first."""
    by_code: dict[str, Finding] = {}
    for each in sorted(found, key=lambda each: -VERDICTS.index(each["severity"])):
        by_code.setdefault(each["code"], each)
    return list(by_code.values())


def merged(results: Iterable[Row]) -> list[Finding]:
    return gravest_first(found for result in results for found in result["findings"])
