"""Estimating a language model's fit and speed, and judging a typed figure."""

import json

import pytest

import gpubench
from benchmarks import llm_fit
from gpubench.cards import datasheets, llm_memory, llm_speed, models
from gpubench.cards.card import Card, of_datasheet
from gpubench.cli import main
from gpubench.judge.tokens import OF_RUN
from tests.cards.test_models import LLAMA, saved
from tests.report.test_files import HOSTILE, Page

CASE = {"model": "llama-3.1-8b", "gpu": 4090, "weights": "Q4_K_M"}


def estimate(**changes):
    return gpubench.llm_estimate(**CASE | changes)


def codes(result):
    return [found["code"] for found in result["findings"]]


def test_the_constants_are_the_fit_and_predict_cards_that_it_leaves_out():
    known = list(llm_fit.figures())
    assert llm_fit.fit(known) == pytest.approx(llm_speed.FITTED, rel=0.01)
    assert llm_fit.speeds_hold()


def test_sizes_are_those_of_the_published_files():
    assert llm_fit.sizes_hold()


def test_every_published_figure_fits_and_is_no_fault():
    for row in llm_fit.rows("llm_speeds.csv") + llm_fit.rows("llm_split_speeds.csv"):
        case = {key: row[key] for key in ("model", "weights", *OF_RUN) if row.get(key)}
        case["gpu"] = f"{row.get('cards', 1)}x {row['gpu']}"
        assert gpubench.llm_estimate(**case)["fits"], case
        verdict = gpubench.explain(**case, tokens_per_s=row["tokens_per_s"])["verdict"]
        assert verdict in ("normal", "unknown"), case


@pytest.mark.parametrize("batch", [1, 4096])
@pytest.mark.parametrize("name", ["smollm2-135m", "qwen3-30b-a3b"])
def test_on_any_card_the_range_is_narrow_and_under_the_limit(name, batch):
    for sheet in (None, *datasheets.table()):
        chip = sheet and of_datasheet(sheet).chip
        card = Card("", sheet, chip, (sheet and sheet.gbps) or 500)
        run = llm_memory.Run(models.find(name), models.read_weights("bf16"), (card,), batch, 16)
        rate, low, high = llm_speed.decode(run)
        assert 0 < low < rate <= high <= min(2.5 * low, *llm_speed.limits(run).values())


def test_the_limit_counts_the_kv_cache_and_then_meets_the_arithmetic():
    long = estimate(weights="bf16", context="32k")
    assert long["limit_tokens_per_s"] == pytest.approx(1008e9 / (15.01e9 + 2**32), rel=1e-3)
    assert long["tokens_per_s"] < 0.85 * estimate(weights="bf16")["tokens_per_s"]
    many = estimate(gpu="H200", weights="bf16", batch=2048, context=8)
    assert (long["bound"], many["bound"]) == ("memory", "arithmetic")
    assert many["limit_tokens_per_s"] == pytest.approx(989e12 / 15.01e9, rel=1e-2)


def test_the_longest_context_fits_and_no_longer_one_does():
    longest = estimate(batch=4)["max_context"]
    full, over = (estimate(batch=4, context=longest + more) for more in (0, 1))
    assert (full["fits"], over["fits"], over["tokens_per_s"]) == (True, False, None)
    assert "tight_fit" in codes(full)
    assert (
        f"a context of {longest:,}, a batch of 3, a q8_0 KV cache, Q3_K_M"
        in over["findings"][0]["advice"]
    )


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"gpu": "RTX 3060", "weights": "bf16"}, "with Q8_0 weights or 16.7 GB"),
        ({"model": "llama-3.3-70b"}, "would fit with IQ2_XS weights or 43.3 GB"),
    ],
)
def test_weights_that_do_not_fit(changes, advice):
    result = estimate(**changes)
    assert (result["fits"], result["max_context"], codes(result)[0]) == (False, 0, "does_not_fit")
    assert advice in result["findings"][0]["advice"]


def test_a_cache_of_4_bits_is_offered_where_8_do_not_fit():
    result = estimate(gpu="RTX 3060", weights="Q8_0", context="64k")
    assert "a q4_0 KV cache" in result["findings"][0]["advice"]


def test_a_limit_says_when_it_assumes_the_fastest_host():
    given = {"gpu": "4090", "model": "llama3.3:70b", "gpu_layers": 40, "tokens_per_s": 2}
    assert "host_gbps" in gpubench.explain(**given)["checks"][0]["basis"]
    assert "host_gbps" not in gpubench.explain(**given, host_gbps=90)["checks"][0]["basis"]


def test_active_weights_set_the_speed_and_all_of_them_the_fit():
    experts, dense = estimate(model="qwen3-30b-a3b"), estimate(model="qwen3-32b")
    assert experts["tokens_per_s"] > 3 * dense["tokens_per_s"]
    assert experts["memory_bytes"] == pytest.approx(dense["memory_bytes"], rel=0.1)
    assert codes(experts) == ["mixture_of_experts"]


@pytest.mark.parametrize(
    ("changes", "code", "values"),
    [
        ({"gpu": "DGX Spark"}, "shared_memory", {"fits": True}),
        ({"gpu": "Tesla P10"}, "unrated_card", {"tokens_per_s": None, "limit_tokens_per_s": None}),
        ({"gpu": "4090 laptop"}, "rough_estimate", {}),
        ({"gpu": "A100 80GB"}, "assumed_card", {}),
        ({"gpu": "RTX 4090 48GB", "model": "llama-3.3-70b"}, "assumed_card", {"fits": True}),
        ({"model": "llama3.1:8b-q8_0"}, "other_weights", {}),
        ({"model": "Qwen3-32B-UD-Q4_K_XL.gguf", "weights": "bf16"}, "other_weights", {}),
        ({"model": "qwen2.5-32b", "weights": "AWQ"}, "not_gguf", {"fits": True}),
        ({"model": "llama-2-7b", "context": "8k"}, "long_context", {}),
        ({"weights": "fp8"}, "not_gguf", {}),
        ({"weights": None}, "assumed_weights", {}),
    ],
)
def test_doubts_are_named(changes, code, values):
    result = estimate(**changes)
    assert code in codes(result)
    assert values.items() <= result.items()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--gpu Radeon 7900", "not a listed card"),
        ("--gpu A100 MIG 1g.10gb", "unknown share of a card"),
        ("--gpu 4090 --weights q4", "weights must be one of"),
        ("--gpu 0x3090", "no clear count of cards"),
        ("--gpu 3090 3090", "no clear count of cards"),
        ("--gpu 2x3090 x2", "no clear count of cards"),
        ("--gpu T4,T4", "no clear count of cards"),
        ("--gpu 3090+", "no clear count of cards"),
        ("--gpu five 3090", "not a listed card"),
        ("--gpu 17x3090", "over 16 cards"),
        ("--gpu DGX Spark --gpu-layers 5", "make no room"),
        ("--gpu 4090 --kv q3", "kv must be one of"),
        ("--gpu 4090 --split row", "split must be one of layer, tensor"),
        ("--gpu 4090 --cpu-moe-layers all", "has no experts"),
        ("--gpu 4090 --host-gbps 0", "host_gbps must be"),
        ("--gpu 4090 --batch 0", "batch must be a whole number from 1 to 4,096"),
        ("--gpu 4090 --context 99m", "context must be a whole number"),
    ],
)
def test_bad_input_is_status_2(words, cause, capsys):
    assert main(["llm_estimate", "llama-3.1-8b", *words.split()]) == 2
    assert cause in capsys.readouterr().err


def test_the_command_takes_names_of_several_words_and_its_rows_hold_the_range(capsys):
    words = "llm-estimate Llama 3.1 8B --gpu RTX 4090 --weights q4_k_m --json"
    assert main(words.split()) == 0
    result = estimate()
    assert json.loads(capsys.readouterr().out) | {"created": 0} == result | {"created": 0}
    assert result.rows()[0]["range_tokens_per_s.high"] == result["range_tokens_per_s"][1]


def test_an_output_does_not_replace_the_models_config(tmp_path, capsys):
    config = str(saved(tmp_path, LLAMA))
    assert main(["llm-estimate", str(tmp_path), "--gpu", "4090", "-o", config]) == 2
    assert "may be part of the input" in capsys.readouterr().err


def test_a_folders_name_stays_text(tmp_path):
    folder = tmp_path / HOSTILE.replace("/", "")
    folder.mkdir()
    page = Page(estimate(model=saved(folder, LLAMA))._repr_html_())
    assert "<img src=x" in page.text
    assert "img" not in dict(page.tags)


@pytest.mark.parametrize(
    ("given", "verdict", "code"),
    [
        ({"tokens_per_s": "130 tok/s"}, "normal", None),
        ({"tokens_per_s": "128.3 ± 0.4 tk/s"}, "normal", None),
        ({"tokens_per_s": 40, "batch": 32}, "unknown", "slow_tokens"),
        ({"tokens_per_s": 205}, "normal", None),
        ({"tokens_per_s": 900}, "suspect", "above_token_limit"),
        ({"tokens_per_s": 900, "batch": 8}, "normal", None),
        ({"tokens_per_s": 110, "batch": 8}, "unknown", "slow_tokens"),
        ({"tokens_per_s": 30, "batch": 8}, "fixable", "layers_on_cpu"),
        ({"tokens_per_s": 70}, "unknown", "slow_tokens"),
        ({"tokens_per_s": 70, "context": "48k"}, "normal", None),
        ({"tokens_per_s": 9}, "fixable", "layers_on_cpu"),
        ({"tokens_per_s": 2, "model": "llama-3.3-70b"}, "fixable", "layers_on_cpu"),
        ({"tokens_per_s": 19, "model": "llama-3.3-70b"}, "unknown", "does_not_fit"),
        (
            {"tokens_per_s": 90, "model": "llama3:8b-q8_0", "weights": None},
            "normal",
            None,
        ),
        ({"tokens_per_s": 90, "model": "llama3:8b-q8_0"}, "unknown", "other_weights"),
        ({"tokens_per_s": 90, "model": "qwen3:8b", "weights": None}, "unknown", "slow_tokens"),
        ({"tokens_per_s": 17, "model": "llama-3.3-70b", "gpu": "2x3090"}, "normal", None),
        ({"tokens_per_s": 60, "gpu": "3090+3060 Ti", "weights": "Q8_0"}, "normal", None),
        ({"tokens_per_s": 300, "gpu": "2x4090"}, "normal", None),
        ({"tokens_per_s": 300, "gpu": "2x4090", "split": "layer"}, "suspect", "above_token_limit"),
        ({"tokens_per_s": 14, "gpu_layers": 16}, "normal", None),
        ({"tokens_per_s": 2, "gpu_layers": 16}, "unknown", "slow_tokens"),
        ({"tokens_per_s": 60, "gpu_layers": 16, "host_gbps": 50}, "suspect", "above_token_limit"),
        ({"tokens_per_s": 40, "context": "128k", "weights": "Q8_0", "kv": "q8_0"}, "normal", None),
        ({"prefill_tokens_per_s": 5000, "gpu": 3090}, "normal", None),
        ({"prefill_tokens_per_s": 300, "gpu": 3090}, "unknown", "slow_tokens"),
        ({"tokens_per_s": 150, "gpu": "H100"}, "unknown", "assumed_card"),
        ({"tokens_per_s": 150, "gpu": "H100 PCIe"}, "normal", None),
        ({"tokens_per_s": 130, "weights": None}, "unknown", "no_ceiling"),
        ({"tokens_per_s": 130, "gpu": None}, "unknown", "no_ceiling"),
        ({"tokens_per_s": 130, "gpu": "Radeon 7900"}, "unknown", "unlisted_card"),
        ({"tokens_per_s": 130, "gpu": "A100 MIG 1g.10gb"}, "unknown", "mig_slice"),
        ({"tokens_per_s": 130, "gpu": "Tesla P10"}, "unknown", "unrated_card"),
        ({"tokens_per_s": 130, "on_battery": True, "gpu": "4090 laptop"}, "suspect", "on_battery"),
        ({}, "unknown", "not_used"),
    ],
    ids=str,
)
def test_a_typed_figure_is_judged_and_keeps_its_verdict_when_saved(given, verdict, code, tmp_path):
    result = gpubench.explain(**CASE | given)
    assert result["verdict"] == verdict
    assert code in (None, *codes(result))
    assert f"Verdict: {verdict}" in str(result)
    result.save(tmp_path / "r.json")
    again = gpubench.explain(tmp_path / "r.json")
    assert (again["verdict"], codes(again)) == (verdict, codes(result))


@pytest.mark.parametrize("rate", ["0", "-5", "nan", "fast"])
def test_a_rate_that_is_none(rate, capsys):
    assert main(["explain", "--gpu", "4090", "--tokens-per-s", rate]) == 2
    assert "tokens_per_s must be" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "weights", "is_other"),
    [
        (["llama-3.1-8b"], "bf16", False),
        (["Meta-Llama-3.1-8B-Instruct-Q4_K_M.gguf"], "Q4_K_M", False),
        (["Qwen/Qwen3-32B-AWQ"], "w4a16", False),
        (["gpt-oss-20b"], "MXFP4", False),
        (["llama3.1:8b-q8_0", "--weights", "bf16"], "bf16", True),
        (["Qwen3-32B-UD-Q4_K_XL.gguf"], "UD-Q4_K_XL", False),
        (["qwen3:8b"], "Q4_K_M", False),
    ],
    ids=str,
)
def test_the_format_in_a_name_is_the_default(words, weights, is_other, capsys):
    assert main(["llm-estimate", *words, "--gpu", "4090", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["params"]["weights"], "other_weights" in codes(result)) == (weights, is_other)


@pytest.mark.parametrize("ending", ["GGUF", "Q4", "IQ4_KS.gguf", "exl2-4.0bpw", "MLX-3bit", "FP4"])
def test_a_format_that_is_not_understood_is_refused(ending):
    with pytest.raises(gpubench.errors.InputError, match=r"the size of weights in .* is not known"):
        estimate(model=f"Qwen3-8B-{ending}", weights=None)


@pytest.mark.parametrize(
    "gpu", ["2x3090", "dual 3090", "RTX 3090 (x2)", "3090x2", "3090 + RTX 3090"]
)
def test_cards_split_by_layer_add_room_and_no_speed(gpu):
    result = estimate(gpu=gpu, model="llama-3.3-70b")
    assert (result["fits"], codes(result)) == (True, [])
    assert result["params"]["gpu"] == "2x NVIDIA GeForce RTX 3090"
    assert estimate(gpu=gpu)["tokens_per_s"] == pytest.approx(estimate(gpu=3090)["tokens_per_s"])


def test_unequal_cards_and_a_split_by_tensor():
    fast, both, slow = (estimate(gpu=gpu)["tokens_per_s"] for gpu in ("3090", "3090+3060", "3060"))
    assert 1 / both == pytest.approx(2 / 3 / fast + 1 / 3 / slow)
    by_split = [estimate(gpu="2x3090", model="qwen3-32b", split=s) for s in ("layer", "tensor")]
    assert 1.3 < by_split[1]["tokens_per_s"] / by_split[0]["tokens_per_s"] < 2


@pytest.mark.parametrize(
    ("model", "option", "step", "flag"),
    [("qwen3-32b", "gpu_layers", 1, "-ngl"), ("qwen3-30b", "cpu_moe_layers", -1, "--n-cpu-moe")],
)
def test_the_best_split_fits_and_one_more_layer_on_the_card_does_not(model, option, step, flag):
    result = estimate(model=model, gpu=3060)
    best = result["best_split"]
    at, over = (estimate(model=model, gpu=3060, **{option: best[option] + n}) for n in (0, step))
    assert (result["fits"], at["fits"], over["fits"]) == (False, True, False)
    assert (at["tokens_per_s"], at["host_bytes"]) == (best["tokens_per_s"], best["host_bytes"])
    assert at["memory_bytes"] + at["host_bytes"] == pytest.approx(result["memory_bytes"])
    assert f"{flag} {best[option]}" in str(result)
    assert "assumed_host" in codes(result)


@pytest.mark.parametrize("gpu", ["2x3090", "3090+3060", "3060+3090", "3x3060", "4x4060"])
@pytest.mark.parametrize("model", ["gpt-oss:120b", "qwen3:235b"])
def test_each_card_holds_its_layers_of_the_best_split(model, gpu):
    best = gpubench.llm_estimate(model, gpu=gpu)["best_split"]
    shape = models.find(model)
    sizes = models.sizes(shape, models.FORMATS[shape.weights])
    kept = [at >= best["cpu_moe_layers"] for at in range(shape.layers)]
    left = [(sizes.dense + has * sizes.experts) / shape.layers for has in kept] + [sizes.head]
    counts = best["flags"].partition("-ts ")[2].split(",")
    for name, count in zip(llm_memory.card_names(gpu), map(int, counts), strict=True):
        held, left = sum(left[:count]), left[count:]
        assert held + llm_memory.ENGINE_BYTES <= llm_memory.usable_bytes(
            llm_memory.card_named(name)
        )
    assert not left


def test_the_memory_of_two_cards_is_not_taken_for_each_ones():
    with pytest.raises(ValueError, match="each card's memory or the total"):
        estimate(gpu="2x 3090 (48GB)")
    two, refitted = estimate(gpu="2x 3090 24GB"), estimate(gpu="4090 48GB+4090 48GB")
    assert refitted["usable_bytes"] == pytest.approx(2 * two["usable_bytes"])


def test_a_bare_name_of_ollamas_is_its_latest():
    assert models.find("mistral-small") == models.find("mistral-small:latest")


def test_the_hosts_bandwidth_sets_the_speed_of_what_is_on_the_cpu():
    slow, fast = (estimate(gpu_layers=0, host_gbps=gbps) for gbps in (50, "100 GB/s"))
    assert fast["tokens_per_s"] == pytest.approx(2 * slow["tokens_per_s"])
    assert slow["prefill_tokens_per_s"] < estimate()["prefill_tokens_per_s"] / 3
    assert codes(slow) == []
    assert "Longest context" not in str(slow)


def test_the_cache_of_latent_attention_is_what_llama_cpp_logs():
    f16, q8_0 = (estimate(model="DeepSeek-R1", context="32k", kv=kv) for kv in ("fp16", "Q8_0"))
    assert (f16["kv_bytes"] / 2**20, q8_0["kv_bytes"] / 2**20) == (2196, 1166.625)


def test_ecc_takes_nothing_from_gddr7():
    usable = estimate(gpu="RTX PRO 6000 Server")["usable_bytes"]
    assert 0.98 * 97887 < usable / 2**20 < 97887


def test_a_figure_above_the_limit_is_not_called_impossible():
    text = " ".join(str(gpubench.explain(**CASE, tokens_per_s=900)).split())
    assert "Verdict: suspect, the number is too high for the setup that was given." in text
    assert "several cards" in text
    both = gpubench.explain(**CASE, tokens_per_s=900, tflops=9000, dtype="bf16")
    assert "cannot be right" in str(both)
