"""What the name of a file or folder says about the split that it holds."""

import re

TRAINING = ("train", "trainval")
# In order of preference.
TESTING = ("val", "valid", "validation", "dev", "test", "eval")

_SYNONYMS = {"training": "train", "validate": "val", "testing": "test", "evaluation": "eval"}
# As WMT and IWSLT name theirs.
_SYNONYMS |= {"newsdev": "dev", "newstest": "test", "tst": "test"}
# A pattern for any word that names a split.
SPLIT_WORD = "|".join([*TRAINING, *TESTING, *_SYNONYMS])
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")
_RUN_TOGETHER = re.compile(rf"({SPLIT_WORD})(set|data|dataset|images|labels|list)")
# Words that say nothing of what is pictured.
GENERIC = re.compile(
    r"\d+|sets?|data|dataset|images?|imgs?|jpe?g|png|photos?|pictures|files?|dir|folder|seg|split"
    r"|final|labels?|list|annotations?|metadata"
)
_ASIDE = re.compile(
    r"annotations?|labels?|masks?|trimaps|segmentations?|meta|metadata|lists|splits|partitions"
    r"|docs?|assets|figures|plots|previews?|screenshots|thumbnails|examples|scripts|src|code"
    r"|notebooks|logs|pred|predict|predictions?|unlabell?ed"
)


def words(name: str) -> list[str]:
    found: list[str] = []
    for word in map(str.lower, _WORD.findall(name)):
        found += match.groups() if (match := _RUN_TOGETHER.fullmatch(word)) else [word]
    return [_SYNONYMS.get(word, word) for word in found]


def split_of(name: str) -> str | None:
    """One of `TRAINING` or `TESTING`. A name such as `train_test_split` is of neither."""
    found = set(words(name)) & {*TRAINING, *TESTING}
    if found == {"train", "val"}:
        return "trainval"
    if found.intersection(TRAINING) and len(found) > 1:
        return None
    return next((each for each in (*TRAINING, *TESTING) if each in found), None)


def last_split_in(name: str) -> str | None:
    """For a file of samples, whose set's own name comes first, as in `dev_tools-train.jsonl`."""
    found = (word for word in reversed(words(name.lower())) if word in (*TRAINING, *TESTING))
    return next(found, None)


def other_words(name: str) -> list[str]:
    return [word for word in words(name) if word not in (*TRAINING, *TESTING)]


def subject_of(name: str) -> str:
    """What is left of a name such as `cat_train_images`."""
    return " ".join(word for word in other_words(name) if not GENERIC.fullmatch(word))


def plain_split_of(name: str) -> str | None:
    """For `val2017` or `test_set`, and not for a class such as `test_tube`."""
    return None if subject_of(name) else split_of(name)


def preference(split: str | None, trained_on: str | None = "train") -> int:
    """Of splits to test on, the lowest is taken. `trainval` includes all but `test`."""
    if trained_on == "trainval" and split == "test":
        return -1
    return TESTING.index(split) if split in TESTING else len(TESTING)


def is_aside(name: str) -> bool:
    """Whether a folder is named as one that comes with a set, and holds none of its samples."""
    rest = other_words(name)
    return any(map(_ASIDE.fullmatch, rest)) and all(
        _ASIDE.fullmatch(word) or GENERIC.fullmatch(word) for word in rest
    )
