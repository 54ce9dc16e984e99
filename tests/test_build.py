import pytest

from buildsys import toolkit

SUPPORTED = [75, 86, 90, 120]
SUFFIXED = {"90a", "120a", "120f"}


def test_the_default_is_every_card_and_ptx_for_later_ones():
    expected = ["sm_75", "sm_86", "sm_90a", "sm_120", "compute_120"]
    assert toolkit.choose_architectures("", SUPPORTED) == expected


@pytest.mark.parametrize("written", ["86 90", "8.6;9.0", "sm_86, SM_90a", " 86,90a,86 "])
def test_architectures_as_people_write_them(written):
    assert toolkit.choose_architectures(written, SUPPORTED) == ["sm_86", "sm_90a"]


@pytest.mark.parametrize("written", ["70", "native", "8"])
def test_an_unknown_architecture_lists_the_choices(written):
    with pytest.raises(toolkit.BuildError, match="75, 86, 90, 120"):
        toolkit.choose_architectures(written, SUPPORTED)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("120a", ["sm_120a"]),
        ("12.0f", ["sm_120f"]),
        ("120 sm_120a", ["sm_120", "sm_120a"]),
        ("compute_90 compute_90a", ["compute_90", "compute_90a"]),
        ("120f compute_120 compute_120f", ["sm_120f", "compute_120", "compute_120f"]),
    ],
)
def test_a_suffix_is_built_as_asked(written, expected):
    assert toolkit.choose_architectures(written, SUPPORTED, SUFFIXED) == expected


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("86a", r"no target 86a\. Write 86\.$"),
        ("compute_90f", r"no target 90f\. Write 90 or 90a\.$"),
        ("120f 120", "both sm_120 and sm_120f"),
    ],
)
def test_a_suffix_that_cannot_be_built_is_refused(written, words):
    with pytest.raises(toolkit.BuildError, match=words):
        toolkit.choose_architectures(written, SUPPORTED, SUFFIXED)


def test_the_suffixes_are_those_of_the_toolkit(monkeypatch):
    found = toolkit.find()
    monkeypatch.setenv("GPUBENCH_ARCHS", "100a 100f")
    if tuple(map(int, found.version.split("."))) >= (12, 9):
        assert found.architectures() == ["sm_100a", "sm_100f"]
    else:
        with pytest.raises(toolkit.BuildError, match="GPUBENCH_ARCHS names '100"):
            found.architectures()


def test_no_toolkit_stops_the_build(monkeypatch):
    monkeypatch.setattr(toolkit, "find_installed", lambda: None)
    monkeypatch.setattr(toolkit.sys, "path", [])
    with pytest.raises(toolkit.BuildError, match="no CUDA toolkit"):
        toolkit.find()
