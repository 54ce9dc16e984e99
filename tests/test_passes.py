"""A pass is earned: what was lost, not paired, not checked or not possible is never one."""

import copy
import random
import statistics

import numpy as np
import pytest

import gpubench
from gpubench.analysis import readings
from gpubench.cli import main
from gpubench.commands.diff import noise
from gpubench.commands.kernel import expectation
from gpubench.errors import InputError, VerificationError
from gpubench.schema import finding
from tests.test_comparisons import slowed
from tests.test_files import RECORDED, recorded


def codes(result):
    return [found["code"] for found in result["findings"]]


def status(old, new, tmp_path, *flags):
    paths = [tmp_path / "old.json", tmp_path / "new.json"]
    for result, path in zip((old, new), paths, strict=True):
        result.save(path)
    return main(["diff", *map(str, paths), *flags])


def failed(row, reason):
    row |= dict.fromkeys(("samples_s", "median_s", "tflops", "gbps", "check"))
    row |= {"status": "unsupported", "reason": reason}


def with_samples(row, times_s):
    median_s = statistics.median(times_s)
    figures = {"samples_s": times_s, "median_s": median_s, "stdev_s": statistics.stdev(times_s)}
    return type(row)(row | figures | {"tflops": row["flops"] / median_s / 1e12})


@pytest.mark.parametrize(
    ("name", "index", "label"),
    [("idle-1", -1, "gpu sustain bf16"), ("kernel", 1, "gpu kernel twice fp32 block 256")],
)
def test_a_measurement_that_now_fails_is_a_regression(name, index, label, tmp_path, capsys):
    old, new = recorded(name), recorded(name)
    failed(new["results"][index], "wrong answer")
    assert gpubench.diff(old, new)["lost"] == [{"label": label, "reason": "wrong answer"}]
    assert status(old, new, tmp_path) == 1
    assert "1 lost, " in capsys.readouterr().out
    assert status(new, old, tmp_path) == 0


def test_a_lone_measurement_that_fails_is_lost_though_nothing_pairs():
    new = recorded("odd-size")
    failed(new, "no room")
    result = gpubench.diff(recorded("odd-size"), new)
    assert (result["regression"], result["lost"][0]["reason"]) == (True, "no room")


@pytest.mark.parametrize("with_cpu", [True, False])
def test_a_gpu_that_is_gone_is_a_regression(with_cpu, tmp_path):
    old = recorded("idle-1")
    old["results"] = [row for row in old["results"] if with_cpu or row["device"] != "cpu"]
    lost = gpubench.diff(old, recorded("hidden"))["lost"]
    assert [each["reason"].startswith("there is no GPU") for each in lost] == [True] * 20
    assert status(old, recorded("hidden"), tmp_path) == 1


@pytest.mark.parametrize(("name", "lost"), [("sweep", 1), ("peak", 1), ("breakeven", 0)])
def test_a_missing_row_is_lost_unless_the_kind_stops_by_the_clock(name, lost):
    new = recorded(name)
    new["results"].pop(0)
    result = gpubench.diff(recorded(name), new)
    assert (len(result["lost"]), len(result["only_in_old"])) == (lost, 1)


def test_a_card_that_has_become_faulty_at_the_same_speed_is_a_regression():
    new = recorded("idle-1")
    new["system"]["gpus"][0]["ecc_errors"]["uncorrected"] = 3
    new |= {key: gpubench.explain(new)[key] for key in ("verdict", "findings")}
    lost = gpubench.diff(recorded("idle-1"), new)["lost"]
    assert lost == [{"label": "the verdict", "reason": "it is now faulty (ecc_errors)"}]


@pytest.mark.parametrize("names", [("peak", "latency"), ("odd-size", "small-size"), ("spec",) * 2])
def test_with_nothing_paired_nothing_passes(names, tmp_path):
    old, new = map(recorded, names)
    assert gpubench.diff(old, new)["regression"] is None
    assert status(old, new, tmp_path) == 2


@pytest.mark.parametrize("launch", [{"grid": [7]}, {"block": [128]}, {"defines": {"N": "2"}}])
def test_one_kernel_launched_another_way_is_the_same_job(launch):
    old = recorded("kernel")
    del old["results"]
    new = slowed(old, 3)
    new["params"] |= launch
    assert [pair["change"] for pair in gpubench.diff(old, new)["results"]] == ["slower"]


def test_what_is_too_noisy_is_inconclusive_and_no_regression(tmp_path, capsys):
    old = with_samples(recorded("odd-size"), [1 + 0.2 * i for i in range(10)])
    assert status(old, slowed(old, 1.15), tmp_path) == 0
    assert "1 inconclusive;" in capsys.readouterr().out


def test_a_run_that_was_mostly_interrupted_is_not_the_same():
    old = with_samples(recorded("odd-size"), [1 + i / 1000 for i in range(10)])
    new = with_samples(old, [1, 1.001, 1.002, *[3] * 7])
    (pair,) = gpubench.diff(old, new)["results"]
    assert (pair["change"], pair["interrupted_samples"]) == ("inconclusive", 7)


@pytest.mark.parametrize("count", [5, 10, 30])
@pytest.mark.parametrize("spread", [0.01, 0.05])
@pytest.mark.parametrize("share", [0, 0.2, 0.4])
def test_false_alarms_are_rare_and_a_halving_is_caught(count, spread, share):
    rng, row = random.Random(count), dict(recorded("odd-size"))

    def run(time_s):
        delays = [rng.expovariate(1 / 3) * (i < share * count) for i in range(count)]
        return with_samples(row, [time_s * (rng.gauss(1, spread) + delay) for delay in delays])

    def alarms(new_s):
        changes = [noise.compare(run(1), run(new_s), 0.05)["change"] for _ in range(500)]
        return changes.count("slower") / len(changes)

    assert alarms(1) < 0.02
    assert alarms(2) >= 0.99


@pytest.mark.parametrize(("factor", "change"), [(1.5, "slower"), (1.1, "slower"), (1, "same")])
def test_a_sustained_load_is_compared_by_its_last_third(factor, change):
    old = gpubench.Result(recorded("idle-1")["results"][-1])
    new, third = copy.deepcopy(old), len(old["samples_s"]) // 3
    new["samples_s"][-third:] = [time_s * factor for time_s in new["samples_s"][-third:]]
    new["stdev_s"] = statistics.stdev(new["samples_s"])
    rates = [new["flops"] / time_s / 1e12 for time_s in new["samples_s"]]
    new |= readings.settling(new["times_s"], rates, [None] * len(rates), new["burst_tflops"])
    (pair,) = gpubench.diff(old, new)["results"]
    assert (pair["change"], pair["ratio"]) == (change, pytest.approx(1 / factor))


@pytest.mark.parametrize(("slow", "cards", "speed"), [(4, 8, 0.7), (2, 3, 0.8), (63, 64, 0.85)])
def test_slow_cards_are_found_even_as_the_majority(slow, cards, speed):
    card = recorded("idle-1")
    result = gpubench.fleet([slowed(card, 1 / speed)] * slow + [card] * (cards - slow))
    marked = [bool(row["outliers"]) for row in result["results"]]
    assert (result["verdict"], marked) == ("fixable", [True] * slow + [False] * (cards - slow))
    assert f"down to {speed:.0%} of the best" in result["findings"][0]["message"]


@pytest.mark.parametrize("benchmark", ["sustain", "bandwidth", "transfer"])
def test_a_card_that_lacks_a_figure_of_its_model_is_not_normal(benchmark):
    card = recorded("idle-2")
    for row in card["results"]:
        if row["benchmark"] == benchmark:
            failed(row, "out of memory")
    result = gpubench.fleet([recorded("idle-1"), card])
    assert (result["verdict"], codes(result)) == ("unknown", ["missing_figure"])
    assert result["findings"][0]["message"].endswith("for result 2 gpu:0.")


def test_a_fault_in_both_runs_is_named_and_fails_under_strict(tmp_path, capsys):
    card = recorded("idle-1")
    card["findings"].append(finding("wrong_answer", "It is wrong.", "Return it.", "faulty"))
    assert status(card, card, tmp_path) == 0
    assert "Both runs are faulty (wrong_answer)." in capsys.readouterr().out
    assert status(card, card, tmp_path, "--strict") == 1
    assert status(card, recorded("idle-1"), tmp_path, "--strict") == 0


def test_a_figure_that_cannot_be_right_is_not_the_best():
    card = recorded("idle-1")
    result = gpubench.fleet([card] * 3 + [slowed(card, 0.5) | {"verdict": "suspect"}])
    assert "slow_card" not in codes(result)


@pytest.mark.parametrize(
    "answer", [0.3, 0.0, 1, float("nan"), "wrong", "", [], np.ones(0, bool), np.ones(3), {}, [None]]
)
def test_only_flags_are_an_answer_from_expect(answer):
    with pytest.raises(InputError, match="no yes or no"):
        expectation.check(lambda x: answer, [np.ones(3)])


@pytest.mark.parametrize("answer", [True, np.True_, np.ones(3, bool), (True, np.ones(2, bool))])
def test_expect_passes_by_flags_that_are_all_true(answer):
    assert expectation.check(lambda x: answer, [np.ones(3)])["by"] == "function"
    with pytest.raises(VerificationError):
        expectation.check(lambda x: [answer, np.arange(2) > 0], [np.ones(3)])


@pytest.mark.parametrize("others", [1, 0])
@pytest.mark.parametrize("outliers", [1, 2])
def test_outliers_hide_no_wrong_values(others, outliers):
    right = np.full(1000 * outliers, others, np.float32)
    got = right + 1
    right[:outliers] = got[:outliers] = 1e9
    with pytest.raises(VerificationError):
        expectation.check({0: right}, [got])


@pytest.mark.parametrize("bias", [0, -20, -40])
def test_a_right_relu_of_a_matmul_passes(bias):
    a, b = np.random.default_rng(0).standard_normal((2, 256, 256), np.float32)
    right = np.maximum(a.astype(np.float64) @ b + bias, 0)
    assert expectation.check({0: right}, [np.maximum(a @ b + bias, 0)])["passed"]


def test_an_empty_array_checks_nothing():
    with pytest.raises(InputError, match="check nothing"):
        expectation.check({0: []}, [np.ones(0)])


def test_a_wrong_variant_is_a_finding():
    result = recorded("kernel")
    failed(result["results"][0], "wrong answer in args[0]")
    explained = gpubench.explain(result)
    assert (explained["verdict"], codes(explained)) == ("fixable", ["wrong_variant"])


@pytest.mark.parametrize(
    ("facts", "verdict", "code"),
    [
        ({"gbps": 1}, "unknown", "unexplained"),
        ({"transfer_gbps": 0.1}, "fixable", "slow_link"),
        ({"clock_mhz": 9000}, "suspect", "impossible_reading"),
        ({"clock_mhz": 2619}, "suspect", "impossible_reading"),
        ({"power_w": 5000}, "suspect", "impossible_reading"),
        ({"power_w": 700, "power_limit_w": 300}, "suspect", "impossible_reading"),
        ({"power_w": 3}, "suspect", "impossible_reading"),
        ({"power_limit_w": 2000}, "suspect", "impossible_reading"),
        ({"temp_c": 140}, "suspect", "impossible_reading"),
        ({"gpu": "Mystery", "clock_mhz": 9000}, "suspect", "impossible_reading"),
        ({"size": 1}, "suspect", "impossible_time"),
        ({"size": (1, 10**5, 10**5)}, "suspect", "impossible_time"),
        ({"transfer_gbps": 50, "buffer_bytes": 64}, "suspect", "impossible_time"),
        ({"dtype": None, "gbps": 3000}, "unknown", "no_ceiling"),
        ({"dtype": None, "clock_mhz": 1900}, "unknown", "no_ceiling"),
        ({"gpu": "Mystery", "reasons": "0x0"}, "unknown", "unlisted_card"),
    ],
)
def test_every_typed_figure_is_judged(facts, verdict, code):
    result = gpubench.explain(**{"gpu": "H100 SXM", "dtype": "bf16", "tflops": 700} | facts)
    assert (result["verdict"], codes(result)[0]) == (verdict, code)


def test_a_chip_without_ceilings_is_not_normal():
    result = recorded("idle-1")
    result["system"]["gpus"][0] |= {"compute_capability": "99.0", "name": "Future"}
    explained = gpubench.explain(result)
    assert (explained["verdict"], codes(explained)[0]) == ("unknown", "unknown_chip")


@pytest.mark.parametrize("benchmark", ["matmul", "bandwidth"])
def test_noisy_samples_are_named_on_the_cpu_too(benchmark):
    result = gpubench.load(RECORDED / "hidden.json")
    result["results"] = [row for row in result["results"] if row["benchmark"] == benchmark]
    for noise_share, named in ((0.01, False), (0.5, True)):
        for row in result["results"]:
            row["stdev_s"] = noise_share * row["median_s"]
        assert ("noisy_samples" in codes(gpubench.explain(result))) == named


def test_a_moment_of_load_is_not_normal(standin, brief):
    result = gpubench.sustain(0.001)
    assert result["verdict"] != "normal"
    assert "short_load" in codes(result)
