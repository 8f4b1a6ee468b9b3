"""Two hosts on one machine: namespaces joined by a cable, each with a real sshd."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from support.commands import NUMPY_STARTUP, ROOT, is_alive, wait_until

ADDRESSES = {"alpha": "10.77.0.1", "beta": "10.77.0.2"}
# For what listens on every interface: a network that has only loopback.
CONFINED = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
SSHD = "/usr/sbin/sshd"

_BOOT = """
set -e
hostname node-{name}
mount -t tmpfs none /run
mkdir /run/sshd
mount --bind {folder}/hosts-{name} /etc/hosts
ip link set lo up
{extra}
exec {sshd} -D -e -f {folder}/sshd_config
"""


class Hosts:
    """The command runs on alpha, and reaches both by ssh. beta lacks trainmark's code."""

    def __init__(self, folder):
        self._folder, self._daemons = folder, {}
        self.flags = [f"--ssh=ssh -F {folder}/ssh_config", "--hosts=alpha,beta"]

    def start(self):
        self._write_settings()
        for name in ADDRESSES:
            extra = f"mount -t tmpfs none {ROOT}/src" if name == "beta" else ""
            boot = _BOOT.format(name=name, folder=self._folder, extra=extra, sshd=SSHD)
            log = self._folder / f"sshd-{name}.log"
            with log.open("w") as output:
                command = ["unshare", "--net", "--uts", "--mount", "sh", "-c", boot]
                self._daemons[name] = daemon = subprocess.Popen(command, stderr=output)
            wait_until(lambda: "listening" in log.read_text() or daemon.poll(), 20)  # noqa: B023
            if daemon.poll():
                _give_up(log.read_text())
        far_end = f"peer name cable netns {self._daemons['beta'].pid}"
        self.run("alpha", f"ip link add cable type veth {far_end}")
        for name, address in ADDRESSES.items():
            self.run(name, f"ip address add {address}/24 dev cable && ip link set cable up")

    def on(self, name):
        pid = self._daemons[name].pid
        return ["nsenter", f"--target={pid}", "--net", "--uts", "--mount", f"--wd={Path.cwd()}"]

    def run(self, name, script):
        subprocess.run([*self.on(name), "sh", "-c", script], check=True)

    def processes(self, name):
        """All in that host's namespace, but for sshd's own."""
        space = Path(f"/proc/{self._daemons[name].pid}/ns/net").readlink()
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                inside = Path(f"/proc/{process.pid}/ns/net").readlink() == space
                if inside and is_alive(process) and not process.name().startswith("sshd"):
                    found.append(process)
        return found

    def stop(self):
        for name, daemon in self._daemons.items():
            if daemon.poll() is None:
                sessions = psutil.Process(daemon.pid).children(recursive=True)
                for process in [*self.processes(name), *sessions]:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.kill()
            daemon.kill()
            daemon.wait()

    def _write_settings(self):
        folder = self._folder
        for key in ("host_key", "user_key"):
            subprocess.run(
                ["ssh-keygen", "-q", "-ted25519", "-N", "", "-f", folder / key], check=True
            )
        (folder / "known_hosts").write_text(
            f"{','.join(ADDRESSES.values())} {(folder / 'host_key.pub').read_text()}"
        )
        (folder / "sshd_config").write_text(
            f"HostKey {folder}/host_key\nAuthorizedKeysFile {folder}/user_key.pub\n"
            "StrictModes no\nUsePAM no\nPasswordAuthentication no\nPidFile none\n"
            f"SetEnv HOME={folder} PYTHONPATH={NUMPY_STARTUP}\n"
        )
        (folder / "ssh_config").write_text(
            "".join(f"Host {name}\n HostName {address}\n" for name, address in ADDRESSES.items())
            + f"Host stranger\n HostName {ADDRESSES['beta']}\n HostKeyAlias stranger\n"
            + f"Host closed\n HostName {ADDRESSES['beta']}\n Port 23\n"
            + f"Host *\n IdentityFile {folder}/user_key\n IdentityAgent none\n"
            + f" UserKnownHostsFile {folder}/known_hosts\n"
        )
        for name in ADDRESSES:
            # As Debian does, each host takes its own name for loopback.
            (folder / f"hosts-{name}").write_text(f"127.0.0.1 localhost\n127.0.1.1 node-{name}\n")


def require(*programs, root=False, advice=None):
    missing = [program for program in programs if not shutil.which(program)]
    if missing or (root and os.geteuid()):
        _give_up(f"needs {', '.join(missing) or 'root'}" + (f": {advice}" if advice else ""))


def _give_up(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
