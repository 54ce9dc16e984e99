"""The command `llm`. test_decoder.py tests the decoder's answers."""

import json
import re
from pathlib import Path

import pytest

import gpubench
from gpubench.cards import card, llm_memory, models
from gpubench.cli import main
from gpubench.core.errors import InputError
from gpubench.judge import tokens
from gpubench.judge.figure import Figure
from gpubench.measure.runner import Runner
from tests.report.test_files import recorded

TINY = Path(__file__).parents[1] / "data/tiny_llama.json"


@pytest.fixture(autouse=True)
def no_rest(monkeypatch):
    monkeypatch.setattr("gpubench.commands.llm.REST_S", 0)


def changed(tmp_path, **keys):
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(TINY.read_text()) | keys))
    return path


def cases_of(result):
    keys = ("weights", "batch", "context", "phase")
    return [tuple(row["params"][key] for key in keys) for row in result["results"]]


def test_rates_follow_from_the_times(gpu):
    decode, prefill = gpubench.llm(TINY, batch=3, context=10, reps=2)["results"]
    assert decode["tokens_per_s"] == pytest.approx(3 / decode["median_s"])
    assert prefill["tokens_per_s"] == pytest.approx(30 / prefill["time_to_first_token_s"])
    assert sum(decode["parts_s"].values()) == pytest.approx(decode["median_s"])
    weights = 2 * (128 * (256 + 128) + 3 * 128 * 128) + 96 * 128
    assert decode["bytes"] == 2 * weights + 3 * 2 * 2 * 2 * 64 * 14.5
    for row in (decode, prefill):
        assert row["check"]["passed"]
        assert row["gbps"] == pytest.approx(row["bytes"] / row["median_s"] / 1e9)


def test_a_mixture_of_experts_reads_only_those_that_are_chosen(gpu, tmp_path):
    sizes = {"moe_intermediate_size": 60, "shared_expert_intermediate_size": 128}
    path = changed(tmp_path, model_type="qwen2_moe", num_experts=8, num_experts_per_tok=2, **sizes)
    result = gpubench.llm(path, context=10, reps=1)
    decode, prefill = result["results"]
    weights = 2 * 128 * (256 + 128 + 8 + 3 * (128 + 2 * 64)) + 96 * 128
    assert decode["bytes"] == 2 * weights + 2 * 2 * 2 * 64 * 14.5
    assert prefill["bytes"] > 1.5 * weights
    assert (result["model"]["experts"], result["model"]["active_experts"]) == (8, 2)
    text = " ".join(str(result).split())
    assert "expert_intermediate 60, run as 64" in text


@pytest.mark.parametrize(("name", "tflops"), [("V100 SXM2 32GB", 5), ("B200", 250)])
def test_a_card_whose_tensor_cores_the_decoder_lacks_is_not_called_slow(name, tflops):
    work = {"weights": "fp16", "context": 512, "layers": 32, "flops": 7e12, "bytes": 15e9}
    rate = 512 * tflops / 7
    figure = Figure("own_prefill", None, card.named(name).candidates[0]).of(
        "own_prefill", rate, "", **work
    )
    assert rate / 10 < tokens.own(figure).low < rate


def test_it_needs_no_cublas(standin, monkeypatch):
    monkeypatch.setenv("STANDIN_FAIL", "cublasLtCreate:1")
    rows = gpubench.llm(TINY, batch=2, context=20, reps=1)["results"]
    assert [row["check"]["passed"] for row in rows] == [True, True]


def test_lists_sweep(standin):
    result = gpubench.llm(TINY, weights=["int4", "FP16"], batch="1:2", context=4, reps=1)
    assert cases_of(result) == [
        (weights, batch, 4, phase)
        for weights in ("int4", "fp16")
        for batch in (1, 2)
        for phase in ("decode", "prefill")
    ]


def test_a_card_without_bf16_runs_fp16_and_says_so(standin, monkeypatch):
    monkeypatch.setenv("STANDIN_CAPABILITY", "75")
    result = gpubench.llm(TINY, weights=["bf16", "fp16"], context=4, reps=1)
    assert [case[0] for case in cases_of(result)] == ["fp16", "fp16"]
    assert "no_bf16" in [found["code"] for found in result["findings"]]


def test_a_format_in_the_name_that_was_not_run_is_named(standin, tmp_path):
    path = changed(tmp_path).rename(tmp_path / "tiny-int4.json")
    assert "give weights as int4" in " ".join(str(gpubench.llm(path, context=4, reps=1)).split())


def test_sizes_that_are_padded_are_named(standin, tmp_path):
    result = gpubench.llm(changed(tmp_path, vocab_size=99), context=4, reps=1)
    assert "vocab 99, run as 104" in " ".join(str(result).split())


@pytest.mark.parametrize(
    ("gigabytes", "weights", "name"),
    [
        (80, "bf16", "llama-3.1-8b"),
        (15.5, "bf16", "llama-2-7b"),
        (8, "bf16", "llama-3.2-3b"),
        (8, "int4", "llama-3.1-8b"),
        (4, "bf16", "llama-3.2-1b"),
    ],
)
def test_the_default_is_the_largest_llama_that_fits(standin, monkeypatch, gigabytes, weights, name):
    def refuse(runner, benchmark, params, *rest, **more):
        raise InputError(params["model"])

    monkeypatch.setattr(Runner, "free_bytes", lambda _: gigabytes * 1e9)
    monkeypatch.setattr(Runner, "measure", refuse)
    with pytest.raises(InputError, match=f"^{name}$"):
        gpubench.llm(weights=weights)


def test_heads_that_cannot_share_their_keys_evenly_are_refused(standin, tmp_path):
    path = changed(tmp_path, num_attention_heads=4, num_key_value_heads=3)
    with pytest.raises(gpubench.UnsupportedError, match="number of heads"):
        gpubench.llm(path, context=4, reps=1)


def test_what_does_not_fit_is_refused_before_allocating(standin, monkeypatch):
    monkeypatch.setattr(Runner, "free_bytes", lambda _: 12e9)
    monkeypatch.setenv("STANDIN_FAIL", "cudaMalloc:999")
    with pytest.raises(gpubench.OutOfMemoryError, match=r"needs 16\.\d GB.*12\.0 GB free.*int8"):
        gpubench.llm("Llama 3.1 8B")


def test_in_a_sweep_what_does_not_fit_is_a_row(standin, monkeypatch):
    monkeypatch.setattr(Runner, "free_bytes", lambda _: 1e9)
    rows = gpubench.llm(TINY, context=[4, 2**24], reps=1)["results"]
    assert [row["status"] == "ok" for row in rows] == [True, True, False, False]
    assert "needs" in rows[-1]["reason"]


def test_ctrl_c_keeps_the_rows_so_far(standin, monkeypatch):
    measure = Runner.measure

    def until_second_case(runner, name, params, *rest, **more):
        if params["batch"] == 2:
            raise KeyboardInterrupt
        return measure(runner, name, params, *rest, **more)

    monkeypatch.setattr(Runner, "measure", until_second_case)
    result = gpubench.llm(TINY, batch=[1, 2], context=4, reps=1)
    assert result["interrupted"]
    assert len(result["results"]) == 2


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"weights": "Q4_K_M"}, "one of bf16, fp16, int8, int4.*llm-estimate.*takes others"),
        ({"batch": 65}, "batch.*64"),
        ({"context": 0}, "context"),
        ({"batch": range(1, 65), "context": [1, 2]}, "128 cases"),
    ],
)
def test_bad_input_is_refused_without_a_gpu(no_gpu, keywords, words):
    with pytest.raises(InputError, match=words):
        gpubench.llm(**keywords)


def test_with_no_gpu_it_points_to_the_estimate(no_gpu, capsys):
    assert main(["llm"]) == 3
    assert "llm-estimate" in capsys.readouterr().err


def test_a_diff_is_in_tokens_a_second_and_names_each_case():
    old, new = recorded("llm_sweep"), recorded("llm_sweep")
    new["results"][0]["tokens_per_s"] /= 2
    result = gpubench.diff(old, new)
    cells = "llama-3.2-1b decode in bf16, batch 1, context 512", "slower", "1064", "532.2 tokens/s"
    assert re.search("</td><td[^>]*>".join(cells) + "</td>", result._repr_html_())


def test_a_sweep_has_a_gap_between_its_tables():
    assert re.search(r"GB\n\n  Weights .* Prefill", str(recorded("llm_sweep")))


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["qwen2.5-0.5b", "gemma-3-1b", "phi-3-mini"])
def test_other_families_run_in_the_memory_that_was_foreseen(name):
    result = gpubench.llm(name, weights=["bf16", "int4"], batch=[1, 5], context=300, reps=1)
    for row in result["results"]:
        assert row["check"]["passed"]
        params = row["params"]
        weights = models.FORMATS[params["weights"]]
        run = llm_memory.Run(models.find(name), weights, batch=params["batch"], context=300)
        needed = run.needed_bytes
        assert row["memory_bytes"] < needed
