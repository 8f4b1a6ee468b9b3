"""Python imports this as it starts, because the relay has put this folder on PYTHONPATH.

The syntax is old on purpose: a command may run any Python.
"""

import os
import sys


def _hook():  # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    folder = os.environ.get("TRAINMARK_HOOKS")
    if not folder or not os.path.isdir(folder):
        return
    is_too_old = sys.version_info < (3, 10)
    open(os.path.join(folder, "too-old" if is_too_old else "hooked"), "a").close()
    if not is_too_old:
        import importlib.util

        package = os.path.join(os.path.dirname(os.path.dirname(here)), "__init__.py")
        spec = importlib.util.spec_from_file_location("trainmark", package)
        assert spec and spec.loader
        sys.modules["trainmark"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["trainmark"])
        importlib.import_module("trainmark.hooks.install").install()


def _run_their_own():  # type: () -> None
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


try:
    _hook()
finally:
    _run_their_own()
