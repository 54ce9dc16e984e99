"""A language model's tokens a second: the keywords that describe them, their ranges, and the
causes of a miss."""

from dataclasses import replace
from typing import Any, NamedTuple

from gpubench.cards import ceilings, llm_memory, llm_speed, models, names
from gpubench.cards.llm_memory import Run
from gpubench.core import schema, units
from gpubench.core.errors import InputError
from gpubench.core.schema import Finding, Params, Values, finding
from gpubench.judge.figure import Figure, Range
from gpubench.judge.ranges import arithmetic, bandwidth

BASIS = "llama.cpp's published figures, and the card's limit"
ANY_HOST = " with a server's memory, as host_gbps was not given"
CONVERTED_CACHE = 0.7
"""Of the rate with a KV cache in 16 bits: a cautious guess, for one that must be converted."""
ON_CPU = 0.4
"""Of the estimate. The slowest published figure with every layer on the GPU is 0.5."""
LAYER_S = 40e-6
"""Twice what a layer's small kernels take in gpubench's own decoder."""
STREAMED_SHARES = {True: 0.75, False: 0.35}
"""Of a plain stream's least, for weights in 16 bits and for those that must be unpacked."""
DECODE_SHARE, PREFILL_SHARE, LONG_CONTEXT = 0.05, 0.3, 2048
"""Of the ceiling, for the arithmetic. With a longer context much of it is attention, at half."""
REACH = {"7.0": 0.125, "7.2": 0.125, "10.0": 0.25, "10.3": 0.25, "11.0": 0.25}
"""Of the tensor cores' rate, where the decoder has only the CUDA cores or mma.sync."""
OF_RUN = ("batch", "context", "split", "gpu_layers", "cpu_moe_layers", "host_gbps")
"""The keywords that are fields of a Work and of a Run too."""
KEYWORDS = ("model", "weights", "kv", *OF_RUN)


def read_keywords(given: Params) -> tuple[dict[str, Any], list[Finding]]:
    """The parameters, and a remark if `weights` is not the model's own. `model` is a Model."""
    params = {key: given[key] for key in KEYWORDS if key in given}
    if not (model := given.get("model")):
        return params, []
    params["model"] = model.tag or model.name
    if weights := params.get("weights") or models.own_weights(model):
        return params | {"weights": weights}, models.other_format(model, [weights])
    return params, []


def work_of(params: Params) -> tuple[str | None, dict[str, Any]]:
    """The first card's name, and the fields of a Work, with the model still a name."""
    fields = {name: params[name] for name in KEYWORDS if name in params}
    if "kv" in fields:
        fields["kv_bits"] = models.KV_BITS[fields.pop("kv")]
    if not params.get("gpu"):
        return None, fields
    first, *others = llm_memory.card_names(params["gpu"])
    if set(others) - {first}:
        fields["other_cards"] = others
    elif others:
        fields["gpus"] = 1 + len(others)
    return first, fields


def with_keywords(found: Values, params: Params) -> Values:
    """What the readers found, with the keywords put into its rates of tokens. A row's label begins
    with its model. If only some rows have a listed model, the keywords are for the others."""
    rates = [row for row in found["results"] if row["metric"].endswith(("decode", "prefill"))]
    if not rates and params.keys() & KEYWORDS:
        raise InputError("that output has no tokens a second to judge, so it takes only gpu")
    if not rates:
        return found
    first, fields = work_of(params)
    problems = found["problems"]
    if "model" in params:
        rates = [row for row in rates if not row["work"].get("model")] or rates
        problems = [each for each in problems if each["problem"] != "unlisted_model"]
        if len({row["figure"].partition(",")[0] for row in rates}) > 1:
            raise InputError("that output has several models; give the rows of one with model")
    for row in rates:
        if "model" in fields and row["work"].get("model") not in (None, fields["model"]):
            row["figure"] += f", taken as {fields['model']}"
        row["work"] = row["work"] | fields
        if "other_cards" in fields:
            row["device_name"] = first
    return {**found, "problems": problems}


class Estimate(NamedTuple):
    run: Run
    likely: float
    low: float
    high: float
    limit: float


def _run(figure: Figure) -> Run | None:
    work, card = figure.work, figure.card
    if not card.datasheet or card.is_slice or card.is_virtual or not work.model or not work.weights:
        return None
    cards = (card, *map(llm_memory.card_named, work.other_cards))
    if not work.other_cards:
        cards *= min(work.gpus or names.count_of_cards(card.name), llm_memory.MAX_CARDS)
    given = {name: value for name in OF_RUN if (value := getattr(work, name)) is not None}
    run = Run(work.model, models.FORMATS[work.weights], cards, kv_bits=work.kv_bits, **given)
    return run if all(each.gbps for each in cards) else None


def estimate(figure: Figure) -> Estimate | None:
    """Of generation. What is not given is taken at its best for the limit: the shortest context,
    and cards that work at once."""
    if not (run := _run(figure)):
        return None
    likely, low, high = llm_speed.decode(run)
    best = replace(run, context=figure.work.context or 1, split=figure.work.split or "tensor")
    low *= 1 if run.kv_bits == 16 else CONVERTED_CACHE
    return Estimate(run, likely, low, high, min(llm_speed.limits(best).values()))


def _range(run: Run, low: float, high: float) -> Range | None:
    """With no layer on the cards, a rate says nothing of them."""
    basis = BASIS + (ANY_HOST if run.host_bytes and not run.host_gbps else "")
    return Range(low, high, basis, conclusive=run.on_host.dense < 1) if run.fits else None


def decode(figure: Figure) -> Range | None:
    found = estimate(figure)
    return _range(found.run, found.low, found.limit) if found else None


def prefill(figure: Figure) -> Range | None:
    run, chip = _run(figure), figure.card.chip
    if not run or not chip or not chip.matmul_tflops("fp16"):
        return None
    fastest = max(arithmetic.most_tflops(figure, dtype) for dtype in ("fp16_acc16", "int8", "fp4"))
    high = len(run.cards) * 1e12 * fastest / llm_speed.flops(run.model, 0)
    return _range(run, llm_speed.prefill(run).low, high)


def own(figure: Figure) -> Range | None:
    """gpubench's decoder takes its layers' fixed costs, and the longer of its traffic and its
    arithmetic."""
    work, card = figure.work, figure.card
    tokens, share = work.batch, DECODE_SHARE
    if figure.metric == "own_prefill" and work.context:
        tokens *= work.context
        share = PREFILL_SHARE if work.context <= LONG_CONTEXT else PREFILL_SHARE / 2
    top = ceilings.for_arithmetic(card.chip, work.unit, "fp16", None, figure.readings.clock_mhz)
    if not (top and card.chip and card.gbps and work.flops and work.bytes and work.weights):
        return None
    gbps = figure.card.least_share("memory") * card.gbps
    gbps *= STREAMED_SHARES[models.FORMATS[work.weights].bits >= 16]
    tflops = share * REACH.get(card.chip.capability, 1) * (top["at_clock"] or top["rated"])
    slowest_s = work.layers * LAYER_S + max(work.bytes / gbps / 1e9, work.flops / tflops / 1e12)
    if not card.is_measured:
        slowest_s *= arithmetic.INFERRED
    most_tflops = arithmetic.most_tflops(figure, "fp16") * (1 if top["exact"] else 2)
    streamed_s = work.bytes / bandwidth.highest(figure, work.bytes) / 1e9
    fastest_s = max(streamed_s, work.flops / most_tflops / 1e12)
    basis, is_large = "the roofs of arithmetic and of memory", work.bytes > card.l2_bytes
    return Range(tokens / slowest_s, tokens / fastest_s, basis, is_large)


def above_limit(figure: Figure) -> Finding | None:
    found, rate = estimate(figure), figure.value or 0
    if not found or rate <= found.limit:
        return None
    limit = f"the limit of {units.number(found.limit)} for that model"
    advice = (
        "It is likely a total over a batch, speculative decoding, several cards, or the rate of"
        " reading the prompt (prefill). Give batch, or check the weights' format."
    )
    message = f"{units.typed(rate)} tokens/s is above {limit}."
    return finding("above_token_limit", message, advice, schema.SUSPECT)


def layers_on_cpu(figure: Figure) -> Finding | None:
    """The figure may be that of one sequence of a batch, so it must be low even as that."""
    found, rate = estimate(figure), figure.value or 0
    if not found or found.run.host_bytes or figure.work.gpu_layers:
        return None
    run = found.run
    if not run.fits and rate < ON_CPU * found.limit:
        evidence = run.needs
        advice = f"{llm_memory.what_would_fit(run)} To judge it as it is, give gpu_layers."
    elif run.fits and rate * run.batch < ON_CPU * found.likely:
        share = f"{rate / found.likely:.0%} of the likely {units.number(found.likely)}"
        evidence = f"{units.typed(rate)} tokens/s is {share}."
        advice = (
            "Put them all on the GPU: -ngl 99 in llama.cpp, or 100% GPU in `ollama ps`. Free the"
            " card's memory, or shorten the context. If they are all there, the engine may be as"
            " slow as a plain loop in transformers; `gpubench llm` tells that from a slow card."
        )
    else:
        return None
    message = f"{evidence} So some layers are likely on the CPU."
    return finding("layers_on_cpu", message, advice, schema.FIXABLE)


def slow(figure: Figure) -> Finding:
    rate = f"{units.typed(figure.value or 0)} tokens/s of {figure.metric}"
    advice = (
        "Give the total over a batch, and context, gpu_layers or host_gbps where they apply. Then"
        " run `gpubench llm`: if that is fast, the engine is the cause and not the card."
    )
    return finding("slow_tokens", f"{rate} is less than llama.cpp gives.", advice, schema.UNKNOWN)


def no_estimate(figure: Figure) -> Finding | None:
    if (run := _run(figure)) and not run.fits:
        advice = "Check weights, context, kv, gpu_layers and the cards."
        return finding("does_not_fit", run.needs, advice, schema.UNKNOWN)
    if figure.card.datasheet and not figure.card.gbps:
        message = "No bandwidth is published for this card, so its tokens a second are not judged."
        return finding("unrated_card", message, "`gpubench llm` measures it.", schema.UNKNOWN)
    return None
