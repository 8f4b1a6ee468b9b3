"""An agent on another host, started through the system's `ssh` with its code sent along."""

import base64
import collections
import contextlib
import functools
import io
import shlex
import subprocess
import sys
import threading
import zipfile
from collections.abc import Sequence
from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path

from trainmark.errors import CaseError
from trainmark.launch.host import Host, end_transport
from trainmark.launch.links import Link
from trainmark.launch.messages import BOOT_SCRIPT

# Nobody is there to answer a prompt, so an unknown host key or a password fails at once.
_OPTIONS = ("-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "-o", "RemoteCommand=none")
_START_SECONDS = 60
_READY = "trainmark-agent-ready"
# A login script may print before this does, so the stream starts after the mark.
_UNPACK = f"""
import base64, io, runpy, sys, tempfile, zipfile
with tempfile.TemporaryDirectory(prefix="trainmark-") as folder:
    zipfile.ZipFile(io.BytesIO(base64.b64decode(code))).extractall(folder)
    print("\\n{_READY}", flush=True)
    sys.argv[1:] = ["agent"]
    runpy.run_path(folder + "/trainmark/boot.py", run_name="__main__")
"""
# One line for any login shell: the first of the interpreters that is new enough reads the rest.
_FIND_PYTHON = (
    'for p; do [ -d "$p" ] && p="$p/bin/python"; '
    '"$p" -I -S -c "import sys; sys.exit(sys.version_info < (3, 10))" 2>/dev/null && '
    'exec "$p" -I -S -c "import sys; exec(sys.stdin.readline())"; done; '
    'echo "it has no Python 3.10 or newer among: $*" >&2; exit 127'
)
_HINTS = {
    "Host key verification failed": "Connect once with ssh, to check and save its key",
    "Permission denied": "It must accept a key or an agent, since nobody can type a password",
    "has no Python": "Name one with --python FRAMEWORK=PATH",
}


class SshLink(Link):
    starts_afresh = True

    def __init__(self, name: str, ssh: Sequence[str], pythons: Sequence[str]) -> None:
        self.name = name
        candidates = dict.fromkeys([sys.executable, "python3", *pythons])
        remote = shlex.join(["sh", "-c", _FIND_PYTHON, "sh", *candidates])
        self._command = [*ssh, *_OPTIONS, name, remote]
        self._process: subprocess.Popen[bytes] | None = None
        self._host: Host | None = None
        self._opening = threading.Lock()

    def open(self) -> AbstractContextManager[Host]:
        with self._opening:
            if self._host is None or self._host.lost.is_set():
                self.connect()
            assert self._host
            return contextlib.nullcontext(self._host)

    def connect(self) -> None:
        self.close()
        pipe = subprocess.PIPE
        try:
            self._process = process = subprocess.Popen(
                self._command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            )
        except OSError as error:
            raise self._unreachable(f"cannot run {self._command[0]}: {error.strerror}") from None
        assert process.stdin and process.stdout and process.stderr
        complaints: collections.deque[bytes] = collections.deque(maxlen=3)
        listener = threading.Thread(target=complaints.extend, args=(process.stderr,), daemon=True)
        listener.start()
        deadline = threading.Timer(_START_SECONDS, process.kill)
        deadline.daemon = True
        deadline.start()
        with contextlib.suppress(OSError):
            process.stdin.write(_first_line())
            process.stdin.flush()
        host_info = None
        if any(line.strip() == _READY.encode() for line in process.stdout):
            self._host = Host(self.name, process.stdout, process.stdin)
            host_info = self._host.describe()
        deadline.cancel()
        if host_info is None:
            self.close()
            listener.join(1)
            said = " ".join(b" ".join(list(complaints)).decode(errors="replace").split())
            raise self._unreachable(said or f"no answer within {_START_SECONDS} s")
        assert self._host
        self.host_info, self.address = host_info, host_info.ssh_address
        self._host.keep_in_touch(process.kill)

    def close(self) -> None:
        if self._process:
            end_transport(self._process)
        self._process = self._host = None

    def _unreachable(self, cause: str) -> CaseError:
        hints = [hint for sign, hint in _HINTS.items() if sign in cause]
        sentences = [f"cannot start on {self.name}: {cause.rstrip('.')}", *hints]
        return CaseError("failed", ". ".join(sentences))


@functools.cache
def _first_line() -> bytes:
    package, archive = BOOT_SCRIPT.parent, io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as files:
        for file in package.rglob("*.py"):
            files.write(file, Path("trainmark", file.relative_to(package)))
        if (nvml := find_spec("pynvml")) and nvml.origin:
            files.write(nvml.origin, "pynvml.py")
    return f"code = {base64.b64encode(archive.getvalue())!r}; exec({_UNPACK!r})\n".encode()
