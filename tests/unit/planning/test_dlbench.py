import contextlib
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import trainmark
from support.dlbench import ROW, write_config
from support.in_process import cli


def plan(*rows, **keys):
    write_config(*rows, **keys)
    return [result.case for result in trainmark.run("a.config", dry_run=True)]


@pytest.mark.filterwarnings("ignore")
class TestPlans:
    def test_tools_are_the_outer_loop_and_rows_the_inner(self):
        cases = plan(ROW, "rnn; lstm64; 2; 1; 11; 20; -1; 0.1", tools="caffe,torch")
        assert [(c.framework, c.model, c.device_ids, c.batch_size) for c in cases] == [
            (tool, *row)
            for tool in ("caffe", "torch")
            for row in (("fcn5", (0,), 512), ("lstm-ptb", (2,), 11))
        ]
        assert [(c.epochs, c.epoch_size, c.lr, c.seq_len) for c in cases[2:]] == [
            (2, 60_000, 0.05, None),
            (20, None, 0.1, 64),
        ]
        assert cases[2].data == "synthetic"

    @pytest.mark.parametrize(
        ("count", "keys", "threads"),
        [(1, {"cpu_count": 4}, 4), (20, {"cpu_count": 4}, 20), (1, {}, 1)],
    )
    def test_a_cpu_rows_threads_may_stand_in_a_key(self, count, keys, threads):
        (case,) = plan(f"fc; fcn5; -1; {count}; 8; 2; 64; 0.05", **keys)
        assert (case.device, case.devices, case.threads) == ("cpu", 1, threads)

    @pytest.mark.parametrize("tool", ["torch", "cntk"])
    @pytest.mark.parametrize(
        ("ids", "count", "host_file", "nodes", "used"),
        [
            ("0,1,2,3", 8, "hosts2", 2, (0, 1, 2, 3)),
            ("0,1,2,3", 32, "/their/cluster/hosts8", 8, (0, 1, 2, 3)),
            ("0,1,2,3,4,5,6,7", 8, "cluster8", 2, (0, 1, 2, 3)),
            (",".join(map(str, range(32))), 32, "None", 1, tuple(range(32))),
            ("0,1,2,3,5,6,7", 8, "None", 1, tuple(range(8))),
            ("0,1,2,3", 1, "None", 1, (0,)),
            ("0,1,2,3", 4, "", 1, (0, 1, 2, 3)),
        ],
    )
    def test_the_count_decides_where_the_ids_disagree(
        self, tool, ids, count, host_file, nodes, used
    ):
        Path("hosts2").write_text("a\nb\n")
        Path("cluster8").write_text("a slots=4   \nb slots=4   \n")
        (case,) = plan(
            f"cnn; resnet; {ids}; {count}; 16; 40; 50000; 0.01", tools=tool, host_file=host_file
        )
        assert (case.nodes, case.device_ids, case.global_batch_size) == (nodes, used, 16 * count)

    @pytest.mark.parametrize(
        ("row", "saving"),
        [
            (ROW, {"newline": "\r\n", "encoding": "utf-8-sig"}),
            (ROW, {"encoding": "utf-16", "tools": "Torch,"}),
            (ROW.upper() + ";", {}),
            (ROW.replace("\t", "  \t ") + "\n;;;;;;;", {}),
        ],
    )
    def test_a_config_as_people_save_it_gives_the_same_plan(self, row, saving):
        assert plan(row, **saving) == plan(ROW)

    @settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
    @given(
        st.integers(0, len(ROW)), st.integers(0, 5), st.text(max_size=4) | st.sampled_from("{};:-1")
    )
    def test_any_damage_gives_a_plan_or_a_clear_error(self, start, length, text):
        with contextlib.suppress(trainmark.InputError):
            assert plan(ROW[:start] + text + ROW[start + length :], tools="torch,caffe")


@pytest.mark.parametrize(
    ("row", "keys", "message"),
    [
        (ROW.rpartition(";")[0], {}, "line 6: a row has 8 fields, and this has 7"),
        (ROW.replace("0.05", "0,05"), {}, "line 6: the learning rate"),
        (ROW.replace("fcn5", "fcn8"), {}, "line 6: unknown network 'fcn8'"),
        (ROW.replace("fcn5", "$(touch x)"), {}, "line 6: a network is letters"),
        (ROW, {"tools": "../../bin"}, "line 2: a tool is letters"),
        (ROW, {"cpu_cuont": 4}, "line 15: unknown key 'cpu_cuont'"),
        (
            ROW.replace("\t1;", "2;"),
            {"host_file": "absent"},
            "line 6: there is no host file absent",
        ),
    ],
)
def test_a_mistake_names_its_line_before_anything_runs(row, keys, message):
    write_config(row, **keys)
    finished = cli("compat", "dlbench", "-config", "a.config")
    assert (finished.returncode, finished.stdout) == (2, "")
    assert f"a.config, {message}" in finished.stderr
