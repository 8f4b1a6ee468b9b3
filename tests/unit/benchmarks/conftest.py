import sys

from support.commands import ROOT

# The benchmarks are scripts, which import each other from their own folder.
sys.path.append(str(ROOT / "benchmarks"))
