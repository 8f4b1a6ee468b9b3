from trainmark.backends.framework import Framework

FRAMEWORK = Framework(
    packages=("tensorflow", "keras"),
    modes=("loop", "fit"),
    required_variables=lambda case: {"KERAS_BACKEND": "tensorflow"},
    default_variables={"KERAS_BACKEND": "tensorflow"},
    tuning_variables=lambda: {"TF_ENABLE_ONEDNN_OPTS": "1"},
)
