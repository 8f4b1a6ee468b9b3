from trainmark.backends.framework import Framework
from trainmark.backends.torch.advice import script_lines

FRAMEWORK = Framework(
    packages=("torch",),
    layouts=("channels-first", "channels-last"),
    replays_graphs=True,
    cache_variable="TORCHINDUCTOR_CACHE_DIR",
    script_lines=script_lines,
)
