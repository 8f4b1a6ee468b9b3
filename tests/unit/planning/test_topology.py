"""Host lists, and where each process of a case goes."""

from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import trainmark
from trainmark.errors import InputError
from trainmark.launch.addresses import choose_addresses
from trainmark.launch.fleet import Fleet, Node
from trainmark.launch.host_info import describe_host
from trainmark.launch.hostfile import HostEntry, parse_hostfile
from trainmark.launch.links import Link
from trainmark.options.parsing import parse_options
from trainmark.planning import hosts
from trainmark.planning.plan import make_plan


class Described(Link):
    def __init__(self, name, address=None, **facts):
        own = dict.fromkeys(("name", "kernel", "system", "cgroup"), name)
        facts = {"cores": tuple(range(16)), "quota": None, "name_address": "10.0.0.9"} | facts
        facts.setdefault("interfaces", {"127.0.0.1": "lo", "10.0.0.9": "eth0"})
        self.name, self.address = name, address
        self.host_info = replace(describe_host(False), **own | facts)

    def open(self):
        raise AssertionError("planning starts nothing")


def plan(nodes, **options):
    options = {"models": "lenet", "framework": "torch", "device": "gpu"} | options
    return make_plan(parse_options(options), Fleet(tuple(Node(tuple(links)) for links in nodes)))


def test_the_largest_count_of_a_sweep_fixes_the_threads():
    assert [p.case.threads for p in plan([[Described("a")]], devices="1,2,5")] == [3, 3, 3]
    assert plan([[Described("a")], [Described("b", quota=4.5)]], devices=2)[0].case.threads == 2


def test_tasks_bound_to_sockets_share_only_their_own_cores():
    tasks = [Described("a", cores=tuple(range(8 * (n // 2), 8 * (n // 2) + 8))) for n in range(4)]
    (planned,) = plan([tasks])
    assert (planned.case.devices, planned.case.threads) == (4, 4)
    assert [place.device_ids for place in planned.topology.placements] == [(0,), (1,), (2,), (3,)]


def test_tasks_that_each_see_one_card_all_take_their_first():
    (planned,) = plan([[Described("a", gpu_view=str(n)) for n in range(2)]])
    assert [place.device_ids for place in planned.topology.placements] == [(0,), (0,)]


def test_tasks_that_see_different_cards_are_warned_of_nccl():
    def notice(views, **options):
        tasks = tuple(Described("a", gpu_view=view, gpu_driver=True) for view in views)
        return hosts.isolated_gpus_notice(parse_options(options), Fleet((Node(tasks),)))

    assert "--gpus-per-node" in notice(["0 nvidia0", "0 nvidia1"])
    assert notice(["0,1", "0,1"]) is None
    assert notice(["0", "1"], device="cpu") is None


def test_a_launchers_count_of_devices_yields_to_the_option():
    fleet = Fleet(tuple(Node((Described(name),)) for name in "ab"), devices="all")
    assert hosts.device_counts(parse_options({}), fleet, visible=8) == [8]
    assert hosts.device_counts(parse_options({}), replace(fleet, devices=4), visible=8) == [4]
    assert hosts.device_counts(parse_options({"devices": 2}), fleet, visible=8) == [2]


def test_containers_on_the_hosts_network_talk_by_loopback():
    containers = [Described("a", system=f"mounts {n}", name_address="127.0.1.1") for n in "12"]
    assert choose_addresses(containers, None) == ["127.0.0.1"] * 2


def test_servers_go_round_the_hosts_and_hold_no_device():
    (planned,) = plan(
        [[Described("a")], [Described("b")]], device_ids="3,1", strategy="ps", servers=3
    )
    places = [(place.link.name, *place.device_ids) for place in planned.topology.placements]
    assert places == [("a", 3), ("a", 1), ("b", 3), ("b", 1), ("a",), ("b",), ("a",)]


@pytest.mark.parametrize("own", ["127.0.0.1", "127.0.1.1", "127.9.9.9"])
def test_a_name_that_means_loopback_is_never_advertised(own):
    networks = {"127.0.0.1": "lo", "10.0.0.2": "eth0", "10.1.0.2": "ib0"}
    first = Described("a", interfaces={"10.0.0.1": "eth0", "10.1.0.1": "ib0"}, address="10.0.0.1")
    second = Described("b", name_address=own, interfaces=networks)
    with pytest.raises(InputError, match=f"the name of b resolves to {own}.*--interface"):
        choose_addresses([first, second], None)
    assert choose_addresses([first, second], "ib0") == ["10.1.0.1", "10.1.0.2"]
    second.address = "10.0.0.2"
    assert choose_addresses([first, second], None) == ["10.0.0.1", "10.0.0.2"]


NAMES = st.from_regex(r"[a-z][a-z0-9.-]{0,8}", fullmatch=True)
FORMS = st.sampled_from(["{}:{}", "{} slots={}", "\t{}  slots = {} max_slots=99 # ok", "{}:{}\r"])


@given(st.dictionaries(NAMES, st.tuples(st.integers(1, 64), FORMS), min_size=1))
def test_every_form_of_a_host_file_reads_alike(hosts):
    lines = [
        line for n, (slots, form) in hosts.items() for line in (form.format(n, slots), "", "#")
    ]
    assert parse_hostfile(lines, "f") == tuple(HostEntry(n, s) for n, (s, _) in hosts.items())


@given(st.lists(st.text()))
def test_any_host_file_gives_safe_names_or_a_clear_error(lines):
    try:
        entries = parse_hostfile(lines, "f")
    except InputError as error:
        assert str(error).startswith(("f, line ", "f names no host"))
    else:
        assert not any(entry.name.startswith("-") or " " in entry.name for entry in entries)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dry_run_plans_a_host_file_without_its_hosts(encoding):
    Path("hosts").write_bytes("a\r\nb slots=2\r\n\r\nA\r\n".encode(encoding))
    results = trainmark.run("lenet", framework="jax", hostfile="hosts", nodes="1,2", dry_run=True)
    assert [(r.case.nodes, r.case.devices, r.case.global_batch_size) for r in results] == [
        (1, 2, 256),
        (2, 2, 512),
    ]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"hosts": "a:122"}, "number of devices"),
        ({"hosts": "-oProxyCommand=x"}, "cannot read"),
        ({"hosts": "a:2,b:4"}, "Give --devices"),
        ({"hosts": "a:2", "devices": 4}, "more than the 2 listed for a"),
        ({"hosts": "a", "nodes": 2}, "needs that many hosts"),
        ({"hostfile": "absent"}, "absent"),
        ({"servers": 2}, "need --strategy"),
        ({"ports": "9-1"}, "FIRST-LAST"),
        ({"ssh": "ssh '"}, "cannot be read"),
        ({"hosts": "a,b", "global_batch_size": 7}, "does not divide among 2"),
    ],
)
def test_a_bad_layout_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        trainmark.run("lenet", dry_run=True, **options)
