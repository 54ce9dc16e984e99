"""The datasheets in cards.csv, and finding one by a name as people type it."""

import csv
import difflib
import functools
import re
from dataclasses import dataclass
from pathlib import Path

from gpubench.arguments import shown
from gpubench.errors import InputError, InputTypeError

MAX_NAME_LENGTH = 200

_NOISE = r"nvidia|geforce|tesla|\bgpu\b|generation|edition|founders|\(.*?\)|\bmig\b.*|[rg]tx"
_BOARD_WORDS = r"\b(asus|msi|gigabyte|evga|zotac|pny|palit|tuf|rog|strix|ventus|gaming|oc|fe)\b"
_SUFFIXES = r"sxm\d?|pcie|nvl|super|laptop|mobile|maxq|hbm\w*|gddr\w+"
_SYNONYMS = {"mobile": "laptop", "notebook": "laptop"}
# Words that a name may leave out. It must have all the others, so "4070" is never the 4070 Ti.
_OPTIONAL = r"\d+gb|sxm|pcie|nvl|hbm\w*|quadro|ada|pro|blackwell|workstation|server|maxq"


@dataclass(frozen=True)
class Datasheet:
    name: str
    also: str
    """More words that people use for it."""
    capability: str
    kind: str
    """With the capability, this picks its row of rates.csv."""
    sm_count: int
    boost_mhz: float
    tensor_mhz: float | None
    """The lower clock that its tensor figures assume, except for fp64."""
    gbps: float
    memory_gb: float
    l2_mib: float | None
    pcie: str | None
    power_w: float
    source: str

    @property
    def is_laptop(self) -> bool:
        return "Laptop" in self.name


@functools.cache
def table() -> tuple[Datasheet, ...]:
    def value(column: str, cell: str) -> object:
        if column in ("name", "also", "capability", "kind", "source"):
            return cell
        return None if not cell else {"sm_count": int, "pcie": str}.get(column, float)(cell)

    with Path(__file__).with_name("cards.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return tuple(Datasheet(**{k: value(k, v) for k, v in row.items()}) for row in rows)  # type: ignore[arg-type]


@functools.cache
def _words(name: str) -> frozenset[str]:
    text = re.sub(f"{_NOISE}|{_BOARD_WORDS}", " ", name.lower().replace("_", " "))
    text = re.sub(r"pci[- ]e(xpress)?", "pcie", text.replace("max-q", "maxq"))
    text = re.sub(r"\b(\d{1,3}) ?gi?b?\b", r" \1gb ", text)
    text = re.sub(f"({_SUFFIXES})", r" \1 ", text)
    text = re.sub(r"\b([abhlptv]|g[bh])[ -](?=\d+[gs]?\b)", r"\1", text)
    text = re.sub(r"\b(\d{4})(?=[a-z])", r"\1 ", text)
    text = re.sub(r"\b(\d{4}(?: +ti)?) *s\b", r"\1 super", re.sub(r"sxm\d", "sxm", text))
    return frozenset(_SYNONYMS.get(word, word) for word in re.findall(r"[^\W_]+", text))


def matches(name: str) -> list[Datasheet]:
    """The card of exactly this name, or else all that it could be short for."""
    asked = _words(name[:MAX_NAME_LENGTH])

    def fits(card: Datasheet) -> bool:
        own, others = _words(card.name), _words(f"{card.also} {card.memory_gb:.0f}GB")
        needed = {word for word in own if not re.fullmatch(_OPTIONAL, word)}
        nickname = "spark" in asked & others
        return bool(asked) and asked <= own | others and (needed <= asked or nickname)

    found = [card for card in table() if fits(card)]
    plain = [card for card in found if _words(card.name) <= asked]
    return [max(plain, key=lambda card: len(card.name))] if plain else found


def _listed(cards: list[Datasheet]) -> str:
    return "; ".join(card.name + " (SXM)" * ("SXM" in card.also) for card in cards)


def find(name: object) -> Datasheet:
    if isinstance(name, bool) or not isinstance(name, str | int):
        raise InputTypeError(f"name must be a card's name, such as 'RTX 4090', not {shown(name)}")
    text = str(name)[:MAX_NAME_LENGTH]
    found = matches(text)
    if len(found) > 1:
        raise InputError(f"{shown(text)} could be several cards; name one of: {_listed(found)}")
    if found:
        return found[0]

    def closeness(card: Datasheet) -> float:
        asked, own = _words(text), _words(card.name)
        mine, theirs = (
            "".join(sorted(w for w in x if not re.fullmatch(_OPTIONAL, w))) for x in (asked, own)
        )
        return difflib.SequenceMatcher(None, mine, theirs).ratio() + len(asked & own) / 10

    nearest = sorted(table(), key=closeness, reverse=True)[:3]
    raise InputError(f"{shown(name)} is not a listed card; the nearest are: {_listed(nearest)}")
