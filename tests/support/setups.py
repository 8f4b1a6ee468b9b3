"""What a backend is asked to build, for tests that call one directly."""

from trainmark.backends.setup import Setup
from trainmark.models.optimizers import SGD
from trainmark.schema.rank_context import RankContext

PLAIN = Setup(
    batch_size=2,
    optimizer=SGD(0.1),
    device="cpu",
    context=RankContext(),
    threads=1,
    precision="fp32",
    loss_scale=None,
    compiled=False,
    mode="loop",
    tuning=True,
    channels_last=True,
    seed=0,
)
