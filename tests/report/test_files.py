"""Saving, loading and showing results, with ones that an H100 gave."""

import codecs
import csv
import json
from html.parser import HTMLParser
from pathlib import Path

import pandas
import pytest
from markdown_it import MarkdownIt

import gpubench
from gpubench.cli import main
from gpubench.core import kinds
from gpubench.report import reader

# Files of schema 1. Every later version must open them, so they are never rewritten.
RECORDED = Path(__file__).parents[1] / "data/h100"
NAMES = sorted(path.stem for path in RECORDED.glob("*.json"))
UNPLOTTED = ("hardware", "links")  # one card has no links
HOSTILE = "=1+1 <img src=x onerror=a()> [a](http://b) **c** | $d$ \x1b[31m [red]e\n# f"


def recorded(name):
    return gpubench.load(RECORDED / f"{name}.json")


def test_the_rows_of_an_explained_result_hold_its_figures():
    whole, decode, prefill = gpubench.explain(recorded("llm")).rows()
    assert whole["verdict"] == "normal"
    assert [round(row["value"]) for row in (decode, prefill)] == [195, 45873]
    assert decode["low"] < decode["value"] < decode["high"]
    assert not any(key.startswith("source") for key in whole)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("name", NAMES)
def test_every_recorded_result_opens_whole_and_saves_in_every_format(name, tmp_path):
    result = recorded(name)
    assert result == json.loads((RECORDED / f"{name}.json").read_text())
    for suffix in ("json", "CSV", "md", "html"):
        result.save(tmp_path / f"r.{suffix}")
    assert gpubench.load(tmp_path / "r.json") == result
    frame = pandas.DataFrame(result.rows())
    assert (
        len(frame)
        == len(result.get("results", [result])) + len([*kinds.of(result).more_rows(result)])
        == len(pandas.read_csv(tmp_path / "r.CSV"))
    )
    assert Page(result._repr_html_()).tags
    assert max(map(len, str(result).splitlines())) <= 80
    if name not in UNPLOTTED:
        assert result.plot()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "verdict", "code"),
    [
        ("idle-1", "normal", "power_cap"),
        ("shared", "fixable", "shared_gpu"),
        ("odd-size", "fixable", "misaligned_shape"),
        ("small-size", "fixable", "small_problem"),
        ("power-cap", "normal", "power_cap"),
    ],
)
def test_staged_faults_are_named_from_the_readings_alone(name, verdict, code):
    result = recorded(name)
    result.update(findings=[], verdict=None)
    explained = gpubench.explain(result)
    assert (explained["verdict"], explained["findings"][0]["code"]) == (verdict, code)


@pytest.mark.parametrize(
    ("name", "code"), [("tf32-override", "tf32_as_fp32"), ("hidden", "no_gpu")]
)
def test_explain_keeps_what_a_file_says_of_its_environment(name, code, capsys):
    assert main(["explain", str(RECORDED / f"{name}.json"), "--json"]) == 0
    explained = json.loads(capsys.readouterr().out)
    assert (explained["verdict"], explained["findings"][0]["code"]) == ("fixable", code)


@pytest.mark.parametrize("name", ["idle-1", "shared"])
def test_a_checkup_fits_one_screen(name):
    assert len(str(recorded(name)).splitlines()) <= 28


def test_the_report_is_self_contained_with_the_verdict_first(tmp_path):
    recorded("shared").save(tmp_path / "r.html")
    text = (tmp_path / "r.html").read_text()
    links = [
        value
        for _, given in Page(text).tags
        for key, value in given.items()
        if key in ("src", "href")
    ]
    assert len(links) == 7
    assert all(link.startswith("data:") for link in links)
    assert text.index("Verdict: fixable") < text.index("<img") < text.index("<table")


def test_names_stay_text(tmp_path):
    result = recorded("odd-size")
    result["device_name"] = result["findings"][0]["message"] = result["ladder"][0]["step"] = HOSTILE
    for suffix in ("csv", "md", "html"):
        result.save(tmp_path / f"r.{suffix}")
    shown = HOSTILE.replace("\x1b", r"\x1b").replace("\n", r"\n")
    markdown = MarkdownIt("commonmark").enable("table").render((tmp_path / "r.md").read_text())
    for text in (markdown, result._repr_html_(), (tmp_path / "r.html").read_text()):
        page = Page(text)
        assert shown in page.text
        assert not [tag for tag, given in page.tags if tag == "a" or "onerror" in given]
    with (tmp_path / "r.csv").open() as file:
        assert next(csv.DictReader(file))["device_name"] == f"'{shown}"
    assert "[red]e" in str(result)
    assert "\x1b" not in str(result)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_that_an_editor_saved_again(tmp_path, encoding):
    result = recorded("idle-1")
    text = json.dumps(result, indent=4, sort_keys=True, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "r.json").write_bytes(codecs.encode(text, encoding))
    again = gpubench.load(tmp_path / "r.json")
    assert (again, str(again)) == (result, str(result))


GOOD = (RECORDED / "odd-size.json").read_text()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (GOOD[:1000], "cut short"),
        (GOOD[:-1], "cut short"),
        ("", "is empty"),
        ("a,b\n1,2\n", "not JSON"),
        ("[1, 2]", "not a gpubench result"),
        (GOOD.replace('"schema": 1', '"schema": 2'), "newer schema 2"),
        (GOOD.replace('"matmul"', '"raytrace"'), "upgrade gpubench"),
        (GOOD.replace('"algorithm"', '"other"'), "damaged: it lacks 'algorithm'"),
        (GOOD.replace('"tflops": ', '"tflops": "fast", "x": '), "damaged"),
        (GOOD.replace('"tflops": ', '"tflops": NaN, "x": '), "holds NaN"),
        ("[" * 10**5, "nested too deeply"),
        (GOOD[:-1] + ', "x": ' + "[" * 50 + "]" * 50 + "}", "nested too deeply"),
    ],
    ids=lambda value: value[-20:],
)
def test_bad_files_are_status_2_with_their_cause(tmp_path, capsys, text, words):
    path = tmp_path / "r.json"
    path.write_text(text)
    for command in (["show"], ["explain"], ["fleet"], ["diff", str(path)]):
        assert main([*command, str(path)]) == 2
        assert words in capsys.readouterr().err


def test_a_file_that_is_too_large(tmp_path):
    with (tmp_path / "r.json").open("wb") as file:
        file.truncate(reader.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="over 64 MB"):
        gpubench.load(tmp_path / "r.json")


@pytest.mark.parametrize(
    ("path", "words"),
    [("no/r.json", "cannot be written"), ("d.json", "cannot be written"), ("r.txt", "must end in")],
)
def test_an_unwritable_path_is_refused_before_the_benchmark(
    tmp_path, monkeypatch, capsys, path, words
):
    monkeypatch.chdir(tmp_path)
    Path("d.json").mkdir()
    assert main(["matmul", "--reps", "0", "-o", path]) == 2
    assert words in capsys.readouterr().err


def test_a_failed_save_leaves_the_old_file_and_still_prints(tmp_path, monkeypatch, capsys):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "r.json").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    assert main(["spec", "4090", "-o", str(tmp_path / "r.json")]) == 2
    assert "RTX 4090" in capsys.readouterr().out
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_show_converts(tmp_path, capsys):
    assert main(["show", str(RECORDED / "power-cap.json"), "-o", str(tmp_path / "r.md")]) == 0
    assert "Verdict: normal" in capsys.readouterr().out
    assert "**Verdict: normal" in (tmp_path / "r.md").read_text()


def test_every_kind_of_result_is_recorded():
    assert {recorded(name)["benchmark"] for name in NAMES} == set(kinds.NAMES) - {"show"}
