"""Secrets among a command's words, where a value's name may be the word before it."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from trainmark.schema.case import Assignments, Case
from trainmark.schema.command import filled, unquoted
from trainmark.schema.redaction import HIDDEN, digest, is_secret_name, redact, redact_parameter

# Whatever their values look like. Others, such as `pool_token`, may choose the work.
_SURE_NAME = re.compile(
    r"(^|[_.-])(wandb|hf|hub|huggingface|comet|neptune|mlflow|clearml|kaggle|openai|aws|github"
    r"|api|auth|access|secret)[_.-]?(key|token|auth)$",
    re.IGNORECASE,
)
_NO_VALUE = re.compile(r"|true|false|none|null|\$\{?\w+\}?|\{?\*\*\*\}?(~\w{4})?( \(\d+\))?", re.I)
_ASSIGNMENT = re.compile(r"([-+~]*)([\w.@/-]+)=(.*)", re.DOTALL)
_FLAG = re.compile(r"--[\w.-]+(=.*)?|-[a-zA-Z]", re.DOTALL)
_NAME = re.compile(r"-+[\w.-]+|\w+[._][\w.]+")
_SCRIPT_FLAG = re.compile(r"-[a-z]*c")
_SHELL_WORD = re.compile(r"""(?:"(?:[^"\\]|\\.)*+"|'[^']*+'|\\[^\n]|[^\s;&|()<>\\])++""")
_QUOTING = re.compile(r"""\"((?:[^"\\]|\\.)*+)"|'([^']*+)'|\\(.)""", re.DOTALL)
_PIECE = re.compile(r"""[^\s'",;&:@/?=(){}\[\]]{6,}""")
_DEEPEST = 8
_SHORTEST_INHERITED = 8
# Made up, so that it is hidden wherever any value would be.
_STAND_IN = "Zq7xk9Lm2Pw8Rt4Vb6Nc"


def masked(words: Sequence[str], names: Collection[str] = ()) -> tuple[str, ...]:
    """Masking them again changes nothing. Each of the `names`, in braces, is no secret itself."""
    return tuple(_Masking(names).words(words))


def secrets_in(words: Sequence[str]) -> tuple[str, ...]:
    """The values that `masked` takes out, longest first, since one may hold another."""
    masking = _Masking(())
    masking.words(words)
    return tuple(sorted(dict.fromkeys(masking.found), key=len, reverse=True))


def secret_values(variables: Mapping[str, str]) -> list[str]:
    """Of an environment. A path only says where a secret is, and a short value is a setting."""
    return [
        value
        for name, value in variables.items()
        if is_secret_name(name) or _SURE_NAME.search(name)
        if len(value) >= _SHORTEST_INHERITED and not Path(value).is_absolute()
    ]


def masked_case(case: Case) -> Case:
    """A value of `--set` is as secret as its name, or as the place that it fills."""
    if not case.command:
        return case
    chosen = case.set or {}
    shown = {name: _shown_value(name, case.command, chosen) for name in chosen}
    return replace(case, command=masked(case.command, chosen.keys()), set=shown or None)


def _shown_value(name: str, command: Sequence[str], chosen: Assignments) -> str:
    values = {key: unquoted(text) for key, text in chosen.items()}
    value, masking = values[name], _Masking(())
    if (shown := masking.value(name, value)) != value:
        return shown
    real, other = (
        [filled(word, values | {name: each}) for word in command] for each in (value, _STAND_IN)
    )
    if _NO_VALUE.fullmatch(value) or not (_loses(real, value) and _loses(other, _STAND_IN)):
        return chosen[name]
    return HIDDEN if masked(real) == masked(other) else HIDDEN + digest(value)


def _loses(words: Sequence[str], text: str) -> bool:
    # A digest may happen to hold a short text.
    left = re.sub(r"~\w{4}", "", " ".join(masked(words)))
    return left.count(text) < " ".join(words).count(text)


class _Masking:
    def __init__(self, names: Collection[str]) -> None:
        self._placeholders = dict.fromkeys(names, "")
        self.found: list[str] = []

    def words(self, words: Sequence[str], depth: int = 0) -> list[str]:
        return [self._word(*pair, depth) for pair in zip(["", *words], words, strict=False)]

    def value(self, name: str, value: str, depth: int = 0) -> str:
        if _NO_VALUE.fullmatch(filled(value, self._placeholders)):
            return value
        is_sure = _SURE_NAME.search(name)
        if not is_sure and redact(value, name) == redact(value):
            return self._word("", value, depth + 1)
        self.found += [value, unquoted(value)]
        return HIDDEN if is_sure else redact_parameter(name, value)

    def _word(self, before: str, word: str, depth: int) -> str:
        if depth > _DEEPEST:
            return self._text(word)
        if _SCRIPT_FLAG.fullmatch(before) and len(word.split()) > 1:
            return self._script(word, depth)
        if name := _name_given_by(before, word):
            return self.value(name, word, depth)
        if found := _ASSIGNMENT.fullmatch(word):
            return f"{found[1]}{found[2]}={self.value(found[2], found[3], depth)}"
        return self._script(word, depth) if len(word.split()) > 1 else self._text(word)

    def _script(self, text: str, depth: int) -> str:
        """A shell's line. Only the words that change lose their quoting."""
        typed = _SHELL_WORD.findall(text)
        plain = list(map(_as_passed, typed))
        shown = iter(map(_requoted, typed, plain, self.words(plain, depth + 1)))
        return self._text(_SHELL_WORD.sub(lambda _: next(shown), text))

    def _text(self, text: str) -> str:
        """For logins, queries, JSON, and tokens that are known by their shape."""
        if (shown := redact(text)) != text:
            self.found += [piece for piece in _PIECE.findall(text) if piece not in shown]
        return shown


def _name_given_by(before: str, word: str) -> str | None:
    if _FLAG.fullmatch(word):
        return None
    # As after `wandb login`, and curl's --user.
    if before == "login" or (before in ("-u", "--user") and re.fullmatch(r"[\w.@-]+:.+", word)):
        return "password"
    is_name = before.startswith("-") or is_secret_name(before) or _SURE_NAME.search(before)
    return before.lstrip("-") if is_name and _NAME.fullmatch(before) else None


def _as_passed(word: str) -> str:
    return _QUOTING.sub(lambda found: "".join(filter(None, found.groups())), word)


def _requoted(typed: str, plain: str, shown: str) -> str:
    if shown == plain:
        return typed
    quote = typed[0] if typed[0] in "'\"" and len(shown.split()) > 1 else ""
    return f"{quote}{shown}{quote}"
