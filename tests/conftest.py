import os
import shutil

import pytest
from hypothesis import settings

from support import commands, faults
from support.cluster import Cluster
from support.hosts import SSHD, Hosts, require
from support.numpy_backend import FRAMEWORK, NAME
from trainmark.backends import catalog

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Tests run side by side, where OpenMP threads that spin while idle would starve each other.
os.environ.update(OMP_WAIT_POLICY="PASSIVE", KMP_BLOCKTIME="0")


def pytest_ignore_collect(collection_path, config):
    """A GPU machine often lacks what the other files import."""
    if config.option.markexpr == "gpu" and collection_path.match("test_*.py"):
        return "mark.gpu" not in collection_path.read_text() or None
    return None


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    faults.check_planted(tmp_path)


@pytest.fixture(autouse=True)
def without_pytorchs_cache(monkeypatch):
    """Importing PyTorch's compiler sets this, and later tests' workers would inherit it."""
    monkeypatch.delenv("TORCHINDUCTOR_CACHE_DIR", raising=False)


@pytest.fixture
def numpy_backend(monkeypatch):
    """Makes `numpy` a framework, here and in every process that the test starts."""
    monkeypatch.setenv("PYTHONPATH", str(commands.NUMPY_STARTUP), prepend=os.pathsep)
    monkeypatch.setitem(catalog.FRAMEWORKS, NAME, FRAMEWORK)


@pytest.fixture
def background():
    """Starts the command, and ends it and its descendants if the test did not."""
    started = []

    def start(*arguments, **options):
        started.append(commands.Background(*arguments, **options))
        return started[-1]

    yield start
    for command in started:
        command.clean_up()


@pytest.fixture
def hosts(tmp_path_factory):
    require(SSHD, "ssh", "ip", "unshare", "nsenter", root=True)
    pair = Hosts(tmp_path_factory.mktemp("hosts"))
    try:
        pair.start()
        yield pair
    finally:
        pair.stop()


def _running(cluster):
    require("ip", "unshare", "nsenter", root=True)
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture
def cluster(tmp_path_factory):
    yield from _running(Cluster(tmp_path_factory.mktemp("cluster")))


@pytest.fixture
def four_nodes(tmp_path_factory):
    require("tc")
    nodes = ["node1", "node2", "node3", "node4"]
    yield from _running(Cluster(tmp_path_factory.mktemp("cluster"), nodes))


def pytest_sessionfinish():
    """Reading a folder of fixtures leaves its index there."""
    for folder in list((commands.ROOT / "tests/fixtures").rglob(".trainmark-index")):
        shutil.rmtree(folder, ignore_errors=True)
