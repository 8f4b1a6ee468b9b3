from trainmark.backends.framework import Framework

FRAMEWORK = Framework(
    name="tensorflow",
    modes=("loop", "fit"),
    required_variables=lambda case: {"KERAS_BACKEND": "tensorflow"},
    tuning_variables={"TF_ENABLE_ONEDNN_OPTS": "1"},
)
