"""Text as token ids: what every text format opens as."""

from typing import NamedTuple

from trainmark.data.feeds import Array


class Sequences(NamedTuple):
    """Token ids end to end. Sequence `i` lies from `offsets[i]` up to `offsets[i + 1]`."""

    tokens: Array
    offsets: Array


class Tokenized(NamedTuple):
    """A source, a target and a label for each sample. The test split follows the training split."""

    sources: Sequences
    # Each is empty, except in translation.
    targets: Sequences
    labels: Array
    # The id that ends a target.
    eos: int
