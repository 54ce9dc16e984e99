"""A run of a language model: which bytes the cards and the host hold, and whether they fit."""

import bisect
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Any

from gpubench.cards import card as cards
from gpubench.cards import datasheets, models, names
from gpubench.cards.card import HBM, Card
from gpubench.cards.models import Model, Sizes, Weights
from gpubench.core import units
from gpubench.core.arguments import choice, count, shown, tokens
from gpubench.core.errors import InputError
from gpubench.core.kinds import Read
from gpubench.core.quantities import quantity

SPLITS = ("layer", "tensor")
MAX_BATCH, MAX_CARDS, USUAL_CONTEXT = 4096, 16, 512
PROMPT_STEP = 512
"""The tokens of a prompt that llama.cpp takes at a time. A window's cache has room for them."""
ENGINE_BYTES = 600 * 10**6
"""An allowance on each card for the CUDA context and an engine's buffers."""
USABLE, USABLE_WITH_ECC = 0.98, 0.93
"""Of the memory that a card is sold with. The driver keeps some, and inline ECC a sixteenth."""
USABLE_SHARED, SYSTEM_BYTES = 0.93, 1.5 * 2**30
"""The same where the host shares it, and what the operating system takes of that."""
GDDR7_CAPABILITY = "12.0"
SMALLER_GGUF = ("Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q3_K_M", "IQ3_XS", "IQ2_XS")


def has_inline_ecc(card: Card) -> bool:
    """Server cards come with ECC on. Before GDDR7, GDDR keeps the check bits among the data."""
    return card.form == "datacenter" and str(card.capability) not in (*HBM, GDDR7_CAPABILITY)


def _is_refitted(card: Card) -> bool:
    """Whether its name says that it has twice the memory that it is sold with."""
    size_gb = card.datasheet and card.datasheet.memory_gb
    return f"{2 * (size_gb or 0):g}gb" in names.words(card.name)


def usable_bytes(card: Card) -> int:
    """It is 0 if that is unknown."""
    if not (sheet := card.datasheet) or not sheet.memory_gb:
        return 0
    size = sheet.memory_gb * 2**30 * (2 if _is_refitted(card) else 1)
    if sheet.form == "integrated":
        return int(size * USABLE_SHARED - SYSTEM_BYTES)
    return int(size * (USABLE_WITH_ECC if has_inline_ecc(card) else USABLE))


def card_names(gpu: object) -> list[str]:
    """A name for each card in text such as 2x3090 or 3090+3060."""
    found = []
    for part in re.split(r"\+|&| and ", str(gpu)[: names.MAX_LENGTH]):
        name = re.sub(r"(?i)(?:(?<=\d{3})|\()(x ?\d\d?|\d\d?x)\)?$", r" \1", part.strip())
        counts, numbers = names.counts(name), re.findall(r"(?i)\b[a-z]\d+|\d{3,}", name)
        if counts[1:] or 0 in counts or len(set(numbers)) < len(numbers) or not name:
            raise InputError(f"{shown(gpu)} has no clear count of cards; write 2x3090 or 3090+3060")
        if counts == [2] and any(map(_is_refitted, cards.named(name).candidates[:1])):
            fix = "leave the size out, or for refitted cards write 4090 48GB+4090 48GB"
            raise InputError(f"{shown(gpu)} could give each card's memory or the total; {fix}")
        found += [names.bare(name)[0].strip()] * counts[0] if counts else [name]
    if len(found) > MAX_CARDS:
        raise InputError(f"{shown(gpu)} is over {MAX_CARDS} cards, the most that a model is put on")
    return found


def card_named(name: str) -> Card:
    """The usual one of the listed cards with that name."""
    card = cards.named(name)
    if card.is_slice or card.is_virtual:
        fix = "name the whole card, or measure it with `gpubench llm`"
        raise InputError(f"{shown(name)} is an unknown share of a card; {fix}")
    if not card.candidates:
        raise InputError(f"{shown(name)} is not a listed card. {datasheets.why_unlisted(name)}")
    return card.candidates[0]


def cards_text(listed: Iterable[Card]) -> str:
    counts = Counter(card.datasheet.name for card in listed if card.datasheet)
    return " + ".join(f"{n}x {name}" if n > 1 else name for name, n in counts.items())


def _layers(name: str, value: object) -> int | str:
    """As in llama.cpp, a count above the model's means all, and so does -1."""
    if str(value).strip().lower() in ("all", "-1"):
        return "all"
    return count(name, value, 10**6, least=0)


def _kv(name: str, value: object) -> str:
    spelling = "f16" if models.format_named(value) == "fp16" else value
    return choice(name, spelling, models.KV_BITS)


# The keywords that describe a run.
Format = Annotated[Any, Read(lambda _, value: models.read_weights(value).name)]
Batch = Annotated[Any, Read(count, MAX_BATCH), "how many sequences; a rate is their total."]
Context = Annotated[Any, Read(tokens, models.MAX_CONTEXT), "each sequence's tokens, such as 32k."]
Kv = Annotated[Any, Read(_kv), "the KV cache's type, such as f16, q8_0 or q4_0."]
Split = Annotated[Any, Read(choice, SPLITS), "how several cards share the model: layer or tensor."]
GpuLayers = Annotated[Any, Read(_layers), "how many layers are on the cards, as llama.cpp's -ngl."]
MoeLayers = Annotated[Any, Read(_layers), "how many layers have their experts on the CPU, or all."]
HostGbps = Annotated[Any, Read(quantity, ["GB/s"], 10_000), "the host memory's rated bandwidth."]


@dataclass(frozen=True)
class Run:
    model: Model
    weights: Weights
    cards: tuple[Card, ...] = (Card(),)
    batch: int = 1
    context: int = USUAL_CONTEXT
    kv_bits: float = 16
    split: str = "layer"
    gpu_layers: int | str | None = None
    """As llama.cpp's -ngl: the output head, and then the last layers."""
    cpu_moe_layers: int | str | None = None
    """As its --n-cpu-moe: the experts of the first layers."""
    host_gbps: float | None = None
    free_bytes: float | None = None
    """Of the card that `llm` is to measure it on."""

    def __post_init__(self) -> None:
        if self.cpu_moe_layers and not self.model.experts:
            raise InputError(f"{self.model.name} has no experts for cpu_moe_layers; use gpu_layers")

    @property
    def sizes(self) -> Sizes:
        return models.sizes(self.model, self.weights)

    @property
    def on_host(self) -> Sizes:
        """The share of each part, from 0 to 1. The table is there once anything else is."""
        model = self.model
        on_cards = self.gpu_layers if isinstance(self.gpu_layers, int) else model.layers + 1
        layers = model.layers - min(max(on_cards - 1, 0), model.layers)
        moved = self.cpu_moe_layers or 0
        kept = max(model.layers - max(layers, moved), 0) if isinstance(moved, int) else 0
        experts = max(1 - kept / model.expert_layers, 0) if model.experts else 0
        return Sizes(layers / model.layers, experts, on_cards == 0, layers > 0 or experts > 0)

    def host_part(self, sizes: Sizes, cache_bytes: float) -> float:
        """A layer's KV cache is where the layer is."""
        weights = sum(size * share for size, share in zip(sizes, self.on_host, strict=True))
        return weights + cache_bytes * self.on_host.dense

    @property
    def shares_memory(self) -> bool:
        return any(card.form == "integrated" for card in self.cards)

    def cache_bytes(self, spare: int = 0) -> float:
        values = self.model.kv_values(self.context, spare)
        state_bytes = 4 * self.model.state_width * self.model.uncached_layers
        return self.batch * (values * self.kv_bits / 8 + state_bytes)

    @property
    def kv_bytes(self) -> int:
        """A split by tensor repeats the cache on cards that have no KV head of their own."""
        copies = len(self.cards) / self.model.kv_heads if self.split == "tensor" else 1
        return round(self.cache_bytes(PROMPT_STEP) * max(copies, 1))

    @property
    def host_bytes(self) -> int:
        return round(self.host_part(self.sizes, self.kv_bytes))

    @property
    def needed_bytes(self) -> int:
        """On all the cards. Layers are whole, so about half of one is lost between two cards; and
        with experts on the host all of one, as each card is then filled to its limit."""
        whole, gpus = sum(self.sizes) + self.kv_bytes, len(self.cards)
        lost = (gpus - 1) * (1 if self.cpu_moe_layers else 0.5) if self.split == "layer" else 0
        return round(whole * (1 + lost / self.model.layers)) - self.host_bytes + gpus * ENGINE_BYTES

    @property
    def usable_bytes(self) -> float | None:
        each = [usable_bytes(card) for card in self.cards]
        return sum(each) if all(each) else self.free_bytes

    @property
    def fits(self) -> bool:
        """It is taken to fit cards of unknown memory."""
        return self.usable_bytes is None or self.needed_bytes <= self.usable_bytes

    @property
    def needs(self) -> str:
        needed, usable = units.size(self.needed_bytes), units.size(self.usable_bytes)
        return f"It needs {needed}, and {usable} is usable."


def largest(most: int, changed: Callable[[int], Run]) -> int:
    """The largest count from 1 to `most` with which the run fits, or else 0."""
    return bisect.bisect_left(range(1, most + 1), True, key=lambda n: not changed(n).fits)


def max_context(run: Run) -> int:
    """The longest that fits, whatever the model was trained for. It is 0 if the weights do not."""
    return largest(models.MAX_CONTEXT, lambda n: replace(run, context=n))


def what_would_fit(run: Run) -> str:
    """A sentence with each single change that makes it fit, and that `llm` can run if it asks."""
    changes, is_measured = [], run.free_bytes is not None
    if longest := max_context(run):
        changes.append(f"a context of {longest:,}")
    if most := largest(run.batch, lambda n: replace(run, batch=n)):
        changes.append(f"a batch of {most}")
    formats, caches = (("int8", "int4"), ()) if is_measured else (SMALLER_GGUF, ("q8_0", "q4_0"))
    if smaller := [name for name in caches if replace(run, kv_bits=models.KV_BITS[name]).fits]:
        changes.append(f"a {smaller[0]} KV cache")
    if smaller := [name for name in formats if replace(run, weights=models.FORMATS[name]).fits]:
        changes.append(f"{smaller[0]} weights")
    changes.append(f"{units.size(run.needed_bytes)} of free GPU memory")
    return f"It would fit with {units.either(changes)}."
