from trainmark.models.layers import (
    GELU,
    Attention,
    ClassToken,
    Conv,
    Dense,
    Embedding,
    FirstPosition,
    Identity,
    Layer,
    LayerNorm,
    Positions,
    Residual,
    Sequential,
    Shape,
    TiedEmbedding,
)
from trainmark.models.model import Model
from trainmark.models.shapes import output_shape


def pre_norm_block(norm: LayerNorm, attention: Attention, activation: GELU) -> Layer:
    width = norm.features
    attend = Sequential(
        norm, Dense(width, 3 * width, "normal"), attention, Dense(width, width, "normal")
    )
    expand = Sequential(
        norm, Dense(width, 4 * width, "normal"), activation, Dense(4 * width, width, "normal")
    )
    return Sequential(Residual(attend, Identity()), Residual(expand, Identity()))


def vit_s16(input_shape: Shape, classes: int) -> Layer:
    patches = Sequential(Conv(input_shape[2], 384, 16, stride=16, init="normal"), ClassToken(384))
    norm = LayerNorm(384, epsilon=1e-6)
    return Sequential(
        patches,
        Positions(*output_shape(patches, input_shape)),
        *[pre_norm_block(norm, Attention(heads=6), GELU())] * 12,
        Sequential(norm, FirstPosition(), Dense(384, classes, "normal")),
    )


def gpt2(input_shape: Shape, words: int) -> Layer:
    norm = LayerNorm(768)
    block = pre_norm_block(norm, Attention(heads=12, causal=True), GELU(approximate=True))
    return TiedEmbedding(
        Embedding(words, 768), Sequential(Positions(1024, 768), *[block] * 12, norm)
    )


VIT_S16 = Model(
    name="vit-s16",
    summary="ViT-Small, 16x16 patches",
    build=vit_s16,
    input_shape=(224, 224, 3),
    classes=1000,
    epoch_size=1_281_167,
    optimizer="adamw",
    lr=3e-4,
    cpu_batch_size=4,
    gpu_batch_size=64,
    verify_size=32,
)
GPT2 = Model(
    name="gpt2",
    summary="GPT-2 small",
    build=gpt2,
    task="next-word",
    input_shape=(1024,),
    classes=50_257,
    epoch_size=100_000,
    optimizer="adamw",
    lr=3e-4,
    cpu_batch_size=1,
    gpu_batch_size=4,
    verify_size=8,
)
