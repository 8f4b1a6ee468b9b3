"""Host files as schedulers write them. Nothing is started: the hosts do not exist."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import trainmark
from trainmark.errors import InputError
from trainmark.launch.hostfile import parse_hostfile


def read(text):
    return [(entry.name, entry.slots) for entry in parse_hostfile(text.splitlines(), "f")]


def planned(text, **options):
    Path("hosts").write_text(text)
    (result,) = trainmark.run("lenet", framework="jax", hostfile="hosts", dry_run=True, **options)
    return result.case.nodes, result.case.devices


@pytest.mark.parametrize(
    "text",
    [
        "n1 4\nn2\t4",
        "n1 4 n2 4",
        "n1 4 all.q@n1 UNDEFINED\nn2 4 all.q@n2 0,0:0,1",
        "n1 np=4\nn2:ppn=4",
        "n1 cpu=4\nn2 max_slots=8 slots=4",
        "n1*4\nn2*4",
        "n1:4 binding=user:0,1 ifhn=n1-ib\nn2:4",
        "n[1-2] slots=4",
        '"n1:4",\n"n2:4"',
    ],
)
def test_each_schedulers_form_reads_alike(text):
    assert read(text) == [("n1", 4), ("n2", 4)]


def test_slurms_ranges_keep_their_padding_and_order():
    names = [name for name, _ in read("node[08-10,07],big1, r[1-2]n[9-10].lan")]
    assert " ".join(names) == (
        "node08 node09 node10 node07 big1 r1n9.lan r1n10.lan r2n9.lan r2n10.lan"
    )


def test_mpichs_user_is_the_login():
    assert read("n1:2 user=ann") == [("ann@n1", 2)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("n[1-999999999]", "over 10,000 hosts"),
        ("a[1-999]b[1-999]c[1-999]", "over 10,000 hosts"),
        ("a[1-6000]\nb[1-6000]", "line 2: it names over 10,000"),
        ("n[4-1]", "from low to high"),
        ("n[1-4", "cannot read"),
        ("n1,4", "cannot read"),
        ("10.0.0.1 n1", "cannot read"),
        ("n1 slots 4", "cannot read"),
        ("n1:2 slots=4", "cannot read"),
        ("n1 slots=0", "from 1 to"),
        ("n1:2222", "SSH port"),
        ("n1 port=22", "SSH port"),
        ("n1 user=-oX", "cannot read"),
    ],
)
def test_a_doubtful_line_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        read(text)


@given(st.lists(st.text("n1-0[],:* =@", max_size=14), max_size=3))
def test_any_punctuation_gives_plain_names_or_a_clear_error(lines):
    try:
        names = [name for name, _ in read("\n".join(lines))]
    except InputError as error:
        assert str(error).startswith("f")
    else:
        assert all(name[0].isalnum() and not set(name) & set("[],:* =") for name in names)


@pytest.mark.parametrize("text", ["a\n" * 96 + "b\n" * 96, "a slots=96\nb slots=96", "a:96\nb:96"])
def test_a_file_that_counts_cores_needs_devices(text):
    with pytest.raises(InputError, match=r"96 slots.*Give --devices"):
        planned(text)
    assert planned(text, devices=8) == (2, 8)
    assert planned(text, devices="all", device="cpu")[1] < 96


def test_an_option_that_is_not_used_is_named():
    with pytest.warns(UserWarning, match="ifhn=.*--interface"):
        assert planned("a:2 ifhn=a-ib\nb:2 ifhn=b-ib") == (2, 2)
