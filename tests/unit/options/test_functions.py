"""Functions given in place of names: what is captured, what it is called, and what is refused."""

import functools
import importlib
import linecache
import sys
import threading
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

from trainmark.errors import InputError
from trainmark.layers import Dense
from trainmark.models.own import OwnFunction
from trainmark.models.sending import loading, names, parcel
from trainmark.options.functions import capture as capturing
from trainmark.options.functions.capture import capture
from trainmark.options.parsing import parse_options
from trainmark.planning.suites.catalog import find_suite

CELLS = """
import collections, dataclasses, enum, functools
import numpy as np
WIDTH, SCALE, TAGS, TABLE = 4, 3, {"a", "b", "c"}, np.arange(6.0)
class Kind(enum.Enum):
    SMALL = 1
@dataclasses.dataclass
class Config:
    depth: int = 2
    def size(self): return self.depth * WIDTH
Pair = collections.namedtuple("Pair", "x y")
config = Config()
@functools.cache
def helper(): return config.size() + Kind.SMALL.value
def make(extra):
    def net(bias=0):
        class Inner:
            scale = SCALE
        return Pair(helper() * Inner.scale + extra + bias, TABLE.sum() + len(TAGS))
    return net
net = make(100)
"""
HELPERS = """
import threading
import numpy as np
WIDTH, OPTIONS, LOCK, BIG = 4, {"depth": 1}, threading.Lock(), None
class Block:
    heads = 2
def act(): return 1
def size(): return WIDTH * OPTIONS["depth"] * Block.heads * act()
"""


@pytest.fixture(autouse=True)
def own_interpreter_state(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(linecache, "cache", {})
    yield
    sys.modules.pop("helpers", None)
    for name in ("config", "kit", "kit.config", "kit.nets"):
        sys.modules.pop(name, None)
    names.code_files.clear()
    loading.warnings.clear()


def session(*cells, file="<cell>"):
    main = sys.modules["__main__"] = ModuleType("__main__")
    for cell in cells:
        exec(compile(cell, file, "exec"), vars(main))
    return main


def deliver(sent):
    for name in ("helpers", "config", "kit", "kit.config", "kit.nets"):
        sys.modules.pop(name, None)
    file = Path(sent.parcel).absolute()
    for chunk, is_last in sent.parcel.chunks():
        parcel.receive(file, chunk, is_last)
    loading.expect(sent, file)


def in_worker(sent):
    deliver(sent)
    return loading.load(sent)


def with_helpers(*cells):
    Path("helpers.py").write_text(HELPERS)
    importlib.invalidate_caches()
    return session("import helpers\ndef net(): return helpers.size()", *cells)


def test_a_function_arrives_with_what_it_referred_to_at_the_call():
    main = session(CELLS)
    sent = capture(main.net)
    main.WIDTH, main.TABLE[:] = 1000, 0
    assert in_worker(sent)() == (127, 18)


def test_an_array_of_several_chunks_arrives_whole():
    sent = capture(session("import numpy\nX = numpy.arange(200_000)\nnet = lambda: X").net)
    assert len(list(sent.parcel.chunks())) > 3
    assert np.array_equal(in_worker(sent)(), np.arange(200_000))


def test_the_same_code_elsewhere_has_the_same_name_and_fingerprint():
    main = session(CELLS, file="/tmp/ipykernel_1/2.py")
    first = capture(main.net)
    main.net()
    reordered = "\n\nunused = 1\n" + CELLS.replace('"a", "b", "c"', '"c", "b", "a"')
    for again in (capture(main.net), capture(session(reordered, file="/tmp/k/9.py").net)):
        assert (again, again.fingerprint) == ("__main__:net", first.fingerprint)


@pytest.mark.parametrize(
    "change",
    [
        "WIDTH = 5",
        "WIDTH = 4.0",
        "SCALE = 4",
        "TAGS.add('d')",
        "TABLE[3] = 0",
        "TABLE = TABLE.reshape(2, 3)",
        "config.depth = 3",
        "Config.size = lambda self: 0",
        "def helper(): return 9",
        "net = make(101)",
        "net.__defaults__ = (1,)",
        "net = functools.partial(net, bias=[1])",
    ],
)
def test_a_change_to_what_it_refers_to_changes_the_fingerprint(change):
    before = capture(session(CELLS).net).fingerprint
    assert capture(session(CELLS, change).net).fingerprint != before


@pytest.mark.parametrize(
    ("change", "size"),
    [
        ("helpers.WIDTH = 5", 10),
        ("helpers.OPTIONS['depth'] = 3", 24),
        ("helpers.Block.heads = 1", 4),
        ("helpers.act = lambda: 10", 80),
    ],
)
def test_what_the_caller_changed_in_a_module_is_changed_in_the_worker(change, size):
    main = with_helpers()
    before = capture(main.net)
    exec(change, vars(main))
    after = capture(main.net)
    assert after.fingerprint != before.fingerprint
    assert (in_worker(before)(), in_worker(after)()) == (8, size)


def test_a_module_that_was_edited_since_its_import_is_refused():
    sent = capture(with_helpers().net)
    Path("helpers.py").write_text(HELPERS.replace("return 1", "return 2"))
    with pytest.raises(InputError, match=r"helpers\.act is not what .*reload\(helpers\)"):
        in_worker(sent)


def write(**files):
    for name, text in files.items():
        file = Path(f"{name.replace('kit_', 'kit/')}.py")
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
    importlib.invalidate_caches()


@pytest.mark.parametrize(
    ("module", "line"),
    [
        ("config", "import config"),
        ("config", "config = __import__('config')"),
        ("kit.config", "from . import config"),
        ("kit.config", "from .config import WIDTH; return WIDTH"),
        ("kit.config", "import kit.config as config"),
    ],
)
def test_a_change_to_a_module_that_a_helper_imports_in_its_body_arrives(module, line):
    nets = f"def net():\n {line}\n return config.WIDTH"
    write(config="WIDTH = 10", kit_config="WIDTH = 10", kit_nets=nets)
    main = session(f"import {module}\nfrom kit.nets import net\n{module}.WIDTH = 500")
    assert in_worker(capture(main.net))() == 500


EDITED = """
import dataclasses
WIDTH = 1
@dataclasses.dataclass
class Config:
    depth: int = 2
def build(scale=3): return WIDTH * Config().depth * scale * 5
def make(): return lambda: 7
"""


@pytest.mark.parametrize("is_cached", [True, False])
@pytest.mark.parametrize("number", "1235")
def test_an_edit_is_refused_until_the_module_is_reloaded(number, is_cached, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", not is_cached)
    write(helpers=EDITED + "def renamed(): pass\nclass Renamed: pass")
    helpers = session("import helpers").helpers
    if not is_cached:
        capture(helpers.build)
    write(helpers=EDITED.replace(number, f"{number}0"))
    for _ in range(2):
        with pytest.raises(InputError, match=r"helpers.py has been edited.*from helpers import"):
            capture(helpers.build)
    assert in_worker(capture(importlib.reload(helpers).build))() == 300
    assert loading.warnings == []


def test_a_new_comment_is_no_edit(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    write(helpers=EDITED)
    main = session("from helpers import build")
    write(helpers=f"# A comment.\n{EDITED}")
    assert in_worker(capture(main.build))() == 30


@pytest.mark.parametrize(
    ("cell", "number", "value"),
    [
        ("from helpers import build as net", "5", 300),
        ("from helpers import build\nnet = lambda: build()", "3", 300),
        ("from helpers import Config\nnet = lambda: Config().depth", "2", 20),
        ("net = helpers.make()", "7", 70),
        ("import config\nreload(config)\nnet = lambda: config.build()", "5", 300),
    ],
)
def test_what_was_taken_from_a_module_before_its_reload_is_refused(cell, number, value):
    write(helpers=EDITED, config="from helpers import build")
    main = session("import helpers\nfrom importlib import reload", cell)
    write(helpers=EDITED.replace(number, f"{number}0"))
    importlib.reload(main.helpers)
    with pytest.raises(InputError, match=r"before helpers was reloaded. Run `from helpers import"):
        capture(main.net)
    exec(cell, vars(main))
    assert in_worker(capture(main.net))() == value


def test_a_function_that_the_caller_has_wrapped_is_not_stale():
    main = with_helpers("act = helpers.act\nhelpers.act = lambda: act() * 3")
    assert in_worker(capture(main.net))() == 24


def test_each_global_that_is_replaced_in_the_worker_is_named(monkeypatch):
    write(
        helpers="import os\nTHREADS = API_TOKEN = os.environ['N']\nSAME = 1\nnet = lambda: THREADS"
    )
    monkeypatch.setenv("N", "2")
    sent = capture(session("import helpers\nnet = lambda: helpers.net()").net)
    monkeypatch.setenv("N", "1")
    assert in_worker(sent)() == "2"
    (warning,) = loading.warnings
    assert ": helpers.API_TOKEN, helpers.THREADS (2 for the caller, 1 on import)" in warning
    assert "SAME" not in warning


def test_a_private_setting_is_sent_and_a_note_of_setting_up_is_named():
    write(
        helpers="_WIDE = _ready = False\nclass Block: _heads = 1\n"
        "def set_up():\n global _ready\n _ready = True\n"
        "def net(): return _WIDE, Block._heads, _ready"
    )
    main = session("import helpers as h\nh._WIDE, h.Block._heads = True, 4\nh.set_up()")
    assert in_worker(capture(main.h.net))() == (True, 4, False)
    assert "state: helpers._ready (True for the caller, False on import)" in loading.warnings[1]


@pytest.mark.parametrize(
    "body",
    [
        "return globals().get('W', 5)",
        "return [globals()[name] for name in 'W']",
        "return getattr(sys.modules[__name__], 'W', 5)",
        "import __main__; return getattr(__main__, 'W', 5)",
    ],
)
def test_globals_that_are_looked_up_by_text_are_refused(body):
    with pytest.raises(InputError, match="only the globals that its code names are sent"):
        capture(session(f"import sys\nW = 300\ndef net(): {body}").net)


def test_a_large_value_that_was_put_into_a_module_is_not_dropped():
    sent = capture(with_helpers("helpers.BIG = helpers.np.zeros(10**6)").net)
    with pytest.raises(InputError, match=r"helpers\.BIG is .*\(1000000,\).*inside the function"):
        in_worker(sent)


def test_a_module_that_the_worker_lacks_is_named():
    sent = capture(with_helpers().net)
    Path("helpers.py").unlink()
    importlib.invalidate_caches()
    with pytest.raises(InputError, match=r"net cannot be sent.*needs the module helpers"):
        in_worker(sent)


def test_a_module_that_makes_the_call_as_it_is_imported_is_not_imported_again():
    Path("helpers.py").write_text(
        "from trainmark.options.functions.capture import capture\n"
        "open('imports', 'a').write('once')\ndef net(): return 7\nsent = capture(net)"
    )
    importlib.invalidate_caches()
    assert in_worker(importlib.import_module("helpers").sent)() == 7
    assert Path("imports").read_text() == "once"


def test_another_pythons_bytecode_is_never_loaded(monkeypatch):
    sent = capture(lambda: 1)
    monkeypatch.setattr(importlib.util, "MAGIC_NUMBER", b"other")
    with pytest.raises(InputError, match=r"bytecode of Python 3.*same minor version"):
        in_worker(sent)


class OnGpu:
    shape, device = (2,), "cuda:0"


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (threading.Lock, "is a lock, which cannot leave its process. Make it inside"),
        (lambda: (n for n in range(3)), "is a generator, which cannot leave"),
        (lambda: Path(__file__).open(), "is an open file. Open it inside"),  # noqa: SIM115
        (lambda: np.memmap(__file__, mode="r"), "is mapped from a file"),
        (OnGpu, "is a tensor on cuda:0"),
        (lambda: np.zeros(2**18), "takes it over the limit of 1 MiB. Save it to a file"),
    ],
)
def test_what_cannot_be_sent_is_named_with_the_way_to_it(make, why, monkeypatch):
    monkeypatch.setattr(capturing, "MOST_BYTES", 2**20)
    main = session("def load(): return state\ndef net(): return load()")
    main.state = {"fine": 1, "items": [0, make()]}
    with pytest.raises(InputError) as raised:
        parse_options({"models": main.net})
    assert str(raised.value).startswith(
        "net cannot be sent to a worker: it refers to `load`, which refers to "
        f"`state['items'][1]`, which {why}"
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (Dense(2, 2), "this Dense is not a function"),
        ({"model": 1, "batch": 2}, "this dict is neither"),
        ([object()], "this object is neither"),
        ("__main__:net", "its name cannot run it"),
        (functools.partial(dict, guard=threading.Lock()), "it refers to `guard`, which is a lock"),
    ],
)
def test_what_is_no_function_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        find_suite({"models": given})


def test_different_functions_of_one_name_stay_apart_and_the_same_one_runs_once():
    first, second = (lambda width=width: width for width in (1, 2))
    bound = functools.partial(first, width=8, path="/tmp/x", act="relu")
    assert find_suite({"models": ["lenet,fcn5", first, second, first, bound]}).options.models == (
        *("lenet", "fcn5", "__main__:lambda", "__main__:lambda#2"),
        "__main__:lambda(act=relu, path=..., width=8)",
    )


def test_the_sides_of_a_race_are_named_apart_only_if_they_differ():
    a, b, same = (find_suite({"models": lambda width=width: width}) for width in (1, 2, 1))
    assert b.named_apart_from(a).entries[0].sweep.models == ("__main__:lambda#2",)
    assert same.named_apart_from(a).entries[0].sweep.models == ("__main__:lambda",)


def test_an_option_replaces_what_partial_has_bound():
    def net(batch_size, width):
        return Dense(batch_size, width)

    deliver(sent := capture(functools.partial(net, batch_size=4, width=2)))
    function = OwnFunction(sent, {"width": "3"})
    assert function.default("batch_size") == 4
    assert function.call({"batch_size": 8}).model == Dense(8, 3)
