"""DLBench's configs, run in a framework and in plug-ins."""

import http.server
import json
import re
import threading
import urllib.parse
from pathlib import Path

import pytest

import trainmark
from support.commands import cli
from support.dlbench import ROW, write_config

PLUGIN = """
import json, sys
open("arguments.json", "w").write(json.dumps(sys.argv[1:]))
print('\\n -t 14.250000 -a 0.250000 -I "1:_:2.3262,2:_:2.3012"')
"""


@pytest.fixture
def plugin():
    Path("tools/mxnet").mkdir(parents=True)
    Path("tools/mxnet/mxnetbm.py").write_text(PLUGIN)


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


@pytest.mark.usefixtures("numpy_backend")
def test_cpu_rows_run_in_a_framework_and_a_plug_in(plugin, receiver):
    write_config(
        "cnn; alexnet; -1; 1; 8; 2; 32; 0.01",
        tools="mxnet,caffe,numpy",
        cpu_name="../E5",
    )
    finished = cli("compat", receiver[0], "dlbench", "-config", "a.config", "-post", "True")
    assert finished.returncode == 0, finished.stderr
    assert re.findall(r"-------Benchmarking (\w+) alexnet-------", finished.stdout) == [
        "mxnet",
        "caffe",
        "numpy",
    ]
    lines = re.findall(r"Result:\n-t (\S+) -a (\S+) -I (\S+)\nDone!", finished.stdout)
    mxnet, caffe, numpy = trainmark.load()
    total, step, epochs = lines[1]
    assert float(total) > 8 * float(step)
    assert 8 / float(step) == pytest.approx(numpy.throughput.value, rel=1e-2)
    assert epochs == "0:-:{:.4f},1:-:{:.4f}".format(*numpy.loss.epochs)
    assert (mxnet.throughput.value, caffe.status, numpy.label) == (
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
    assert logs == ["numpy", "power_mxnet", "power_numpy"]
    assert [(form["tool_name"], form["average_time"]) for form in receiver[1]] == [
        (tool, step) for tool, (_, step, _) in zip(("mxnet", "numpy"), lines, strict=True)
    ]


@pytest.mark.parametrize(("keys", "name"), [({}, "K80"), ({"gpu_name": "GTX980"}, "GTX980")])
def test_post_false_sends_nothing_and_a_gpu_is_named_by_either_key(plugin, receiver, keys, name):
    write_config(ROW, tools="mxnet", **keys)
    finished = cli("compat", receiver[0], "dlbench", "-config", "a.config", "-post", "False")
    assert (finished.returncode, receiver[1]) == (0, [])
    assert f"mxnet-fc-fcn5-{name}-devId0-c1-b512-" in finished.stdout
    assert cli("compat", "dlbench", "-config", "a.config", "-post", "True").returncode == 2


@pytest.mark.parametrize(
    "code", ["raise SystemExit('no data')", "print('-t 1 -a 0 -I 0:-:-')", "print('; rm')"]
)
def test_a_plug_in_that_fails_gives_no_number(plugin, code):
    Path("tools/mxnet/mxnetbm.py").write_text(code)
    write_config(ROW, tools="mxnet")
    finished = cli("compat", "dlbench", "-config", "a.config")
    assert finished.returncode == 1
    assert "Benchmark failed with python mxnetbm.py" in finished.stdout
    assert trainmark.load()[0].throughput is None
