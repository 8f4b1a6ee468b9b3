"""Functions from the cells of a real kernel, in the real frameworks."""

import json
import sys
import venv
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest

import trainmark
from support.cluster import TOOLS
from support.commands import BRIEFLY, quick_in
from support.hosts import require
from trainmark.layers import Dense, Flatten, Sequential

# Each model has 10 parameters.
CELLS = {
    "torch": [
        "import collections, torch\ntorch.manual_seed(0)\nX = torch.randn(800, 4)",
        """
Batch = collections.namedtuple("Batch", "x y")
class Rows(torch.utils.data.Dataset):
    def __len__(self): return len(X)
    def __getitem__(self, index): return Batch(X[index], index % 2)
class Net(torch.nn.Linear):
    def __init__(self): super().__init__(4, 2)
""",
        """
def net(batch_size, start="fork"):
    workers = {"num_workers": 1, "multiprocessing_context": start}
    rows = torch.utils.data.DataLoader(Rows(), batch_size, **workers)
    loss = lambda model, batch: torch.nn.functional.cross_entropy(model(batch.x), batch.y)
    return {"model": Net(), "loader": rows, "loss": loss}
""",
    ],
    "tensorflow": [
        "import tensorflow as tf\nfrom tensorflow import keras\nX = tf.ones((8, 4))",
        """
class Net(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = keras.layers.Dense(2)
    def call(self, x): return self.dense(x)
@tf.function
def size(y):
    if tf.reduce_sum(y) > 0:  # AutoGraph needs the cell's source for this.
        y = 2 * y
    return tf.reduce_mean(y * y)
""",
        "def net(): return {'model': Net(), 'batch': X, 'loss': lambda m, x: size(m(x))}",
    ],
    "jax": [
        "import jax, jax.numpy as jnp\nX = jnp.ones((8, 4))",
        "@jax.jit\ndef loss(p, x): return jnp.mean((x @ p['w'] + p['b']) ** 2)",
        """
def net():
    return {"model": {"w": jnp.ones((4, 2)), "b": jnp.ones(2)}, "batch": X, "loss": loss}
""",
    ],
    "paddle": [
        "import paddle\nX = paddle.ones([8, 4])",
        """
class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.dense = paddle.nn.Linear(4, 2)
    def forward(self, x): return self.dense(x)
""",
        "def net(): return {'model': Net(), 'batch': X, 'loss': lambda m, x: (m(x) ** 2).mean()}",
    ],
}


def run_cells(*cells):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.NotebookClient(notebook, timeout=600).execute()


def measuring(**options):
    return f"import trainmark\ntrainmark.run(net, **{BRIEFLY | options})"


def tree(input_shape=(2, 2, 1)):
    return Sequential(Flatten(), Dense(4, 2))


@pytest.mark.parametrize("framework", quick_in("torch"))
def test_a_model_from_several_cells_trains(framework):
    run_cells(*CELLS[framework], measuring())
    (result,) = trainmark.load()
    assert (result.case.model, result.case.framework) == ("__main__:net", framework)
    assert (result.reason, result.workload.parameters, result.samples) == (None, 10, 24)
    assert "ipykernel" not in json.dumps(result.to_dict())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("framework", "options"),
    [
        ("torch", {"set": {"start": "spawn"}}),
        ("paddle", {"compile": "on"}),
        *((framework, {"devices": 2}) for framework in CELLS),
    ],
)
def test_it_trains_in_other_ways(framework, options):
    run_cells(*CELLS[framework], measuring(**options))
    (result,) = trainmark.load()
    assert (result.reason, result.samples) == (None, 24 * options.get("devices", 1))


@pytest.mark.slow
@pytest.mark.parametrize("framework", list(CELLS))
def test_a_new_kernel_has_the_same_fingerprint_and_a_file_the_same_setup(framework):
    Path("model.py").write_text("\n".join(CELLS[framework]))
    run_cells(*CELLS[framework], measuring())
    run_cells("unused = 1", "\n\n".join(CELLS[framework]), measuring())
    run_cells("net = 'model.py:net'", measuring())
    first, second, from_file = (result.records[0] for result in trainmark.load())
    assert first.code.fingerprint == second.code.fingerprint
    assert first.settings == from_file.settings
    assert first.environment.variables == from_file.environment.variables


@pytest.mark.slow
@pytest.mark.parametrize(
    ("framework", "cell", "message"),
    [
        ("torch", "net = Net()", "this Net is not a function"),
        ("tensorflow", "size(X)", "`size`, which has a decorator"),
        ("paddle", "built = Net()\ndef net(): return built", "is a Paddle weight"),
    ],
)
def test_a_frameworks_object_that_cannot_be_sent_is_explained(framework, cell, message):
    with pytest.raises(nbclient.exceptions.CellExecutionError, match=message):
        run_cells(*CELLS[framework], cell, measuring())


@pytest.mark.slow
def test_explain_shows_the_lines_of_a_cell():
    cell = """
def loss(model, x):
    time.sleep(0.05)
    return model(x).sum()
def net(): return {"model": torch.nn.Linear(4, 2), "batch": torch.ones(8, 4), "loss": loss}
"""
    explaining = """
import json, pathlib, trainmark
(found,) = trainmark.explain(net, device="cpu", budget=40)
pathlib.Path("lines.json").write_text(json.dumps(found.to_dict()["lines"]))
"""
    run_cells("import time, torch", cell, explaining)
    found = {
        (at["file"], at["source"].strip()) for at in json.loads(Path("lines.json").read_text())
    }
    assert ("<Cell In[2]>", "time.sleep(0.05)") in found


@pytest.mark.slow
def test_tensors_arrive_with_their_values_and_still_share_memory():
    cell = """
whole = torch.arange(12, dtype=torch.bfloat16).view(3, 4)
column, empty, model = whole[:, 1], torch.ones(0), Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
def net():
    assert column.tolist() == [1, 5, 9] and column.dtype == torch.bfloat16 and not len(empty)
    assert column.data_ptr() == whole.data_ptr() + 2
    return {"model": model, "optimizer": optimizer, "batch": X[:8], "loss": lambda m, x: m(x).sum()}
"""
    run_cells(*CELLS["torch"], cell, measuring())
    (result,) = trainmark.load()
    assert (result.reason, result.workload.parameters) == (None, 10)


def test_a_worker_needs_no_cloudpickle(numpy_backend):
    venv.create("bare")
    (packages,) = Path("bare").glob("lib/*/site-packages")
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / folder.name).symlink_to(folder)
    (result,) = trainmark.run(tree, framework="numpy", python={"numpy": "bare"}, **BRIEFLY)
    assert (result.reason, result.workload.parameters) == (None, 10)
    assert "bare" in result.environment.python


def test_another_minor_version_of_python_gets_a_message():
    require(python := str(TOOLS / "python310/bin/python"), advice="`make tools` installs it")
    with pytest.raises(trainmark.InputError, match=r"is Python 3\.10.*same minor version"):
        trainmark.run(tree, framework="jax", python={"jax": python}, **BRIEFLY)


@pytest.mark.slow
def test_a_large_array_reaches_other_hosts():
    ssh = Path("ssh").absolute()
    ssh.write_text(
        f"#!{sys.executable}\nimport os, sys\nos.execv('/bin/sh', ['sh', '-c', sys.argv[-1]])"
    )
    ssh.chmod(0o755)
    table = np.ones(2**23)

    def net(input_shape=(2, 2, 1)):
        return Sequential(Flatten(), Dense(4, int(table.sum()) >> 22))

    hosts = {"hosts": "127.0.0.2,127.0.0.3", "ssh": str(ssh), "interface": "lo"}
    (result,) = trainmark.run(net, framework="torch", **hosts, **BRIEFLY)
    assert (result.reason, result.case.nodes, result.workload.parameters) == (None, 2, 10)
