"""A whole decoder's tokens a second, beside PyTorch's linear layers alone in a CUDA graph."""

import statistics
import sys
import time

import torch
from peers import REST_S, Targets, burst_s, header, row

import gpubench
from gpubench.cards import models

LARGE, SMALL, MIXTURE = "llama-3.1-8b", "llama-3.2-1b", "qwen3-30b-a3b"
PROMPT, HOLD_CYCLES = 512, 2_000_000


def rested_s(call):
    """As a sample of gpubench's prefill: one call after a rest, queued while the stream is held."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda.synchronize()
    time.sleep(REST_S)
    torch.cuda._sleep(HOLD_CYCLES)
    start.record()
    call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3


def linear_layers_s(name, tokens, head_tokens):
    """PyTorch's time for the matmuls of one pass, with nothing between them."""
    model = models.find(name)
    queries, keys = model.heads * model.head_dim, model.kv_heads * model.head_dim
    layer = [
        (queries + 2 * keys, model.hidden, tokens),
        (model.hidden, queries, tokens),
        (2 * model.intermediate, model.hidden, tokens),
        (model.hidden, model.intermediate, tokens),
    ]
    shapes = [*layer * model.layers, (model.vocab, model.hidden, head_tokens)]
    on_gpu = {"dtype": torch.bfloat16, "device": "cuda"}
    inputs = {(k, n): torch.randn(n, k, **on_gpu) for _, k, n in shapes}
    pairs = [
        (inputs[k, n], torch.empty(m, k, **on_gpu).uniform_(-0.03, 0.03)) for m, k, n in shapes
    ]

    def run():
        for x, weights in pairs:
            torch.nn.functional.linear(x, weights)

    run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    if tokens < PROMPT:
        return burst_s(graph.replay, 1, reps=5)
    graph.replay()
    return statistics.median(rested_s(graph.replay) for _ in range(5))


def peer(name, tokens, head_tokens=None):
    rate = tokens / linear_layers_s(name, tokens, head_tokens or tokens)
    torch.cuda.empty_cache()
    return rate


def measure(name, torch_rates=(None, None), **options):
    decode, prefill = gpubench.llm(name, **options)["results"]
    params = decode["params"]
    cells = []
    for own, other in zip((decode, prefill), torch_rates, strict=True):
        rate = own["tokens_per_s"]
        cells += [f"{rate:.0f}", f"{share(own):.1f}% of {own['bound']}"]
        cells += [f"{rate / other:.3f} of {other:.0f}" if other else ""]
    row(name, params["weights"], params["batch"], params["context"], *cells)
    return decode, prefill


def share(measured):
    return measured["ceiling"]["percent_of_rated"]


def main():
    targets = Targets()
    of_phase = ("Roof", "To PyTorch")
    header("Model", "Weights", "Batch", "Context", "Decode", *of_phase, "Prefill", *of_phase)
    one, prompt, last_only = peer(LARGE, 1), peer(LARGE, PROMPT), peer(LARGE, PROMPT, 1)
    decode, prefill = measure(LARGE, (one, prompt))
    targets.at_least("8B bf16 decode over PyTorch", decode["tokens_per_s"] / one, 1.02)
    targets.at_least("8B bf16 decode, % of bandwidth", share(decode), 83)
    targets.at_least("8B bf16 prefill over PyTorch", prefill["tokens_per_s"] / prompt, 0.95)
    targets.at_least("8B at 16k, % of bandwidth", share(measure(LARGE, context="16k")[0]), 75)
    for batch, least in ((16, 2650), (64, 8800)):
        rate = measure(LARGE, (peer(LARGE, batch), None), batch=batch)[0]["tokens_per_s"]
        targets.at_least(f"8B bf16 decode, batch {batch}", rate, least)
    measure(LARGE, weights="int8")
    for batch, least in ((1, 600), (4, 2200), (16, 7000), (64, 13_000)):
        decode, int4_prefill = measure(LARGE, weights="int4", batch=batch)
        targets.at_least(f"8B int4 decode, batch {batch}", decode["tokens_per_s"], least)
        if batch == 1:
            targets.at_least("8B int4 prefill", int4_prefill["tokens_per_s"], 40_000)
    small = measure(SMALL, (peer(SMALL, 1), peer(SMALL, PROMPT)))[0]
    targets.at_least("1B bf16 decode, % of bandwidth", share(small), 72)
    targets.at_least("mixture bf16 decode, % of bandwidth", share(measure(MIXTURE)[0]), 65)
    rate = measure(MIXTURE, weights="int4")[0]["tokens_per_s"]
    targets.at_least("mixture int4 decode", rate, 600)
    measure(MIXTURE, weights="int4", batch=16)
    ratio = prefill["tokens_per_s"] / last_only
    print(f"\nIf PyTorch too gives only the last token its logits, 8B's prefill is {ratio:.3f}x.")
    started = time.perf_counter()
    gpubench.llm()
    targets.at_most("the default run, s", time.perf_counter() - started, 10)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
