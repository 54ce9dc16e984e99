"""ollama's output, and explain's keywords about a model beside a file."""

from pathlib import Path

import pytest

import gpubench
from gpubench.core.errors import InputError
from tests.cards.test_models import LLAMA, saved
from tests.readers.test_outputs import FOLDER, text_of

OLLAMA = text_of("ollama.txt")
STATISTICS = OLLAMA[OLLAMA.index("total duration") : OLLAMA.index("$ ollama ps")]
BENCH = """| model | size | params | backend | ngl | test | t/s |
| --- | ---: | ---: | --- | --: | ---: | ---: |
| new 8B Q4_K - Medium | 4.20 GiB | 7.37 B | CUDA | 99 | tg128 | 120.00 ± 0.20 |
"""


def explained(folder, text, **keywords):
    (folder / "out.txt").write_text(text, encoding="utf-8")
    result = gpubench.explain(folder / "out.txt", **keywords)
    result.save(folder / "saved.json")
    # The shape in a model's file is not saved, so its figures cannot be judged again.
    again = "unknown" if isinstance(keywords.get("model"), Path) else result["verdict"]
    assert gpubench.explain(folder / "saved.json")["verdict"] == again
    return result["verdict"], {found["code"] for found in result["findings"]}


@pytest.mark.parametrize(
    ("old", "new", "verdict", "code"),
    [
        ("100% GPU", "48%/52% CPU/GPU", "fixable", "layers_on_cpu"),
        ("100% GPU", "100% CPU", "fixable", "layers_on_cpu"),
        ("56.20", "6.20", "unknown", "slow_tokens"),
        ("1850.00", "185.00", "unknown", "slow_tokens"),
        ("qwen3:8b", "mine:8b", "unknown", "unlisted_model"),
    ],
)
def test_what_is_wrong_in_ollamas_output(old, new, verdict, code, tmp_path):
    found, codes = explained(tmp_path, OLLAMA.replace(old, new))
    assert (found, code in codes) == (verdict, True)


def test_layers_on_the_cpu_are_suspected_only_without_ollamas_table(tmp_path):
    slow = OLLAMA.replace("56.20", "6.20")
    assert "layers_on_cpu" not in explained(tmp_path, slow)[1]
    assert "layers_on_cpu" in explained(tmp_path, slow.partition("$ ollama ps")[0])[1]


@pytest.mark.parametrize(
    ("model", "added"), [("qwen3:8b", ""), ("qwen3:4b", ", taken as qwen3-4b")]
)
def test_a_rate_names_the_model_that_it_was_judged_as(tmp_path, model, added):
    (path := tmp_path / "ollama.txt").write_text(OLLAMA)
    figures = [row["figure"] for row in gpubench.explain(path, model=model)["results"]]
    assert f"qwen3:8b, eval rate{added}" in figures


def test_a_short_or_a_cached_prompt_is_only_shown(tmp_path):
    short = OLLAMA.replace("740", "14").replace("1850.00", "90.00")
    assert explained(tmp_path, short)[0] == "normal"
    assert explained(tmp_path, OLLAMA + STATISTICS.replace("1850", "91850"))[0] == "normal"


def test_output_that_asks_for_a_model_takes_one(tmp_path):
    assert explained(tmp_path, STATISTICS, gpu="3060 12GB")[0] == "unknown"
    assert explained(tmp_path, STATISTICS, gpu="3060 12GB", model="qwen3:8b")[0] == "normal"
    assert explained(tmp_path, STATISTICS, gpu="3060 12GB+3070", model="qwen3:8b")[0] == "normal"
    assert "unlisted_model" in explained(tmp_path, BENCH, gpu=4090)[1]
    config = saved(tmp_path, LLAMA | {"num_hidden_layers": 29})
    assert explained(tmp_path, BENCH, gpu=4090, model=config) == ("normal", set())
    assert (
        explained(tmp_path, BENCH, gpu=4090, model=config, gpu_layers=5, host_gbps=50)[0]
        == "suspect"
    )


def test_a_model_that_cannot_be_the_outputs_is_refused(tmp_path):
    with pytest.raises(InputError, match="no tokens a second"):
        gpubench.explain(FOLDER / "clpeak.txt", model="qwen3:8b")
    with pytest.raises(InputError, match="several models"):
        explained(tmp_path, BENCH + BENCH.replace("new", "other"), model="qwen3:8b")


def test_a_chat_is_the_models_words_and_may_load_another(tmp_path):
    chat = f">>> why?\nThe build failed because of an illegal memory access.\n{STATISTICS}"
    assert explained(tmp_path, OLLAMA + chat + chat) == explained(tmp_path, OLLAMA)
    lost = ">>>\n[12.5] NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus.\n"
    assert explained(tmp_path, OLLAMA + lost)[0] == "faulty"
    larger = f">>> /load qwen3:14b\n{STATISTICS.replace('56.20', '31.00').replace('1850', '1000')}"
    assert explained(tmp_path, OLLAMA + larger)[0] == "normal"


@pytest.mark.parametrize(
    ("column", "cell", "verdict"),
    [("sm", "layer", "suspect"), ("sm", "graph", "normal"), ("dev", "CUDA1", "suspect")],
)
def test_only_cards_that_work_at_once_raise_the_limit(tmp_path, column, cell, verdict):
    cards = "".join(f"Device {n}: NVIDIA GeForce RTX 3090, compute capability 8.6\n" for n in "01")
    table = f"| model | size | params | backend | {column} | test | t/s |\n"
    table += f"| llama 8B Q4_K - Medium | 4.58 GiB | 8.03 B | CUDA | {cell} | tg128 | 330.00 |\n"
    assert explained(tmp_path, cards + table)[0] == verdict


def test_a_run_with_no_layer_on_the_card_earns_it_no_pass():
    run = {"gpu": 4090, "model": "llama-3.1-8b", "weights": "Q4_K_M", "tokens_per_s": 8}
    assert gpubench.explain(**run, gpu_layers=0)["verdict"] == "unknown"
    assert gpubench.explain(**run, gpu_layers=5)["verdict"] == "normal"


def test_unlike_cards_do_not_share_a_line_or_its_range(tmp_path):
    fast = text_of("llama_bench.txt")
    (tmp_path / "t").write_text(fast + fast.replace("4090", "3060").replace("150.00", "60.00"))
    assert "60 to 150" not in str(gpubench.explain(tmp_path / "t"))
