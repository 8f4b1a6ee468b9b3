"""One worker process, with all that it starts."""

import contextlib
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

from trainmark.launch.launchers import LAUNCHER_VARIABLE
from trainmark.launch.messages import BOOT_SCRIPT, SCRATCH_VARIABLE, Program
from trainmark.launch.tree import end_descendants
from trainmark.sensors.resident import high_water_mark


class WorkerProcess:
    def __init__(self, program: Program, scratch: Path, tmpdir: dict[str, str]) -> None:
        # A framework would take a launcher's ranks and ports in place of those it is given.
        inherited = {k: v for k, v in os.environ.items() if not LAUNCHER_VARIABLE.fullmatch(k)}
        if program.role == "relay":
            # A user's command was given them on purpose.
            inherited = {k: v for k, v in os.environ.items() if k != "TRAINMARK_TOKEN"}
        variables = {**program.defaults, **inherited, **tmpdir, **program.variables}
        python = Path(program.python)
        python = python / "bin/python" if python.is_dir() else python
        self.channel, far_end = socket.socketpair()
        self._memory_kills = _memory_kills()
        self.memory_cap, self._passed_cap = program.memory_cap, False
        with far_end:
            self._process = subprocess.Popen(
                [python, "-u", str(BOOT_SCRIPT), program.role, str(far_end.fileno())],
                env={**variables, SCRATCH_VARIABLE: str(scratch)},
                cwd=program.folder if os.access(program.folder or "", os.X_OK) else None,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[far_end.fileno()],
                # Its own group, so that one signal reaches its children and nobody else.
                start_new_session=True,
            )
        assert self._process.stdout
        self.output, self.pid, self.role = self._process.stdout, self._process.pid, program.role
        # If memory runs out, the kernel should pick this worker and not a bystander.
        with contextlib.suppress(OSError):
            Path(f"/proc/{self._process.pid}/oom_score_adj").write_text("1000")

    def signal(self, number: signal.Signals) -> None:
        if self.role == "relay" and number == signal.SIGKILL and self._process.returncode is None:
            end_descendants(self.pid)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def examine(self) -> bool:
        """Whether it is stopped, or stuck in the kernel. It is also asked to print its stacks."""
        os.kill(self._process.pid, signal.SIGUSR1)
        status = Path(f"/proc/{self._process.pid}/stat").read_bytes()
        return status.rpartition(b")")[2].split()[0] in (b"T", b"t", b"D")

    def enforce_cap(self) -> bool:
        """Ends it if it has ever held more than its cap, and says whether that is so."""
        if self.memory_cap and not self._passed_cap:
            self._passed_cap = (high_water_mark(self._process.pid) or 0) > self.memory_cap
            if self._passed_cap:
                self.signal(signal.SIGKILL)
        return self._passed_cap

    def has_exited(self) -> bool:
        # Left unreaped, so that its id cannot pass to another process before `end` signals it.
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        return os.waitid(os.P_PID, self._process.pid, flags) is not None

    def end(self) -> int:
        self.signal(signal.SIGKILL)
        return self._process.wait()

    def was_killed_for_memory(self) -> bool:
        killed = self._process.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL)
        # A relay outlives the process that was killed.
        killed |= self.role == "relay"
        return self._passed_cap or (killed and _memory_kills() > self._memory_kills)


def _memory_kills() -> int:
    try:
        match = re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE)
    except OSError:
        return 0
    return int(match[1]) if match else 0
