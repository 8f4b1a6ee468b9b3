from trainmark.backends.framework import Framework
from trainmark.case import Case


def _refusal(case: Case) -> str | None:
    if case.device == "cpu" and case.precision in ("bf16", "fp16"):
        return f"paddle has no {case.precision} on the CPU: its auto_cast leaves everything fp32"
    return None


FRAMEWORK = Framework(name="paddle", refusal=_refusal)
