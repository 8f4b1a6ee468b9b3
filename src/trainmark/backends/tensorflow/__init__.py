from trainmark.backends.framework import Framework
from trainmark.case import Case


def _refusal(case: Case) -> str | None:
    if case.servers and case.mode == "fit":
        return "Keras 3's `fit` does not work with parameter servers"
    if case.servers and case.compile == "on":
        return "XLA cannot reach variables on a parameter server"
    return None


FRAMEWORK = Framework(
    packages=("tensorflow", "keras"),
    modes=("loop", "fit"),
    strategies=("allreduce", "ps-async"),
    shares_process=True,
    refusal=_refusal,
    required_variables=lambda case: {"KERAS_BACKEND": "tensorflow"},
    default_variables={"KERAS_BACKEND": "tensorflow"},
    tuning_variables=lambda: {"TF_ENABLE_ONEDNN_OPTS": "1"},
)
