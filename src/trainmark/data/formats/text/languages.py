"""The names that mark the two sides of parallel text."""

import re

_SOURCES = ("src", "source", "from", "input", "inputs")
_TARGETS = ("tgt", "trg", "target", "to", "output", "targets")
_ENGLISH = ("en", "eng", "english")
# The codes and names of the languages that translation sets commonly have.
_LANGUAGE = re.compile(
    "(?:af|am|ar|az|be|bg|bn|ca|cs|cy|da|de|el|en|eo|es|et|eu|fa|fi|fr|ga|gl|gu|ha|he|hi|hr|hu|hy"
    "|is|it|ja|ka|kk|km|kn|ko|lt|lv|mk|ml|mn|mr|ms|mt|my|nb|ne|nl|no|pa|pl|ps|pt|ro|ru|si|sk|sl|sq"
    "|sr|sv|sw|ta|te|th|tl|tr|uk|ur|uz|vi|yo|zh|zu"
    "|ara|ces|cmn|dan|deu|ell|eng|fin|fra|fre|ger|heb|hin|hun|ind|ita|jpn|kor|nld|pol|por|ron|rus"
    "|spa|swe|tur|ukr|vie|zho"
    "|arabic|chinese|czech|dutch|english|french|german|hindi|italian|japanese|korean|polish"
    "|portuguese|romanian|russian|spanish|turkish|vietnamese)"
    # A region or a script, as in en_XX, zh-CN and eng_Latn.
    "(?:[-_](?:[a-z]{2}|latn|cyrl|arab|deva|han[st]|jpan|hang))?"
)


def are_sides(first: str, second: str) -> bool:
    """Whether the names themselves say 'source' and 'target'."""
    source, target = (name.removesuffix("_text") for name in source_first(first, second))
    return source in _SOURCES and target in _TARGETS


def is_pair(first: str, second: str) -> bool:
    return are_sides(first, second) or all(map(_LANGUAGE.fullmatch, (first, second)))


def source_first(first: str, second: str) -> list[str]:
    """English is the target, or else the later in the alphabet."""

    def place(name: str) -> tuple[int, str]:
        word = re.split("[-_]", name)[0]
        return (word in (*_TARGETS, *_ENGLISH)) - (word in _SOURCES), name

    return sorted((first, second), key=place)
