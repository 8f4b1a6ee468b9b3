"""The controller stays apart from the frameworks that it measures."""

import subprocess
import sys

from support.commands import BRIEFLY, FRAMEWORKS


def test_the_controller_imports_no_framework():
    script = (
        "import sys, trainmark\n"
        f"assert trainmark.run('lenet', framework='paddle', **{BRIEFLY})[0].status == 'ok'\n"
        f"print(sorted(set(sys.modules) & {{'keras', *{FRAMEWORKS}}}))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
