from trainmark.backends.framework import Framework

FRAMEWORK = Framework(name="torch")
