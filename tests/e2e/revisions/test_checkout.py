"""What a command finds under --revision. Each planned command is run as it is, without timing."""

import contextlib
import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from support.repositories import commit, git, snapshot, write
from trainmark import revision_imports
from trainmark.errors import CaseError, InputError
from trainmark.launch.fleet import Fleet, Node
from trainmark.launch.ssh import SshLink
from trainmark.options.parsing import parse_options
from trainmark.planning.plan import plan_suite
from trainmark.planning.suite import single_sweep

PYTHON = sys.executable
STARTUP = f"""
import importlib.util
spec = importlib.util.spec_from_file_location("redirect", {revision_imports.__file__!r})
spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
module.install()
"""
SHOW = "import pkg.model; print(pkg.model.AGE)"
# The two ways in which build tools make an install editable without a plain path.
FINDER = """
import importlib.machinery, importlib.util, sys
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "pkg":
            return importlib.util.spec_from_file_location(name, "{0}/src/pkg/__init__.py")
        if name.startswith("pkg."):
            return importlib.machinery.PathFinder.find_spec(name, ["{0}/src/pkg"])
sys.meta_path.{1}Finder)
"""


@contextlib.contextmanager
def planned(*command, revision="HEAD~"):
    options = parse_options({"command": list(map(str, command)), "revision": revision})
    with contextlib.ExitStack() as stack:
        (found,) = plan_suite(single_sweep(options), stack=stack)
        yield found


def output(*command, revision="HEAD~", path=""):
    with planned(*command, revision=revision) as plan:
        write({"sitecustomize.py": STARTUP}, startup := Path(os.environ["TMPDIR"], "../startup"))
        variables = dict(plan.variables, PYTHONPATH=f"{startup}{path and ':'}{path}")
        ended = subprocess.run(
            plan.command,
            cwd=plan.folder,
            env=os.environ | variables,
            text=True,
            capture_output=True,
        )
        assert ended.returncode == 0, ended.stderr
        return " ".join([*ended.stdout.split(), *plan.warnings, *plan.checkout.check_imports()])


def shell(line, **options):
    return output("sh", "-c", line, **options)


@pytest.fixture
def package():
    files = {"src/pkg/__init__.py": "", "src/pkg/model.py": "AGE = 'old'", "train.py": SHOW}
    commit({**files, ".gitignore": ".venv\nbuild\n*.so\n__pycache__"})
    commit({"src/pkg/model.py": "AGE = 'new'", "src/pkg/added.py": "", "src/fresh/a.py": ""})
    return Path.cwd()


@pytest.fixture
def site(package):
    venv.create(".venv", symlinks=True)
    return next(Path(".venv").absolute().glob("lib/*/site-packages"))


def test_the_users_repository_is_not_touched_and_no_hook_runs(package, temporary):
    write({"train.py": "stashed"})
    git("stash")
    write({"src/pkg/model.py": "AGE = 'staged'", "scratch/helper.py": ""})
    git("add", "src")
    git("config", "core.splitIndex", "true")
    hooks = ("post-checkout", "post-index-change", "reference-transaction")
    write({f".git/hooks/{name}": f"#!/bin/sh\ntouch {package}/ran" for name in hooks})
    before = snapshot(package)
    script = f"import scratch.helper; {SHOW}; open('train.py', 'w'); open('out', 'w')"
    assert output(PYTHON, "-c", script, path=package / "src") == "old"
    assert snapshot(package) == before
    assert not list(temporary.iterdir())


def test_the_variables_of_a_git_hook_do_not_aim_it_at_the_users_index(package, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(package / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(package / ".git/index"))
    before = snapshot(package)
    assert shell("cat src/pkg/model.py") == "AGE = 'old'"
    assert snapshot(package) == before


def test_files_keep_their_modes_and_links_whatever_the_export_attributes():
    files = {"run": "#!/bin/sh\ncat near far whole hidden", "a": "old ", "hidden": "$Format:%H$"}
    links = {"near": Path("a"), "far": Path("../outside"), "whole": Path("a").absolute()}
    write({"../outside": "outside "})
    first = commit(files | links | {".gitattributes": "hidden export-ignore export-subst"})
    commit({"a": "new ", "run": None})
    assert output("./run") == "old outside old $Format:%H$"
    assert shell("git rev-parse HEAD; git status --porcelain a run") == first


def test_untracked_paths_are_the_users_and_files_added_since_are_absent():
    commit({".gitignore": "data\n*.so", "pkg/a.py": "", "cache/was": "tracked ", "cfg": "old "})
    git("rm", "-r", "--cached", "cache")
    commit({".gitignore": "data\n*.so\ncache", "pkg/added.py": "", "cfg": "new ", "n/.keep": ""})
    write({"data/x": "data ", "pkg/e.so": "built ", "cache/was": "now ", "cache/more": "more "})
    write({"n/file": "beside ", "current": Path("cfg"), "pkg/__pycache__/a.pyc": ""})
    found = shell("cat data/x pkg/e.so cache/was cache/more n/file current; ls -A pkg n")
    assert found == "data built tracked more beside old n: file pkg: a.py e.so"
    assert Path("data/x").read_text() == "data "


def test_a_walk_finds_the_data_in_a_folder_with_a_tracked_file():
    commit({"data/raw/README": "", ".gitignore": "*.jpg"})
    write({"data/raw/cats/1.jpg": ""})
    walk = "import os; print(*sorted(f for _, _, files in os.walk('data') for f in files))"
    assert output(PYTHON, "-c", walk, revision="HEAD") == "1.jpg README"


def test_nothing_is_linked_through_a_link_that_the_revision_has():
    write({"../elsewhere/kept": ""})
    commit({"folder": Path("../elsewhere").resolve()})
    commit({"folder": None, "folder/tracked": ""})
    write({"folder/untracked": ""})
    assert shell("ls folder/") == "kept"
    assert [file.name for file in Path("../elsewhere").iterdir()] == ["kept"]


@pytest.mark.parametrize("folder", ["src/pkg", "src/fresh", "runs/today"])
def test_the_working_folder_may_lie_below_the_root(package, monkeypatch, folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    monkeypatch.chdir(folder)
    assert shell("cat ../../src/pkg/model.py") == "AGE = 'old'"


def test_paths_into_the_tree_lead_to_the_checkout(package, monkeypatch):
    model = package / "src/pkg/model.py"
    write({"../alias": package})
    alias = package.parent / "alias/src/pkg/model.py"
    assert output("cat", model, alias) == "AGE = 'old'" * 2
    assert output("dd", f"if={model}") == shell(f"cd {package} && cat src/*/m*") == "AGE = 'old'"
    commit({"../other/train.py": "print('other')"}, "../other")
    monkeypatch.chdir("../other")
    assert output(PYTHON, "../project/train.py", path=package / "src") == "old"


def test_a_tracked_program_on_the_path_is_the_revisions(monkeypatch):
    commit({"bin/train": '#!/bin/sh\ncat "$(dirname "$0")/../config"', "config": "old"})
    commit({"config": "new"})
    write({"bin/untracked": ""})
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=":")
    assert output("train") == "old"


def test_other_hosts_and_tracked_data_that_differs_are_refused(package):
    def plan(fleet=None, **options):
        with contextlib.ExitStack() as stack:
            plan_suite(single_sweep(parse_options({"revision": "HEAD~", **options})), fleet, stack)

    never_connected = SshLink("localhost", ["false"], [])
    with pytest.raises(InputError, match="cannot run on other hosts"):
        plan(Fleet((Node((never_connected,)),)), command=[PYTHON, "train.py"])
    with pytest.raises(InputError, match="is tracked, and differs"):
        plan(models="train.py:net", data="src/fresh")


def test_a_submodule_is_at_its_pinned_commit_with_its_untracked_files():
    commit({"train.py": "print('old')"}, "../library")
    git("init")
    git("submodule", "add", Path("../library").resolve(), "library")
    commit({})
    commit({"train.py": "print('new')"}, "library")
    commit({})
    write({"library/built.so": "built"})
    assert output(PYTHON, "library/train.py") == "old"
    assert shell("cat library/built.so") == "built"
    git("update-index", "--cacheinfo", f"160000,{'1' * 40},library")
    git("commit", "--message=Pin what was never fetched")
    with pytest.raises(InputError, match="needs commit 11111111 of the submodule library"):
        shell("true", revision="HEAD")


def test_an_lfs_pointer_gets_its_contents_or_a_warning():
    digest = hashlib.sha256(b"weights").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize 7\n"
    commit({"w.bin": pointer})
    commit({"w.bin": "others"})
    assert "w.bin is only a Git LFS pointer" in shell("true")
    write({f".git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}": "weights"})
    assert shell("cat w.bin") == "weights"


def test_an_extension_whose_source_differs_is_named(package):
    commit({"src/kernel.cu": "new"})
    write({"src/pkg/kernel.abi3.so": ""})
    assert "src/kernel.cu differs at the revision, but nothing is built anew" in shell("true")


def test_a_linked_worktree_and_a_shallow_clone_work(package, monkeypatch):
    git("worktree", "add", "../linked", "-b", "other")
    git("clone", "--depth=1", "--no-single-branch", "-b", "other", package.as_uri(), "../shallow")
    monkeypatch.chdir("../linked")
    assert shell("cat src/pkg/model.py") == "AGE = 'old'"
    monkeypatch.chdir("../shallow")
    assert shell("git log --format=%s", revision="origin/main") == "A change"
    with pytest.raises(InputError, match=r"Did you mean --revision origin/main\?"):
        shell("true", revision="main")
    with pytest.raises(InputError, match="git fetch --unshallow"):
        shell("true")


@pytest.mark.parametrize("revision", ["nowhere", "--all", "-h", "HEAD:train.py", "^HEAD", "@~..@"])
def test_what_is_no_commit_is_refused(package, revision):
    with pytest.raises(InputError, match="has no commit"):
        shell("true", revision=revision)


def test_a_missing_script_or_repository_is_named(package, temporary):
    with pytest.raises(InputError, match=r"commit \w{8} has no src/pkg/added.py"):
        output(PYTHON, "src/pkg/added.py")
    assert not list(temporary.iterdir())
    shutil.rmtree(".git")
    with pytest.raises(InputError, match="needs a git repository"):
        output(PYTHON, "train.py")


@pytest.mark.parametrize("kind", ["path", "last finder", "first finder", "links"])
def test_an_editable_install_gives_the_revisions_modules(package, site, kind):
    names = ("__init__.py", "model.py", "added.py")
    where = "append(" if kind == "last finder" else "insert(0, "
    entry = {"path": package / "src", "links": package / "build"}.get(kind, "import finder")
    write({f"build/pkg/{name}": package / "src/pkg" / name for name in names})
    write({"e.pth": f"{entry}\n", "finder.py": FINDER.format(package, where), "lib.py": ""}, site)
    script = f"""#!{package}/.venv/bin/python
import contextlib, lib
{SHOW}
print(lib.__file__)
for name in ("pkg.added", "fresh"):
    with contextlib.suppress(ImportError):
        print(__import__(name))
"""
    write({".venv/bin/train": script})
    assert subprocess.check_output([".venv/bin/train"], text=True).startswith("new")
    assert output(package / ".venv/bin/train") == f"old {site}/lib.py"


@pytest.mark.parametrize("name", ["mine.py", "scratch/mine.py"])
def test_an_untracked_script_imports_the_revisions_modules(package, name):
    root = f"pathlib.Path(__file__).resolve().parents[{name.count('/')}]"
    script = f"import pathlib, sys; sys.path.insert(0, '{package}/src'); {SHOW}"
    write({name: f"{script}; print(({root} / 'src/pkg/model.py').read_text())"})
    assert output(PYTHON, name) == "old AGE = 'old'"
    assert shell(f"n={name[:-3]}; {PYTHON} $n.py").startswith("old")


def test_a_spawned_process_imports_the_revisions_modules(package):
    script = f"""import multiprocessing
def show():
    {SHOW}
if __name__ == "__main__":
    multiprocessing.get_context("spawn").Process(target=show).start()
"""
    write({"spawning.py": script})
    assert output(PYTHON, "spawning.py", path=package / "src") == "old"


@pytest.mark.parametrize("age", ["old", "new", "older"])
def test_an_install_that_is_not_editable_fails(site, age):
    write({"pkg/__init__.py": "", "pkg/model.py": f"AGE = '{age}'"}, site)
    with pytest.raises(CaseError, match=r"pkg\.model was imported from .*site-packages.*editable"):
        output(".venv/bin/python", "train.py")


def test_a_library_that_only_shares_a_name_is_no_failure(site):
    write({"lib/__init__.py": "", "lib/utils.py": "# Theirs."}, site)
    commit({"examples/lib/utils.py": "# Ours."})
    command = (".venv/bin/python", "-c", "import lib.utils")
    assert output(*command, revision="HEAD") == ""
    assert "If they are one module, its change has not been measured" in output(*command)


def test_a_built_copy_fails_and_one_that_is_merely_stale_is_named(package):
    shutil.copytree("src", "build/lib")
    with pytest.raises(CaseError, match=r"build/lib/pkg/model\.py, and not from src/pkg/model\.py"):
        output(PYTHON, "train.py", path="build/lib")
    assert output(PYTHON, "train.py", path="build/lib", revision="HEAD") == "new"
    write({"build/lib/pkg/model.py": "AGE = 'stale'"})
    assert "differs from that copy" in output(PYTHON, "train.py", path="build/lib", revision="HEAD")


def test_a_file_that_is_run_by_its_path_in_the_tree_fails(package):
    load = f"""import importlib.util
spec = importlib.util.spec_from_file_location("model", "{package}/src/pkg/model.py")
spec.loader.exec_module(importlib.util.module_from_spec(spec))
"""
    write({"load.py": load, "run.sh": f"{PYTHON} {package}/src/pkg/model.py"})
    for command in ((PYTHON, "load.py"), ("sh", "run.sh")):
        with pytest.raises(CaseError, match=r"it ran your tree's src/pkg/model\.py"):
            output(*command)
