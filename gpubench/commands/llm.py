"""llm: a language model's tokens a second, measured with seeded weights."""

import itertools
from dataclasses import replace
from typing import Annotated, Any

from gpubench.cards import ceilings, llm_memory, llm_speed, models
from gpubench.cards.llm_memory import Run
from gpubench.cards.models import MAX_CONTEXT, Model
from gpubench.core import arguments, quantities, units
from gpubench.core.dtypes import GEMM
from gpubench.core.errors import InputError, OutOfMemoryError, UnavailableError, UnsupportedError
from gpubench.core.kinds import Gpu, Kind, Reps, Several, Words, checked
from gpubench.core.schema import ResultDict, Row, finding
from gpubench.judge import figures
from gpubench.measure.runner import REFUSALS, Runner, divide_runs, running
from gpubench.readers import model_files
from gpubench.report import charts, parts
from gpubench.report.parts import EXPECTED, Block, Column, joined
from gpubench.report.result import Result

MAX_BATCH, MAX_CASES = 64, 100
FORMATS, PHASES = ("bf16", "fp16", "int8", "int4"), ("decode", "prefill")
DEFAULT_MODELS = ("llama-3.1-8b", "llama-2-7b", "llama-3.2-3b", "llama-3.2-1b")
Contexts = Annotated[Any, Several(quantities.token_counts, MAX_CONTEXT)]
MEANING = (
    "Rates are tokens/s over the whole batch, from gpubench's kernels and seeded weights. An "
    "engine also samples and schedules. llama.cpp's rate is an estimate."
)
SHAPE = ("layers", "hidden", "intermediate", "heads", "kv_heads", "head_dim", "vocab")
EXPERTS = ("experts", "active_experts", "expert_intermediate")
MULTIPLES = {"vocab": 8, "intermediate": 64, "expert_intermediate": 64}
"""To which these sizes are rounded up for the kernels."""
STEPS = 8
"""Tokens that each sequence gets in a sample of decode."""
REST_S = 0.25
"""Before decode's samples and each of prefill's, as a prompt takes the card to its power limit."""
PREFILL_TOKENS = 2**14
"""That the samples of a prefill take together, if fewer than `reps` reach that."""


def _read_format(text: object) -> str:
    if (named := models.format_named(text)) and named in FORMATS:
        return named
    allowed = f"one of {', '.join(FORMATS)} (llm-estimate takes others)"
    raise arguments.must_be("weights", allowed, text)


@checked
def llm(
    model: Words = None,
    *,
    weights: Annotated[Any, Several(arguments.several, _read_format)] = "bf16",
    batch: Annotated[Any, Several(quantities.counts, MAX_BATCH)] = 1,
    context: Contexts = 512,
    device: Gpu = "gpu",
    reps: Reps = 5,
) -> Result:
    """Measure a language model's tokens a second, with nothing to download.

    Args:
        model: a name such as llama-3.1-8b or Qwen/Qwen3-32B, or a Hugging Face config.json. By
            default, the largest Llama up to 8B that fits.
        weights: one or several of bf16, fp16, int8 and int4. A card without bf16 uses fp16.
        batch: how many sequences are generated at once, up to 64. A list, or a range such as 1:64,
            sweeps; Ctrl-C keeps the rows so far.
        context: the tokens of each prompt, such as 4096 or 32k, or a list or range of them.
        reps: how many samples to take for each row; a long prefill takes fewer.
    """
    named = None if model is None else model_files.find(model)
    weights, batch, context = weights or ["bf16"], batch or [1], context or [512]
    if (count := len(weights) * len(batch) * len(context)) > MAX_CASES:
        raise InputError(f"that makes {count:,} cases; llm takes {MAX_CASES} at most")
    found = []
    try:
        with running("llm", device, needs_gpu=True) as runner:
            if "bf16" in weights and runner.capability < 8:
                weights = list(dict.fromkeys(name.replace("bf16", "fp16") for name in weights))
                message = "This card has no bf16, so fp16 was run, which has as many bytes."
                found.append(finding("no_bf16", message, "Use fp16 in an engine too."))
            cases, free = [*itertools.product(weights, batch, context)], runner.free_bytes()
            # The first model in which every case fits, or else the last.
            for chosen in [named] if named else map(models.find, DEFAULT_MODELS):
                runs = [Run(chosen, models.FORMATS[w], batch=b, context=c) for w, b, c in cases]
                if all(run.needed_bytes <= free for run in runs):
                    break
            rows = _rows(runner, runs, reps)
    except UnavailableError as error:
        raise UnavailableError(f"{error}. `gpubench llm-estimate` needs no GPU") from None
    if not rows:
        raise KeyboardInterrupt
    if not runner.interrupted and all(row["status"] != "ok" for row in rows):
        raise UnsupportedError(f"no case could run: {rows[0]['reason']}")
    found += models.other_format(chosen, weights)
    params = {"model": chosen.name, "weights": weights, "batch": batch, "context": context}
    values = {"model": _describe(chosen), "findings": found}
    return runner.gather("llm", params | {"reps": reps}, rows, **values)


def _rows(runner: Runner, runs: list[Run], reps: int) -> list[Result]:
    """In a sweep, a case that cannot run becomes rows with the reason. Alone, it is an error."""
    rows: list[Result] = []
    with runner.until_interrupted():
        for run, phase in itertools.product(runs, PHASES):
            kept = REFUSALS if runs[1:] or rows else ()
            params = _params(run, phase)
            rows.append(runner.attempt("llm", params, _row, runner, run, phase, reps, kept=kept))
    return rows


def _unpadded(model: Model) -> dict[str, Any]:
    """To the core, a mixture's shared expert is the MLP that every token goes through."""
    keys = (*SHAPE, *EXPERTS, "tied_embeddings", "rope_theta", "norm_eps")
    shared = {"intermediate": model.shared_intermediate} if model.experts else {}
    return {key: getattr(model, key) for key in keys} | shared


def core_params(model: Model) -> dict[str, Any]:
    sizes = _unpadded(model)
    return sizes | {key: sizes[key] + -sizes[key] % step for key, step in MULTIPLES.items()}


def _describe(model: Model) -> dict[str, Any]:
    own, run = _unpadded(model), core_params(model)
    in_shape = {
        "a sliding window": 0 < model.window < (model.trained_context or MAX_CONTEXT),
        "a KV cache of another width, such as latent attention's": model.kv_width,
        "layers with no KV cache": model.uncached_layers,
        "layers with no experts": model.dense_layers,
    }
    differences = [*model.differences, *(words for words, has in in_shape.items() if has)]
    differences += [f"{k} {own[k]:,}, run as {run[k]:,}" for k in MULTIPLES if own[k] != run[k]]
    keys = ("name", "parameters", *SHAPE, *(EXPERTS if model.experts else ()))
    return {key: getattr(model, key) for key in keys} | {"differences": differences}


def _params(run: Run, phase: str) -> dict[str, Any]:
    case = {"weights": run.weights.name, "batch": run.batch, "context": run.context}
    return {"model": run.model.name, "phase": phase, **case}


def _row(runner: Runner, run: Run, phase: str, reps: int) -> Result:
    """What is timed is a step of decode, which gives each sequence a token, or a whole prefill."""
    name, given = run.model.name, core_params(run.model)
    plain = Model(name, shared_intermediate=given["intermediate"], **given)
    if not (held := replace(run, model=plain, free_bytes=runner.free_bytes())).fits:
        work = f"{name} in {run.weights.name}, batch {run.batch}, context {run.context:,}"
        sizes = f"{units.size(held.needed_bytes)}, and the GPU has {units.size(held.free_bytes)}"
        ways = llm_memory.what_would_fit(held).removesuffix(".")
        raise OutOfMemoryError(f"{work}, needs {sizes} free. {ways}")
    if phase == "decode":
        tokens, given["steps"] = run.batch, STEPS
    else:
        tokens = run.batch * run.context
        reps = min(reps, max(PREFILL_TOKENS // tokens, 1))
    recorded = _params(run, phase) | {"reps": reps}
    result = runner.measure("llm", recorded, f"{name} {phase}", ["model"], rest_s=REST_S, **given)
    if phase == "decode":
        divide_runs(result, STEPS)
        scale = result["median_s"] / sum(result["parts_s"].values())
        result["parts_s"] = {part: scale * spent for part, spent in result["parts_s"].items()}
        # What llama.cpp is likely to give with weights of that size.
        speed = llm_speed.decode(replace(run, cards=(runner.card,))) if runner.card.gbps else None
        result["engine_tokens_per_s"] = speed and speed.likely
        result["engine_range_tokens_per_s"] = speed and [speed.low, speed.high]
    else:
        result["time_to_first_token_s"] = result["median_s"]
    result["tokens_per_s"] = tokens / result["median_s"]
    result["bound"], result["ceiling"] = _roof(runner, result, tokens)
    return result


def _roof(runner: Runner, row: Result, tokens: int) -> tuple[str | None, dict[str, Any] | None]:
    """The roof that the work is nearer to. A model that L2 can hold has none in memory."""
    dtype = "bf16" if row["params"]["weights"] == "bf16" else "fp16"
    arithmetic = ceilings.for_arithmetic(runner.chip, GEMM, dtype, row["tflops"], row["clock_mhz"])
    streamed = runner.memory_ceiling(row)
    if arithmetic and streamed and arithmetic["percent_of_rated"] > streamed["percent_of_rated"]:
        return "arithmetic", arithmetic
    beyond_cache = row["bytes"] >= ceilings.BEYOND_CACHE * runner.gpu["l2_bytes"]
    if streamed and beyond_cache and (arithmetic or tokens == 1):
        return "memory", streamed
    return None, None


def _case(row: Row) -> str:
    params = row["params"]
    return f"{params['weights']}, batch {params['batch']}, context {params['context']:,}"


def _columns(phase: str, *more: Column) -> list[Column]:
    return [
        Column("Weights", "params.weights"),
        Column("Batch", "params.batch", str),
        Column("Context", "params.context", str),
        Column(phase, "tokens_per_s", units.number),
        EXPECTED,
        Column("Of the roof", lambda r: r["bound"] and f"{parts.share(r)} {r['bound']}", str),
        *more,
    ]


_DECODE = _columns(
    "Decode",
    Column("llama.cpp", "engine_tokens_per_s", units.number),
    Column("Memory", "memory_bytes", units.size),
)
_PREFILL = _columns("Prefill", Column("First token", "median_s", units.seconds))


def _view(result: ResultDict) -> list[Block]:
    decodes, prefills = (parts.measured(result, phase=phase) for phase in PHASES)
    differences = "; ".join(result["model"]["differences"])
    plain_decoder = differences and f"A plain decoder was run. The model has {differences}."
    return [
        parts.heading_of("{model} on {device}, {checked}", result),
        parts.table(_DECODE, decodes),
        parts.table(_PREFILL, prefills),
        joined(MEANING, plain_decoder, separator=" "),
        *parts.bases(result["results"]),
        *parts.missing(result),
    ]


def _plots(result: ResultDict) -> charts.Panels:
    for phase in PHASES:
        rates = {_case(row): row["tokens_per_s"] for row in parts.measured(result, phase=phase)}
        bars = [charts.Bar(case, rate, units.number(rate)) for case, rate in rates.items()]
        yield from charts.chart(phase.title(), "tokens/s", bars)
    for row in [row for row in parts.measured(result) if row.get("parts_s")][:1]:
        title = f"A token's time: {_case(row)}"
        times_s = [(part, s) for part, s in row["parts_s"].items() if s is not None]
        yield from charts.time_bars(title, times_s, log=False)


KIND = Kind(
    llm,
    view=_view,
    plots=[_plots],
    needs="results model params.model",
    row_needs="samples_s tokens_per_s tflops gbps bytes memory_bytes params.model params.weights "
    "params.phase params.batch params.context",
    figure="tokens_per_s",
    job=("model", "phase", "weights", "batch", "context"),
    chooses=lambda result: True,
    title=lambda row: f"{row['params']['model']} {row['params']['phase']} in {_case(row)}",
    figures=figures.llm,
)
