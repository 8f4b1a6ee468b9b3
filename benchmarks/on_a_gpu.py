"""All that needs a GPU: its tests, and resnet50 against timm at batch 256 in bf16."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from against_timm import race_timm

from trainmark.errors import CaseError
from trainmark.runner.session import probe


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that has PyTorch for the GPU, and timm")
    python = str(Path(parser.parse_args().python).absolute())
    try:
        gpus = probe("torch", python, None).gpus
    except CaseError as error:
        sys.exit(error.reason)
    if not gpus:
        sys.exit(f"PyTorch in {python} finds no GPU, so nothing was measured.")
    print(gpus[0], flush=True)
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-m", "gpu", "-rs"],
        cwd=Path(__file__).parents[1],
        env={**os.environ, "TRAINMARK_TEST_PYTHON_TORCH": python},
    )
    return 0 if race_timm(python, "gpu") and not tests.returncode else 1


if __name__ == "__main__":
    sys.exit(main())
