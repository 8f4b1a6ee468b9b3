from trainmark.models.layers import (
    LSTM,
    AtLastWord,
    Dense,
    Embedding,
    Layer,
    Sequential,
    Shape,
    Tanh,
    Translator,
)
from trainmark.models.model import Model

IMDB_WORDS = 5147


def lstm_ptb(input_shape: Shape, words: int) -> Layer:
    return Sequential(Embedding(words, 256), LSTM(256, 256), LSTM(256, 256), Dense(256, words))


def lstm_imdb(input_shape: Shape, classes: int) -> Layer:
    reader = Sequential(Embedding(IMDB_WORDS, 512), Dense(512, 512), Tanh(), LSTM(512, 512))
    return Sequential(AtLastWord(reader), Dense(512, classes))


def seq2seq(input_shape: Shape, words: int) -> Layer:
    translator = Translator(
        source=Embedding(words, 512),
        target=Embedding(words, 512),
        forwards=LSTM(512, 512),
        backwards=LSTM(512, 512),
        start=Dense(512, 512, bias=False),
        key_score=Sequential(Dense(1024, 512, bias=False), Dense(512, 1, bias=False)),
        query_score=Sequential(Dense(512, 512, bias=False), Dense(512, 1, bias=False)),
        cell=LSTM(1024 + 512, 512),
    )
    return Sequential(translator, Dense(512, words))


LSTM_PTB = Model(
    name="lstm-ptb",
    summary="Two-layer LSTM language model",
    build=lstm_ptb,
    task="next-word",
    input_shape=(32,),
    classes=10_000,
    epoch_size=29_049,
    optimizer="sgd",
    lr=0.1,
    clip=5.0,
    sums_over_time=True,
    cpu_batch_size=64,
    gpu_batch_size=256,
)
LSTM_IMDB = Model(
    name="lstm-imdb",
    summary="LSTM that classifies reviews",
    build=lstm_imdb,
    task="sentiment",
    input_shape=(512,),
    classes=2,
    vocabulary=IMDB_WORDS,
    epoch_size=25_000,
    optimizer="adam",
    lr=0.001,
    cpu_batch_size=16,
    gpu_batch_size=128,
    verify_size=12,
)
SEQ2SEQ = Model(
    name="seq2seq",
    summary="LSTM translator with attention",
    build=seq2seq,
    task="translation",
    input_shape=(2, 80),
    classes=30_000,
    epoch_size=100_000,
    optimizer="adam",
    lr=0.001,
    cpu_batch_size=8,
    gpu_batch_size=64,
    verify_size=6,
)
