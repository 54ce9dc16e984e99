"""The core's decoder: its logits against NumPy's, its count of the work, and what it refuses."""

import time

import numpy as np
import pytest

import gpubench
from gpubench import _core
from tests import llama

TINY = {
    "layers": 3,
    "hidden": 64,
    "intermediate": 128,
    "heads": 4,
    "kv_heads": 2,
    "head_dim": 16,
    "vocab": 96,
}
MIXTURE = TINY | {"intermediate": 0, "experts": 6, "active_experts": 2, "expert_intermediate": 64}
ROUNDOFF = {"bf16": 2**-8, "fp16": 2**-11, "int8": 2**-11, "int4": 2**-11}


def run(params):
    return _core.run("llm", {"device": 0, "warmup": 0} | params)


def tokens_before_a_tie(shape, routed, count):
    """From two experts' scores within rounding on, the core may rightly give other logits."""
    for scores in routed:
        left_out, taken = np.sort(scores).T[-shape["active_experts"] - 1 :][:2]
        count = min([count, *np.flatnonzero(taken - left_out < 0.005)])
    return count


def assert_logits_match(shape, weights, batch, context, steps=3):
    found, ids = llama.core_logits(run, shape, weights, batch, context, steps)
    state = llama.state_dict(shape, weights)
    for sequence in {0, batch // 2, batch - 1}:
        routed = []
        logits = llama.logits(shape, state, ids[sequence], routed)
        expected = logits[context - 1 : tokens_before_a_tie(shape, routed, len(logits))]
        assert 0.5 < expected.std() < 2
        error = np.sqrt(((found[sequence, : len(expected)] - expected) ** 2).mean())
        assert error < 8 * ROUNDOFF[weights], (shape, weights, batch, context)


@pytest.mark.untimed
@pytest.mark.parametrize("weights", ROUNDOFF)
@pytest.mark.parametrize(("batch", "context"), [(1, 1), (1, 70), (3, 5)])
def test_the_logits_are_those_of_a_llama(gpu, weights, batch, context):
    shape = TINY | {"tied_embeddings": batch > 1, "rope_theta": 500.0, "norm_eps": 1e-3}
    assert_logits_match(shape, weights, batch, context)


@pytest.mark.untimed
@pytest.mark.parametrize("weights", ["fp16", "int4"])
@pytest.mark.parametrize(("batch", "context"), [(1, 1), (1, 3), (2, 2)])
@pytest.mark.parametrize("shared", [0, 128])
def test_the_logits_are_those_of_a_mixture(gpu, weights, batch, context, shared):
    assert_logits_match(MIXTURE | {"layers": 2, "intermediate": shared}, weights, batch, context)


@pytest.mark.parametrize("batch", [1, 2, 3, 5, 64])
@pytest.mark.parametrize(
    "shape", [TINY, MIXTURE | {"intermediate": 1024}], ids=["dense", "mixture"]
)
def test_an_h100_gets_kernels_that_take_its_jobs(standin, monkeypatch, shape, batch):
    """The stand-ins refuse a chain or a tiling that their kernels would not take."""
    monkeypatch.setenv("STANDIN_SHARED", str(228 << 10))
    monkeypatch.setenv("STANDIN_SMS", "132")
    monkeypatch.setenv("STANDIN_FAIL", "gb_launch_mma_linear:999")
    assert run(shape | {"weights": "bf16", "batch": batch, "context": 2})["check"]["passed"]


def test_one_token_goes_through_a_chain(standin, monkeypatch):
    monkeypatch.setenv("STANDIN_SHARED", str(228 << 10))
    monkeypatch.setenv("STANDIN_FAIL", "gb_launch_thin_linear:999")
    assert_logits_match(MIXTURE | {"layers": 2, "intermediate": 128}, "int4", 1, 1)


@pytest.mark.parametrize("setting", [("STANDIN_MPS", "1"), ("STANDIN_DRIVER", "12020")])
def test_no_block_waits_for_another_under_mps(standin, monkeypatch, setting):
    """The stand-in refuses a chain of several layers there. An older driver cannot be asked."""
    monkeypatch.setenv(*setting)
    monkeypatch.setenv("STANDIN_SHARED", str(228 << 10))
    assert_logits_match(MIXTURE | {"layers": 2, "intermediate": 128}, "int4", 1, 1)


@pytest.mark.parametrize("capability", [61, 75, 86])
@pytest.mark.parametrize(
    "shape", [TINY | {"intermediate": 1024}, MIXTURE], ids=["dense", "mixture"]
)
def test_cards_without_wgmma_get_kernels_that_they_have(standin, monkeypatch, capability, shape):
    monkeypatch.setenv("STANDIN_CAPABILITY", str(capability))
    monkeypatch.setenv("STANDIN_CODE", str(capability))
    monkeypatch.setenv("STANDIN_FAIL", "gb_launch_wgmma_linear:999")
    for phase in ("decode", "prefill"):
        given = {"weights": "int8", "phase": phase, "batch": 2, "context": 40}
        assert run(shape | given)["check"]["passed"]


def test_inputs_too_wide_for_shared_memory_go_to_another_kernel(standin):
    narrow = {"layers": 1, "hidden": 16, "weights": "fp16"}
    assert run(TINY | narrow | {"intermediate": 32_768})["check"]["passed"]
    assert run(MIXTURE | narrow | {"expert_intermediate": 16_384, "experts": 2})["check"]["passed"]


@pytest.mark.parametrize(("batch", "context"), [(1, 2049), (43, 50)])
def test_prompts_may_take_several_passes(gpu, batch, context):
    shape = {
        "layers": 1,
        "hidden": 16,
        "intermediate": 8,
        "heads": 1,
        "kv_heads": 1,
        "head_dim": 8,
        "vocab": 32,
    }
    assert_logits_match(shape, "fp16", batch, context, steps=1)


def width_step(seed):
    """Integer weights need widths in 64s. From seed 24 on all have them, and so run as a chain."""
    return 64 if seed >= 24 or [*ROUNDOFF][seed % 4].startswith("int") else 8


def random_case(seed):
    rng = np.random.default_rng(seed)

    def pick(*values):
        return values[rng.integers(len(values))]

    weights, step = [*ROUNDOFF][seed % 4], width_step(seed)
    head_dim = (64, 128, pick(8, 40, 80, 96), 256, 128)[seed % 5]
    kv_heads = pick(1, 2, 3) if head_dim % step == 0 else 8
    shape = {
        "layers": 2,
        "hidden": step * int(rng.integers(2, 1200 // step)),
        "intermediate": step * int(rng.integers(1, 2400 // step)),
        "heads": kv_heads * pick(1, 2, 4, 7),
        "kv_heads": kv_heads,
        "head_dim": head_dim,
        "vocab": 8 * int(rng.integers(4, 600)),
    }
    batch = (1, pick(2, 7, 9), 1, pick(17, 33, 64), 1, 13, 1, 8, 16)[seed // 4]
    return shape, weights, batch, int(rng.integers(1, 400 if batch < 16 else 90))


@pytest.mark.untimed
@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(36))
def test_random_models_give_the_logits_of_a_llama(seed):
    assert_logits_match(*random_case(seed))


@pytest.mark.untimed
@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(36))
def test_random_mixtures_pass_the_check(seed):
    shape, weights, batch, context = random_case(seed)
    rng = np.random.default_rng(seed)
    experts, step = int(rng.choice([2, 8, 60, 128, 1024])), width_step(seed)
    shape |= {
        "intermediate": shape["intermediate"] if seed % 3 == 0 else 0,
        "experts": experts,
        "active_experts": min(experts, int(rng.choice([1, 2, 6, 8, 32]))),
        "expert_intermediate": step * int(rng.integers(1, 400 // step)),
    }
    given = shape | {"weights": weights, "batch": batch, "context": context}
    for phase in ("decode", "prefill"):
        assert run(given | {"phase": phase})["check"]["passed"]


@pytest.mark.untimed
@pytest.mark.gpu
@pytest.mark.parametrize("weights", ["bf16", "int4"])
@pytest.mark.parametrize(
    "change",
    [
        {"intermediate": 131_072},
        {"hidden": 20_480},
        {"vocab": 600_008, "hidden": 256, "batch": 2},
        {"head_dim": 128, "context": 9000},
        {"hidden": 4096, "intermediate": 14_272, "context": 500},
    ],
    ids=["wider than shared memory", "a wide norm", "many rows", "the most splits", "half units"],
)
def test_extreme_shapes_pass_the_check(weights, change):
    for phase in ("decode", "prefill"):
        assert run(TINY | {"weights": weights, "phase": phase, "context": 70} | change)["check"][
            "passed"
        ]


def test_each_sample_of_a_prefill_has_its_rest(standin):
    started = time.monotonic()
    sampling = {"warmup": 1, "reps": 2, "rest_s": 0.2}
    result = run(TINY | {"weights": "fp16", "phase": "prefill"} | sampling)
    assert time.monotonic() - started >= 0.6
    assert len(result["samples_s"]) == 2


@pytest.mark.parametrize("weights", ["bf16", "int4"])
def test_the_work_is_counted(standin, weights):
    layer = 64 * (64 + 2 * 32) + 64 * 64 + 3 * 64 * 128
    head, bits = 96 * 64, {"bf16": 16, "int4": 4.25}[weights]
    given = TINY | {"weights": weights, "batch": 2, "context": 5}
    decode = run(given | {"steps": 2})
    assert decode["flops"] == 2 * (2 * 2 * (3 * layer + head) + 3 * 4 * 64 * (6 + 7))
    assert decode["bytes"] == 2 * (3 * layer + head) * bits / 8 + 2 * 3 * 4 * 32 * (6 + 7)
    prefill = run(given | {"phase": "prefill"})
    assert prefill["flops"] == 2 * (2 * (5 * 3 * layer + head) + 3 * 4 * 64 * (1 + 2 + 3 + 4 + 5))


@pytest.mark.parametrize("context", [1, 3, 9])
def test_only_the_experts_that_were_chosen_are_counted(gpu, context):
    shape = MIXTURE | {"experts": 16}
    routed = []
    llama.logits(shape, llama.state_dict(shape, "fp16"), llama.prompt(shape, 0, context), routed)
    read = sum(len(np.unique(np.argsort(scores)[:, -2:])) for scores in routed)
    dense, expert, head = 64 * (64 + 2 * 32) + 64 * 64 + 16 * 64, 3 * 64 * 64, 96 * 64
    result = run(shape | {"weights": "fp16", "phase": "prefill", "context": context})
    assert result["bytes"] == 2 * (3 * dense + read * expert + head) + 3 * 4 * 32 * context
    attention = 3 * 4 * 64 * context * (context + 1) / 2
    assert result["flops"] == 2 * (context * 3 * (dense + 2 * expert) + head) + attention


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"hidden": 72, "weights": "int4"}, "hidden size must be a multiple of 64, not 72"),
        ({"head_dim": 264}, "head size must be from 1 to 256"),
        ({"kv_heads": 3}, "number of heads must be a multiple of 3"),
        ({"intermediate": 0}, "intermediate size must be from 1"),
        (MIXTURE | {"experts": 1}, "at least 2 experts"),
        (MIXTURE | {"experts": 1025}, "number of experts must be from 1 to 1024"),
        (MIXTURE | {"active_experts": 7}, "experts for a token must be from 1 to 6"),
    ],
)
def test_a_shape_that_the_kernels_lack_is_refused(standin, change, words):
    with pytest.raises(gpubench.UnsupportedError, match=words):
        run(TINY | change)
