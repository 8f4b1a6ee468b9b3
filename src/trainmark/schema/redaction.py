"""The one place that takes secrets out of text: logins, queries, and values with a secret's name.

Text may be huge, so each pattern starts only where a run of its characters starts.
"""

import copy
import functools
import hashlib
import re
from collections.abc import Callable
from typing import Any, TypeVar

from trainmark.schema.record import Window

T = TypeVar("T")

HIDDEN = "***"
_MOST_PASSES = 8
_SHORTEST_TOKEN = 16
_LONGEST_CACHED = 500
_TEXTLESS = frozenset({int, float, bool, Window})

# Most text, such as a figure in a table, has nothing that any pattern below could find.
_SUSPECT = re.compile(r"[@?=:]|--|[\w.~+/-]{12}")
_BETWEEN_WORDS = re.compile(
    r"""(\s+|['"](?=[\s,;:.)\]}>]|$)|(?:[,;|]|::)(?=['"]?[a-z][a-z0-9+]{1,15}:/))"""
)
_CLOSERS = ".,;:)]}>'\"`"
# A URL that was taken for a path, as that of `--data` is, has lost one of its slashes.
_SCHEME = re.compile(
    r"(://|(?<![a-z])(?:https?|s?ftps?|ssh|s3a?|gc?s|az|abfss?|wasbs?|hf|hdfs|oss|rediss?):/(?!/))",
    re.IGNORECASE,
)
_AZURE_SCHEME = re.compile(r"(abfs|wasb)s?:/+$")
_USER = re.compile(r"(?<![\w.%+@\[\]:-])([\w.%+@-]*):")
_NOT_A_USER = re.compile(r"mailto|.*\.py|[\d.-]+(T\d+)?")
_ANY_HOST = re.compile(r"@(?!sha\d+:|\d+(?![\w.]))(?=[A-Za-z0-9\[{$])")
_SURE_HOST = re.compile(
    r"@(?=(?:(?:[\w-]+\.)+(?!(?:png|jpe?g|txt|npz|tar|json|py)\b)[a-z]{2,}"
    r"|\d+\.\d+\.\d+\.\d+|localhost|[\w-]+(?=:\d))(?::\d+)?(?:[/?#,;)]|[.:]?$))"
)
_PARAMETERS = re.compile(r"\?(?=[\w.%&\[\]-]+=)")
_QUERY = re.compile(rf"{_PARAMETERS.pattern}|\?(?=[\w%-]{{8}})")
# What comes and goes with a signature, at AWS, Google and Azure.
_SIGNING = re.compile(
    r"x-(amz|goog)-.*|.*(key|expires|accessid)|policy|key-pair-id|code|auth|signature|jwt"
    r"|s([eiprstv]|rt|pr|ip|k[estv]|koid|ktid)",
    re.IGNORECASE,
)

_SECRET_NAME = re.compile(
    r"(password|passwd|passphrase|secret|credentials?|authorization|cookie|token"
    r"|(api|access|account|app|auth|client|encryption|license|master|private|secret|signing"
    r"|storage|subscription)_?key(_id)?|access_signature|(^|_)(pwd|pw|pat|pass|sig|sas))_?\d?$"
)
_ORDINARY_NAME = re.compile(
    r"(^|_)(bos|eos|pad|padding|cls|class|mask|unk|oov|sep|special|start|end|stop|max|min|num|n|per"
    r"|next|first|second|last|single|multi|two|forward|backward|low|high)_(token|pass)$"
)
# Such as `key`, which may as well name a column.
_DOUBTFUL_NAME = re.compile(r"(key|auth|signature|jwt)$", re.IGNORECASE)
_NOT_A_SECRET = re.compile(
    r"|true|false|none|null|yes|no|on|off|\*\*\*(~\w{4})?( \(\d+\))?", re.IGNORECASE
)
# As in `ntoken=33278` or `sig=0.1`. Only a password may be so short a number.
_NUMBER = re.compile(r"-?\d{1,7}(\.\d+)?(e-?\d+)?")
_PASSWORD_NAME = re.compile(r"pass[wp]|pwd|secret|_PASS$", re.IGNORECASE)
_NAMED = re.compile(
    r"""(?<![\w-])(?:([\w-]+)(['"]?\]?[ \t]*(?:=(?!=)|:(?![=:]))[ \t]*)|(--[\w-]+)( |['"], ?))"""
)
_VALUE = re.compile(
    r"""(?P<quote>[bfr]?["']|\{)?(?:(?:Bearer|Basic|[Tt]oken) )?"""
    r"""(?P<value>(?<=")[^"\n]*|(?<=')[^'\n]*|(?<=\{)[^}\n]*|[^\s;&'"]*)"""
)
_EXPRESSION = re.compile(r"[a-z_.]+[(\[]|\{?(self|args|os|config|cfg)\.")
_KNOWN_TOKEN = re.compile(
    r"(?<![\w-])(?:(?:hf|gh[pousr])_[A-Za-z0-9]{30,}|(?:github_pat_|glpat-|nvapi-)[\w-]{20,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b)|(?<=\bBearer )[\w.~+/=-]{12,}"
    r"""|(?:(?<= -u )|(?<= --user ))[\w.@-]+:[^\s'"]+"""
)


def redact(text: str, name: str = "") -> str:
    """`name` is what the text is the value of. Redacting it again changes nothing."""
    return (_redact_cached if len(text) <= _LONGEST_CACHED else _redact)(name, text)


def redacted(value: T, mark: str = "") -> T:
    """A copy of a dataclass or of JSON, with all its text redacted. `mark` ends what changed."""
    found: T = _walk(value, mark)
    return found


def redact_parameter(name: str, value: str) -> str:
    """What only looks secret, as `pool_token=mean` does, may choose the work. It keeps a digest."""
    if (text := redact(value, name)) in (value, HIDDEN + digest(value)) or _SCHEME.search(value):
        return text
    is_sure = _PASSWORD_NAME.search(name) or (
        is_secret_name(name) and len(value) >= _SHORTEST_TOKEN
    )
    return text if is_sure or _SURE_HOST.search(value) else text + digest(value)


def is_secret_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).lower()
    is_secret = _SECRET_NAME.search(words) or name.endswith("_KEY")
    return bool(is_secret and not _ORDINARY_NAME.search(words))


def _walk(value: Any, mark: str, name: str = "") -> Any:
    """Gives the very same object where nothing changes, as in nearly all of a large store."""
    if isinstance(value, str):
        text = redact(value, name)
        return value if text == value else text + mark
    if isinstance(value, tuple | list):
        items = [_walk(item, mark) if type(item) not in _TEXTLESS else item for item in value]
        return value if items == list(value) else type(value)(items)
    is_dict = isinstance(value, dict)
    changes = {}
    for key, item in (value if is_dict else getattr(value, "__dict__", {})).items():
        if item and type(item) not in _TEXTLESS:
            found = _walk(item, mark, key if is_dict and isinstance(key, str) else "")
            if found is not item:
                changes[key] = found
    if not changes:
        return value
    value = copy.copy(value)
    (value if is_dict else vars(value)).update(changes)
    return value


def _redact(name: str, value: str) -> str:
    if _is_plain(name, value):
        return value
    if is_secret_name(name):
        return HIDDEN
    if _DOUBTFUL_NAME.search(name) and _looks_made_up(value):
        return HIDDEN + digest(value)
    return "\n".join(_settled(_redact_once, line) for line in value.split("\n"))


_redact_cached = functools.lru_cache(maxsize=4096)(_redact)


def _is_plain(name: str, value: str) -> bool:
    is_count = _NUMBER.fullmatch(value) and not _PASSWORD_NAME.search(name)
    return bool(is_count or _NOT_A_SECRET.fullmatch(value))


def _settled(step: Callable[[str], str], text: str) -> str:
    """Taking one secret out can uncover another. What never settles is hidden whole."""
    for _ in range(_MOST_PASSES):
        if (shorter := step(text)) == text:
            return text
        text = shorter
    return HIDDEN


def _redact_once(line: str) -> str:
    if not _SUSPECT.search(line):
        return line
    if "@" in line or "?" in line:
        line = "".join(
            _settled(_strip_urls, word) if "@" in word or "?" in word else word
            for word in _BETWEEN_WORDS.split(line)
        )
    return _KNOWN_TOKEN.sub(HIDDEN, _hide_named_values(line))


def _strip_urls(word: str) -> str:
    head, *parts = _SCHEME.split(word)
    pieces = [_without_bare_login(head)]
    for scheme, rest in zip(parts[::2], parts[1::2], strict=True):
        # There, a container's name stands before the @.
        is_container = _AZURE_SCHEME.search(pieces[-1][-5:] + scheme) and not _USER.match(rest)
        pieces += [scheme, rest if is_container else _without_login(rest)]
    word = "".join(pieces)
    query = (_QUERY if parts else _PARAMETERS).search(word)
    if not query:
        return word
    end = len(word.rstrip(_CLOSERS))
    return word[: query.start()] + _query_mark(word[query.end() : end]) + word[end:]


def _without_login(url: str) -> str:
    """Given what follows the scheme. A password may hold `/`, `?` or `@`, and a path may too."""
    authority = re.split(r"[/?#]", url, maxsplit=1)[0]
    user, colon, port = authority.partition(":")
    if "@" in authority:
        start = authority.index("@")
        return url[_host_start(url, start, _ANY_HOST) or start + 1 :]
    if not colon or user.startswith("["):
        return url
    if not port.isdecimal():
        return url[_host_start(url, len(user), _ANY_HOST) :]
    return url[_host_start(_PARAMETERS.split(url, maxsplit=1)[0], len(user), _SURE_HOST) :]


def _without_bare_login(word: str) -> str:
    """`user:password@host`, which only its shape tells from a path, a time or a slice."""
    user = next((each for each in _USER.finditer(word) if not _NOT_A_USER.fullmatch(each[1])), None)
    if not user:
        return word
    before, password = word[: user.start()], word[user.end() :].partition("@")[0]
    may_be_path = password.startswith("/") or ("/" in password and before.endswith("/"))
    hosts = _SURE_HOST if may_be_path or not user[1] else _ANY_HOST
    start = _host_start(word, user.end(), hosts)
    return before + word[start:] if start else word


def _host_start(text: str, start: int, hosts: re.Pattern[str]) -> int:
    """After the first @ that a sure host follows, or else the last that may be one. 0 if none."""
    query = _PARAMETERS.search(text, max(start, text.find("@", start)))
    end = query.start() if query else len(text)
    if sure := _SURE_HOST.search(text, start, end):
        return sure.end()
    return max((each.end() for each in hosts.finditer(text, start, end)), default=0)


def _query_mark(query: str) -> str:
    """A new token leaves the URL as it was, but `?split=small` is other data than `?split=all`."""
    names = ((each.partition("=")[0], each) for each in query.split("&") if each)
    choices = [
        each for name, each in names if not (is_secret_name(name) or _SIGNING.fullmatch(name))
    ]
    return f"?{digest('&'.join(sorted(choices)))}" if choices else ""


def digest(text: str) -> str:
    """Long enough to tell values apart, and too short to find one again."""
    return f"~{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:4]}"


def _hide_named_values(line: str) -> str:
    pieces, done = [], 0
    for named in _NAMED.finditer(line):
        name, link = named[1] or named[3], named[2] or named[4]
        if named.start() < done or not is_secret_name(name):
            continue
        if _EXPRESSION.match(line, named.end()):
            continue
        found = _VALUE.match(line, named.end())
        assert found
        value = found["value"] if found["quote"] else found["value"].rstrip(_CLOSERS)
        # In `bad token: expected a name`, the colon only punctuates.
        is_assigned = link == "=" or (found["quote"] and (link[0] in "'\"" or "=" in link))
        is_secret = (is_assigned or _looks_made_up(value)) and not _is_plain(name, value)
        pieces += [line[done : found.start("value")], HIDDEN if is_secret else value]
        done = found.start("value") + len(value)
    return "".join([*pieces, line[done:]])


def _looks_made_up(value: str) -> bool:
    if re.fullmatch(r"[A-Za-z_.]+", value) and ("_" in value or "." in value):
        return False  # A name in a program.
    is_word = re.fullmatch(r"[A-Za-z][a-z]*|[A-Z]+", value)
    return len(value) >= (20 if is_word else 6)
