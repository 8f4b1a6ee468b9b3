"""A table's columns as running text, as labelled text, or as sentences and their translations."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from trainmark.data.corpus import EOS, Corpus, Passage, review_words, split_words
from trainmark.data.dataset import SPLITS, Split
from trainmark.data.files import some
from trainmark.data.formats.columns import ABOUT_A_ROW, CHAT, Columns
from trainmark.data.formats.labels import UNLABELLED, number_labels
from trainmark.data.formats.row_splits import RowSplits
from trainmark.data.formats.text.languages import is_pair, source_first
from trainmark.errors import InputError

# Given a file, the columns of text and that of the label if any, each row's values in that order.
Reader = Callable[[Path, Sequence[str], str | None], Iterator[Sequence[object]]]
_HELD_OUT_ONE_IN = 20
_TOKENS = re.compile(r"((input|token)_)?ids|tokens", re.IGNORECASE)
_PROMPTS = ("instruction", "prompt", "question", "context")


def table_corpus(
    columns: Columns, read: Reader, class_names: Callable[[str], Sequence[str]] = lambda _: ()
) -> Corpus:
    found = columns.found
    if not columns.kinds:
        raise InputError(f"{found.path} holds no text.")
    columns.kinds = {n: "text" if CHAT.fullmatch(n) else kind for n, kind in columns.kinds.items()}
    divider = columns.choose_split()
    if pair := _pair(columns):
        texts, label = [columns.choose("source", pair[0]), columns.choose("target", pair[1])], None
    else:
        texts = [_choose_text(columns)]
        label = columns.choose("label") if columns.named("label") else None
    if pair:
        found.stated.refuse(("text", "label"), f"{found.path}, which is read as translations")
    if not label:
        found.stated.refuse(["first_label"], f"{found.path}, which is read without labels")
    columns.leave_out_others()

    named = (row[0] for file in found.files["train"] if divider for row in read(file, (), divider))
    splits = RowSplits(found, named)

    def rows(split: Split) -> Iterator[Sequence[object]]:
        every = (row for file in found.files[split] for row in read(file, texts, label))
        return splits.select(split, every)

    if label:
        return _labelled(columns, rows, class_names(label))
    passages = _translations if pair else _lines
    return Corpus(
        "translation" if pair else "next-word",
        lambda: passages(rows("train")),
        (lambda: passages(rows("test"))) if found.files["test"] else None,
    )


def _choose_text(columns: Columns) -> str:
    labels, is_named = columns.named("label"), bool(columns.named("text"))
    free = [n for n in columns.free("text") if n not in labels and not ABOUT_A_ROW.fullmatch(n)]
    found, tokens = columns.found, list(filter(_TOKENS.fullmatch, columns.free("other")))
    if tokens and not (is_named or free):
        raise InputError(
            f"{found.path} has tokens in column {tokens[0]!r}, and no text. trainmark splits text "
            "into words itself, so decode them into a column 'text'."
        )
    text = columns.choose("text", free)
    if not is_named and (lists := columns.free("other")):
        found.warnings.append(
            f"the text of {found.path} is taken from column {text!r}, and not "
            f"{some(map(repr, lists))}. To state it, {found.stated.advice(text=text)}"
        )
    return text


def _as_text(value: object) -> str:
    """A chat has each message on a line."""
    if isinstance(value, dict):
        return _as_text(value.get("content") or value.get("value") or value.get("text"))
    return "\n".join(map(_as_text, value)) if isinstance(value, list) else str(value or "")


def _pair(columns: Columns) -> tuple[list[str], list[str]] | None:
    """The columns that could be the source, and those that could be the target."""
    stated, texts = columns.found.stated, columns.free("text")
    sides = [name for name in texts if name.startswith("translation.")]
    if stated.source or stated.target:
        others = [name for name in sides or texts if name not in (stated.source, stated.target)]
        return others, others
    if stated.text or (not sides and columns.named("text")):
        return None
    if len(sides) > 2:
        return sides, sides
    ends = {name.rpartition(".")[2].lower(): name for name in sides or texts}
    pairs = [(a, b) for a in ends for b in ends if a < b and (sides or is_pair(a, b))]
    # An input and an output are no translation if an instruction goes with them.
    if len(pairs) != 1 or ends.keys() & _PROMPTS:
        return (texts, texts) if pairs else None
    source, target = source_first(*pairs[0])
    return [ends[source]], [ends[target]]


def _lines(rows: Iterator[Sequence[object]]) -> Iterator[Passage]:
    """Each line ends as it does in a text file."""
    for (text,) in rows:
        for words in map(split_words, _as_text(text).split("\n")):
            if words:
                yield Passage([*words, EOS])


def _translations(rows: Iterator[Sequence[object]]) -> Iterator[Passage]:
    for row in rows:
        source, target = (split_words(_as_text(side)) for side in row)
        if source or target:
            yield Passage(source, translation=target)


def _labelled(
    columns: Columns, rows: Callable[[Split], Iterator[Sequence[object]]], names: Sequence[str]
) -> Corpus:
    stored = {split: (label for _, label in rows(split)) for split in SPLITS}
    labels = number_labels(columns.found, stored, names)

    def passages(split: Split) -> Iterator[Passage]:
        for (text, _), label in zip(rows(split), labels.of[split], strict=False):
            if label != UNLABELLED:
                yield Passage(review_words(_as_text(text)), int(label))

    train, test = partial(passages, "train"), partial(passages, "test")
    if not columns.found.files["test"]:
        count = int((labels.of["train"] != UNLABELLED).sum())
        train, test = (partial(_part, train, count, held_out) for held_out in (False, True))
    return Corpus("sentiment", train, test, labels.classes)


def _part(
    passages: Callable[[], Iterator[Passage]], count: int, held_out: bool
) -> Iterator[Passage]:
    """One of each twenty, at a moving place, since rows are often sorted by class or take turns."""
    for index, passage in enumerate(passages()):
        block, place = divmod(index, _HELD_OUT_ONE_IN)
        is_held = block < count // _HELD_OUT_ONE_IN and place == 7 * block % _HELD_OUT_ONE_IN
        if is_held == held_out:
            yield passage
