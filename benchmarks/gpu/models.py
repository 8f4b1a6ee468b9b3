"""Small models that reach a card's code paths in seconds."""

from trainmark.layers import (
    GELU,
    LSTM,
    Attention,
    BatchNorm,
    ClassToken,
    Conv,
    Dense,
    Embedding,
    FirstPosition,
    Flatten,
    LayerNorm,
    Positions,
    Sequential,
    TiedEmbedding,
)
from trainmark.models.zoo.transformers import pre_norm_block

# Two heads of 64, which every fused attention kernel takes.
WIDTH = 128


def every_kind(input_shape=(28, 36, 3), classes=16):
    """A convolution, an LSTM, attention and dense layers, over 64 positions."""
    return Sequential(
        Sequential(Conv(input_shape[2], WIDTH, 4, stride=4), BatchNorm(WIDTH), ClassToken(WIDTH)),
        LSTM(WIDTH, WIDTH),
        pre_norm_block(LayerNorm(WIDTH), Attention(heads=2), GELU()),
        Sequential(FirstPosition(), Dense(WIDTH, classes)),
    )


def small_gpt(input_shape=(16,), classes=100):
    block = pre_norm_block(LayerNorm(WIDTH), Attention(heads=2, causal=True), GELU(True))
    model = TiedEmbedding(Embedding(classes, WIDTH), Sequential(Positions(16, WIDTH), block))
    return {"model": model, "optimizer": "adamw"}


def too_wide(input_shape=(4, 4, 1), classes=10):
    """A mebibyte of activations for each sample. BatchNorm keeps a compiler from fusing it away."""
    width = 2**18
    return Sequential(
        Flatten(), Dense(16, width), BatchNorm(width, spatial=False), Dense(width, classes)
    )
