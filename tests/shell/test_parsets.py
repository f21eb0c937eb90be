from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from hetufinder.compat.opts import KNOWN
from hetufinder.core.errors import MAX_PARSET_BYTES, InputError
from hetufinder.shell.parset import parse_parset, read_parset
from hetufinder.shell.plan import plan
from hetufinder.shell.tasks import load_task, task_names
from hetutasks import process_image

OPTIONS = process_image.options
CLEAN = {
    "filename": "my field #2.fits",
    "thresh_pix": 7.0,
    "rms_box": (150, 50),
    "atrous_do": True,
    "formats": ("fits", "csv"),
}


def values_of(settings):
    return plan([settings], "process_image")[0][1]


def read(raw):
    Path("x.parset").write_bytes(raw if isinstance(raw, bytes) else raw.encode())
    return values_of(read_parset(Path("x.parset")))


@pytest.mark.parametrize(
    "text",
    [
        "filename = 'my field #2.fits'\nthresh_pix = 7\nrms_box = (150, 50)\n"
        "atrous_do = True\nformats = [fits, csv]\n",
        '\ufeff# a run\r\n\r\n[process_image]\r\nfilename="my field #2.fits" # here\r\n'
        "THRESH_PIX\t=\t7.0\r\nrms_box=150,50\r\natrous_do=yes\r\nformats=FITS, csv",
        "process_image.filename = \u201cmy field #2.fits\u201d\rthresh_pix\u00a0= '7'\r"
        "rms_box = [150,  # size\r  50,]\ratrous_do = T\rformats = 'fits', \\\r 'csv'\r"
        "thresh_pix = 7",
    ],
)
def test_parsets_as_people_type_them(text):
    assert read(text) == CLEAN


@pytest.mark.parametrize(
    ("words", "state"),
    [("True T yes y on 1 1.0 'True' True,", True), ("False F no n off 0 0.0 False#why", False)],
)
def test_switches_as_people_type_them(words, state):
    for word in (words + " " + words.upper() + " " + words.lower()).split():
        assert read(f"rms_map = {word}")["rms_map"] is state


def test_a_value_may_hold_an_equals_sign():
    assert read("outdir = runs/robust=0") == {"outdir": "runs/robust=0"}
    assert read("outdir = 'a, robust = 0'") == {"outdir": "a, robust = 0"}


def test_a_windows_path_keeps_its_backslashes():
    assert read("outdir = C:\\new\\tables\\\nthresh_pix = 7") == {
        "outdir": "C:\\new\\tables\\",
        "thresh_pix": 7,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "\n\nthresh_px = 5",
            r"x.parset, line 3: Unknown option 'thresh_px'. Did you mean 'thresh_pix'",
        ),
        ("thresh_pix 5", "line 1: expected key = value"),
        ("thresh_pix = 5,5", "line 1: thresh_pix must be a number"),
        (
            "thresh_pix = 5\nthresh_pix = 6",
            "line 2: thresh_pix was already set at x.parset, line 1",
        ),
        ("rms_box = (1, 2\nquiet = True", "line 1: a bracket"),
        ("rms_map = 0.0003", "line 1: rms_map must be True or False"),
        ("atrous_do = fits", "line 1: atrous_do must be True or False"),
        ("atrous_do = True, thresh_pix = 30", "line 1: .* seems to set thresh_pix too"),
        ("outdir = out thresh_pix=30", "line 1: .* seems to set thresh_pix too"),
        ("[other]", "line 1: Unknown task 'other'"),
        ("thresh_pix = 5".encode("utf-16"), "not UTF-8"),
        (b"#" * (MAX_PARSET_BYTES + 1), "past the limit"),
    ],
    ids=range(12),
)
def test_a_mistake_gives_its_line(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


PIECES = [
    *"=()[],'\"#\\.\n\t -",
    "1e999",
    "nan",
    "5",
    "rms_box",
    "beam",
    "formats",
    "fits",
    "none",
    "\0",
    "\u0663",
]
JUNK = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join)
VALUES = st.recursive(
    JUNK | st.floats() | st.integers() | st.none() | st.binary(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(JUNK, inner, max_size=2),
    max_leaves=8,
)


@given(st.sampled_from(["", "rms_box = ", "src_ra_dec = ", "filename="]), JUNK)
def test_any_text_is_a_parset_or_a_mistake_with_a_line(start, text):
    try:
        assert set(values_of(parse_parset(start + text, "x"))) <= set(OPTIONS)
    except InputError as error:
        assert str(error).startswith(("x, line ", "The parset is for"))


@given(VALUES)
@example("' '")
def test_any_value_is_taken_or_named_by_every_option(value):
    for name, option in (KNOWN | OPTIONS).items():
        try:
            parsed = option.parse(value)
        except InputError as error:
            assert str(error).startswith(f"{name} must be")
        else:
            assert repr(option.parse(parsed)) == repr(parsed)


def test_the_default_parset_states_the_defaults():
    stated = values_of(read_parset(Path("default.parset")))
    assert len(stated) > 5 and stated == {name: OPTIONS[name].default for name in stated}


def test_no_option_has_a_name_that_parsets_keep_for_chaining():
    assert not any({"steps", "type"} & set(load_task(name).options) for name in task_names())
