"""A finding says what was seen, with its evidence in numbers, and what to do about it."""

from collections.abc import Iterable

from gpubench.schema import NORMAL, VERDICTS, Finding

MEANINGS = {
    "normal": "nothing is wrong",
    "fixable": "there is something that you can put right",
    "faulty": "the card or its supply has a fault",
    "suspect": "the number cannot be right",
    "unknown": "there is not enough to judge by",
}


def finding(code: str, message: str, advice: str, severity: str = NORMAL) -> Finding:
    return {"code": code, "message": message, "advice": advice, "severity": severity}


def gravest(verdicts: Iterable[str]) -> str:
    return max(verdicts, key=VERDICTS.index)


def gravest_first(found: Iterable[Finding]) -> list[Finding]:
    """Keeps one finding of each code: the gravest, or else the first."""
    by_code: dict[str, Finding] = {}
    for each in sorted(found, key=lambda each: -VERDICTS.index(each["severity"])):
        by_code.setdefault(each["code"], each)
    return list(by_code.values())
