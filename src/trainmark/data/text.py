"""Words as numbers, and padded batches of them."""

import itertools
from array import array
from collections import Counter
from pathlib import Path

import numpy as np

from trainmark.data.dataset import Dataset, Part, Split
from trainmark.data.feeds import Array, Batch
from trainmark.data.formats.text_files import END, Corpus, Row, find_corpus
from trainmark.data.order import bucket_edges
from trainmark.errors import InputError
from trainmark.schema.case import PADDING

UNKNOWN = "<unk>"
_HELD_OUT_SHARE = 0.05


def check_text(corpus: Corpus, path: Path) -> Dataset:
    vocabularies, train = _count_words(corpus)
    test = sum(_units(corpus, row) for row in corpus.test()) if corpus.test else 0
    if not train:
        raise InputError(f"{path} holds no text.")
    if not corpus.test:
        test = int(train * _HELD_OUT_SHARE)
        train -= test
    return Dataset(
        format=corpus.format,
        path=str(path),
        task=corpus.task,
        input_shape=(),
        classes=2 if corpus.task == "sentiment" else max(map(len, vocabularies)),
        parts=(Part("train", "train", train), Part("test", "test", test)),
    )


class Rows:
    """Rows of numbers of any length, end to end in one array."""

    def __init__(self) -> None:
        self.numbers, self.ends = array("i"), array("q", [0])

    def append(self, words: list[str], vocabulary: dict[str, int]) -> None:
        self.numbers.extend(map(vocabulary.get, words, itertools.repeat(0)))
        self.ends.append(len(self.numbers))

    def padded(self, chosen: Array, rows: int, length: int) -> Array:
        """A blank row holds one word, since layers need something to read."""
        table = np.full((rows, length), PADDING, np.int64)
        table[:, 0] = 0
        for row, index in enumerate(chosen.tolist()):
            words = self.numbers[self.ends[index] : self.ends[index + 1]][:length]
            table[row, : len(words)] = words
        return table


class Text:
    """A whole corpus in memory, at 4 bytes a word. The test split follows the training split."""

    def __init__(self, dataset: Dataset) -> None:
        assert dataset.path
        corpus, self._dataset = find_corpus(Path(dataset.path)), dataset
        changed = InputError(f"{dataset.path} changed after it was checked.")
        if corpus is None:
            raise changed
        size = dataset.words or dataset.classes
        source, target = (
            {word: number for number, word in enumerate(words[:size])}
            for words in _count_words(corpus)[0]
        )
        self._inputs, self._outputs, labels, units = Rows(), Rows(), [], 0
        for row in itertools.chain(corpus.train(), corpus.test() if corpus.test else ()):
            self._inputs.append(row.words, source)
            self._outputs.append([] if row.translation is None else [*row.translation, END], target)
            labels.append(row.label)
            units += _units(corpus, row)
        if units != dataset.count("train") + dataset.count("test"):
            raise changed
        self._labels, self._end = np.array(labels, np.int64), target[END]
        self._edges = np.array(bucket_edges(dataset.input_shape[-1]))
        lengths = np.maximum(np.diff(self._inputs.ends), np.diff(self._outputs.ends))
        self._buckets = np.searchsorted(self._edges, lengths).clip(max=len(self._edges) - 1)

    def buckets(self, split: Split) -> Array | None:
        if self._dataset.task == "next-word":
            return None
        start = self._start(split)
        return self._buckets[start : start + self._dataset.count(split)]

    def batch(self, split: Split, chosen: Array, rows: int, among: Array | None = None) -> Batch:
        """Rows beyond those chosen are labelled as padding. All of `among` would fit its length."""
        if self._dataset.task == "next-word":
            return self._running_batch(split, chosen, rows)
        longest = self._buckets[(chosen if among is None else among) + self._start(split)].max()
        chosen, length = chosen + self._start(split), int(self._edges[longest])
        inputs = self._inputs.padded(chosen, rows, length)
        if self._dataset.task == "sentiment":
            labels = np.pad(self._labels[chosen], (0, rows - len(chosen)), constant_values=PADDING)
            return Batch(inputs, labels)
        labels = self._outputs.padded(chosen, rows, length)
        labels[len(chosen) :] = PADDING
        # The decoder is shown each word before the one it must give, and the end mark first.
        shown = np.where(labels == PADDING, PADDING, np.roll(labels, 1, axis=1))
        shown[:, 0] = self._end
        return Batch(np.stack([inputs, shown], axis=1), labels)

    def test_order(self) -> Array:
        buckets, count = self.buckets("test"), self._dataset.samples("test")
        return np.arange(count) if buckets is None else np.argsort(buckets, kind="stable")

    def _running_batch(self, split: Split, chosen: Array, rows: int) -> Batch:
        (length,), start = self._dataset.input_shape, self._start(split)
        text = np.frombuffer(self._inputs.numbers, np.int32)[start:][: self._dataset.count(split)]
        table = np.full((rows, length + 1), PADDING, np.int64)
        for row, index in enumerate(chosen.tolist()):
            words = text[index * length :][: length + 1]
            table[row, : len(words)] = words
        return Batch(table[:, :-1].copy(), table[:, 1:].copy())

    def _start(self, split: Split) -> int:
        return 0 if split == "train" else self._dataset.count("train")


def _units(corpus: Corpus, row: Row) -> int:
    return len(row.words) if corpus.task == "next-word" else 1


def _count_words(corpus: Corpus) -> tuple[list[list[str]], int]:
    """Each side's words, marks first and then by frequency; and the training data's size."""
    source: Counter[str] = Counter()
    target: Counter[str] = Counter()
    units = 0
    for row in corpus.train():
        source.update(row.words)
        target.update(row.translation or ())
        units += _units(corpus, row)
    ranked = [(word for word, _ in side.most_common()) for side in (source, target)]
    return [list(dict.fromkeys([UNKNOWN, END, *words])) for words in ranked], units
