import contextlib
import http.server
import json
import re
import threading
import urllib.parse
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import trainmark
from support.commands import cli

ROW = "fc;\tfcn5;\t0;\t1;\t512;\t2;\t60000;\t0.05"
PLUGIN = """
import json, sys
open("arguments.json", "w").write(json.dumps(sys.argv[1:]))
print('\\n -t 14.250000 -a 0.250000 -I "1:_:2.3262,2:_:2.3012"')
"""


def write(*rows, tools="torch", encoding="utf-8", newline="\n", **keys):
    keys = {"host_file": "None", "cpu_name": "E5", "device_name": "K80", "cuda": "8.0"} | keys
    lines = [
        "flag:\t\tsyntheticRun  #A label, None the less",
        f"tools:\t{tools}\t#Tools",
        "#tools: caffe",
        "experiments: #<type>; <name>",
        *("{", *(f"\t{row}" for row in rows), "#\tcnn; alexnet; 0; 1; 8; 2; 5; 0.1", "#", "", "}"),
        *(f"{key}:\t{value}\t#comment" for key, value in keys.items()),
    ]
    Path("a.config").write_bytes(newline.join(lines).encode(encoding))


def plan(*rows, **keys):
    write(*rows, **keys)
    return [result.case for result in trainmark.run("a.config", dry_run=True)]


@pytest.fixture
def plugin():
    Path("tools/mxnet").mkdir(parents=True)
    Path("tools/mxnet/mxnetbm.py").write_text(PLUGIN)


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
    write(row, **keys)
    finished = cli("compat", "dlbench", "-config", "a.config")
    assert (finished.returncode, finished.stdout) == (2, "")
    assert f"a.config, {message}" in finished.stderr


@pytest.fixture
def receiver():
    forms = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            forms.append(json.loads(urllib.parse.parse_qs(body)["data"][0]))
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"--post=http://127.0.0.1:{server.server_port}", forms
        server.shutdown()


@pytest.mark.slow
def test_cpu_rows_run_in_two_frameworks_and_a_plug_in(plugin, receiver):
    write(
        "cnn; alexnet; -1; 1; 8; 2; 32; 0.01",
        tools="torch,mxnet,caffe,tensorflow",
        cpu_name="../E5",
    )
    finished = cli("compat", receiver[0], "dlbench", "-config", "a.config", "-post", "True")
    assert finished.returncode == 0, finished.stderr
    assert re.findall(r"-------Benchmarking (\w+) alexnet-------", finished.stdout) == [
        "torch",
        "mxnet",
        "caffe",
        "tensorflow",
    ]
    lines = re.findall(r"Result:\n-t (\S+) -a (\S+) -I (\S+)\nDone!", finished.stdout)
    torch, mxnet, caffe, tensorflow = trainmark.load()
    for (total, step, epochs), result in zip(lines[::2], (torch, tensorflow), strict=True):
        assert float(total) > 8 * float(step)
        assert 8 / float(step) == pytest.approx(result.throughput.value, rel=1e-2)
        assert epochs == "0:-:{:.4f},1:-:{:.4f}".format(*result.loss.epochs)
    assert (mxnet.throughput.value, caffe.status, torch.label) == (
        32,
        "unsupported",
        "syntheticRun",
    )
    arguments = json.loads(Path("tools/mxnet/arguments.json").read_text())
    assert re.fullmatch(r"mxnet-cnn-alexnet-\.\._E5-c1-b8-\w{3}_\w{3}_.*\.log", arguments.pop(3))
    assert " ".join(arguments) == (
        "-netType cnn -log -batchSize 8 -network alexnet -lr 0.01 -devId -1 -numEpochs 2 "
        "-epochSize 32 -cpuCount 1"
    )
    logs = sorted(log.name.partition("-")[0] for log in Path("logs").iterdir())
    assert logs == ["power_mxnet", "power_tensorflow", "power_torch", "tensorflow", "torch"]
    assert [(form["tool_name"], form["average_time"]) for form in receiver[1]] == [
        (tool, step)
        for tool, (_, step, _) in zip(("torch", "mxnet", "tensorflow"), lines, strict=True)
    ]


@pytest.mark.parametrize(("keys", "name"), [({}, "K80"), ({"gpu_name": "GTX980"}, "GTX980")])
def test_post_false_sends_nothing_and_a_gpu_is_named_by_either_key(plugin, receiver, keys, name):
    write(ROW, tools="mxnet", **keys)
    finished = cli("compat", receiver[0], "dlbench", "-config", "a.config", "-post", "False")
    assert (finished.returncode, receiver[1]) == (0, [])
    assert f"mxnet-fc-fcn5-{name}-devId0-c1-b512-" in finished.stdout
    assert cli("compat", "dlbench", "-config", "a.config", "-post", "True").returncode == 2


@pytest.mark.parametrize(
    "code", ["raise SystemExit('no data')", "print('-t 1 -a 0 -I 0:-:-')", "print('; rm')"]
)
def test_a_plug_in_that_fails_gives_no_number(plugin, code):
    Path("tools/mxnet/mxnetbm.py").write_text(code)
    write(ROW, tools="mxnet")
    finished = cli("compat", "dlbench", "-config", "a.config")
    assert finished.returncode == 1
    assert "Benchmark failed with python mxnetbm.py" in finished.stdout
    assert trainmark.load()[0].throughput is None
