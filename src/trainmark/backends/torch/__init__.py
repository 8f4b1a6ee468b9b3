from trainmark.backends.framework import Framework

FRAMEWORK = Framework(packages=("torch",))
