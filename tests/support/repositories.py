"""Real git repositories."""

import subprocess
from pathlib import Path

_SETTINGS = (
    *("user.name=Test", "user.email=test@example.com", "commit.gpgSign=false"),
    *("init.defaultBranch=main", "protocol.file.allow=always", "gc.auto=0"),
)


def git(*arguments, folder="."):
    settings = [word for each in _SETTINGS for word in ("-c", each)]
    command = ["git", *settings, "-C", folder, *arguments]
    return subprocess.check_output(command, text=True, stderr=subprocess.PIPE).strip()


def write(files, folder="."):
    """A `Path` in place of a text makes a link, and None removes the file."""
    for name, text in files.items():
        file = Path(folder, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        if isinstance(text, Path):
            file.symlink_to(text)
        elif text is not None:
            file.write_text(text)
            file.chmod(0o755 if text.startswith("#!") else 0o644)


def commit(files, folder="."):
    write(files, folder)
    if not Path(folder, ".git").exists():
        git("init", folder=folder)
    git("add", "--all", folder=folder)
    git("commit", "--allow-empty", "--message=A change", folder=folder)
    return git("rev-parse", "HEAD", folder=folder)


def snapshot(folder):
    """Everything in it, with .git, down to the times of change."""
    return {
        path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in Path(folder).rglob("*")
    }
