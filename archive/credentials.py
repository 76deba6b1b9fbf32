"""Keeping an environment's secret arguments out of all that is stored or shown.

Each is swapped for a placeholder such as ${GOEXPLORE_SECRET_API_KEY.1f0c9a2e77b3}, and swapped back only to make the
environment. Its value stays in the user's `home`, under that random id. Anyone else sets the variable that it names.
"""

import os
import re
import secrets
from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from typing import Any

from archive import home
from goexplore.errors import GoExploreError

HIDDEN = "HIDDEN"

# The values that this process has met, by id. Workers are given them, as another machine has another home.
known: dict[str, Any] = {}

_KIND = "secrets"
_PLACEHOLDER = re.compile(r"\$\{(GOEXPLORE_SECRET_\w+)\.([0-9a-f]{12})(\.number)?\}")
_TABLES = ("env", "kwargs", "env_kwargs")  # the keys under which jobs, policies and demonstrations store arguments

# These are matched against a name's words, in lower case and joined by underscores.
_OWNERS = "api|access|secret|private|auth|licen[cs]e|ssh|app|account|subscription|session|signing|encryption|client"
_PASSWORD = "passw(or)?d|passphrase|passcode|(^|_)(pwd|pw)(_|$)"
_SECRET_NAME = re.compile(
    rf"{_PASSWORD}|secret|credential|({_OWNERS})_?(key|token)|(^|_)(creds|o?auth|authori[sz]ation|bearer|jwt)(_|$)"
    r"|(token|cookies?|(^|_)(pat|sig|signature)|(^|db_|user_|admin_)pass)(_(\d+|value|header|string))*$"
)
# A name such as `token_file` or `use_auth` is about a secret, and `pad_token` is a word of a language model.
_HARMLESS_NAME = re.compile(
    r"(^|_)(file|path|dir|folder|url|uri|endpoint|name|type|mode|method|scheme|length|size|count|timeout)$"
    r"|^(use|has|is|num|n|max|min)_|(^|_)(pad|eos|bos|unk|sep|cls|mask|start|end|stop)_token$"
)
_MAYBE_SECRET_NAME = re.compile("key|token")  # which games have too, so the value must look the part
_RANDOM_TEXT = re.compile(r"(?=\S{16,}$).*?([a-z]\d+[a-z]+\d|[a-z][A-Z]+[a-z]+[A-Z]|[A-Z]\d+[A-Z])")
_SECRET_TEXT = re.compile(r"Bearer \S+$|Basic [\w+/=]{12,}$|(sk-|gh[pos]_|hf_|xox[bp]-)[\w-]{16,}$|-----BEGIN .*PRIV")
_NO_SECRETS = ("", "true", "false", "yes", "no", "on", "off", "none")
_LEAST_SECRET_NUMBER = 100_000  # a game's `secret=42` is part of its rules
_SHORTEST_SCRUBBED = 4  # characters. A shorter value would be found in any text.

# Within a text: a URL's password or lone token, and what follows a name as in a query or a connection string.
_IN_URL = re.compile(r"(?<=://)(?:[^\s/:@]*+:(?!\d+/)([^\s/]+|\S{1,100}?)|([^\s/:@]{16,}+))(?=@)")
_NAMED = re.compile(r"""(?<![\w-])([\w-]++)(?:["']?\s?=\s?|["']?:\s|["']:)["']?(?:Bearer |Basic )?""")
_VALUE = re.compile(r"""(?<=")[^"]+|(?<=')[^']+|[^\s&;"']+""")


def conceal(value: Any, keys: Sequence[str] = (), within_secret: bool = False) -> Any:
    """A table of arguments, with a placeholder for each secret. The `keys` lead to a value that is within a table."""
    name = "_".join(keys)
    words = _words(keys[-1]) if keys else ""
    is_secret = _is_secret_name(words) or (within_secret and not _HARMLESS_NAME.search(words))
    if isinstance(value, dict):
        return {key: conceal(each, [*keys, str(key)], is_secret) for key, each in value.items()}
    if isinstance(value, list | tuple) and is_secret:
        return [conceal(each, [*keys, str(at)], is_secret) for at, each in enumerate(value)]
    if isinstance(value, list | tuple):
        return [conceal(each, [*keys, *_flag_in(before)]) for before, each in pairwise([None, *value])]
    if type(value) is int and is_secret and (abs(value) >= _LEAST_SECRET_NUMBER or re.search(_PASSWORD, words)):
        return _placeholder(name, value)
    if not isinstance(value, str) or not _may_be_secret(value):
        return value
    if is_secret or _looks_secret(words, value):
        return _placeholder(name, value)
    return _conceal_within(value, name)


def conceal_stored(stored: Any) -> Any:
    """A job's settings or counters, a policy's description or a demonstration. Releases 1 and 2 concealed nothing."""
    if not isinstance(stored, dict):
        return stored
    return {
        key: conceal(each) if key in _TABLES and isinstance(each, dict) else conceal_stored(each)
        for key, each in stored.items()
    }


def reveal(value: Any) -> Any:
    """The arguments as they were given."""

    def in_text(text: str) -> Any:
        if whole := _PLACEHOLDER.fullmatch(text):
            return _value_of(whole)
        return _PLACEHOLDER.sub(lambda found: str(_value_of(found)), text)

    return _with_texts(value, in_text)


def values_in(arguments: Any) -> dict[str, Any]:
    """The known secrets that these concealed arguments have placeholders for, by id."""
    text = repr(arguments)
    return {key: value for key, value in known.items() if key in text}


def hide(value: Any) -> Any:
    """Concealed arguments for people to read, without the ids."""
    return _with_texts(value, lambda text: _PLACEHOLDER.sub(HIDDEN, text))


def scrub(message: str) -> str:
    """Without the secrets that a user's code may have quoted."""
    spellings = {spelling for each in known.values() for spelling in (str(each), repr(each).strip("'\""))}
    for text in sorted(spellings, key=len, reverse=True):
        if len(text) >= _SHORTEST_SCRUBBED:
            message = message.replace(text, HIDDEN)
    return message


def _words(name: str) -> str:
    """`X-APIKey2` -> `x_api_key_2`"""
    return "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+", name)).lower()


def _flag_in(item: Any) -> list[str]:
    """In a list, an item such as `--password` or `X-Api-Key` names the next one."""
    return [item] if isinstance(item, str) and re.fullmatch(r"\w*+-[\w-]++|Authorization", item) else []


def _is_secret_name(words: str) -> bool:
    return bool(_SECRET_NAME.search(words)) and not _HARMLESS_NAME.search(words)


def _may_be_secret(text: str) -> bool:
    return text.lower() not in _NO_SECRETS and not _PLACEHOLDER.search(text)


def _looks_secret(words: str, text: str) -> bool:
    has_a_likely_name = _MAYBE_SECRET_NAME.search(words) and not _HARMLESS_NAME.search(words)
    return bool(_SECRET_TEXT.match(text) or (has_a_likely_name and _RANDOM_TEXT.match(text)))


def _conceal_within(text: str, name: str) -> str:
    text = _IN_URL.sub(lambda found: _with_secret_at(found, f"{name}_password"), text)
    pieces = []
    done = 0
    for named in _NAMED.finditer(text):
        words = _words(named[1])
        could_be_secret = _SECRET_NAME.search(words) or _MAYBE_SECRET_NAME.search(words)
        if named.start() >= done and could_be_secret and (found := _VALUE.match(text, named.end())):
            is_secret = _is_secret_name(words) or _looks_secret(words, found[0])
            shown = _placeholder(f"{name}_{words}", found[0]) if is_secret and _may_be_secret(found[0]) else found[0]
            pieces += [text[done : found.start()], shown]
            done = found.end()
    return "".join([*pieces, text[done:]])


def _with_secret_at(found: re.Match[str], name: str) -> str:
    secret = found[1] or found[2]
    return found[0].removesuffix(secret) + _placeholder(name, secret) if _may_be_secret(secret) else found[0]


def _placeholder(name: str, value: str | int) -> str:
    """A value keeps its id, so that two jobs which were given the same arguments have the same `EnvSpec`."""
    met = chain(known.items(), home.recall_all(_KIND))
    key = next((key for key, each in met if each == value), None)
    if key is None:
        key = secrets.token_hex(6)
        home.remember(_KIND, key, value)
    known[key] = value
    variable = f"GOEXPLORE_SECRET_{_words(name).upper() or 'VALUE'}"
    return f"${{{variable}.{key}{'.number' if isinstance(value, int) else ''}}}"


def _value_of(placeholder: re.Match[str]) -> Any:
    variable, key, is_number = placeholder.groups()
    value = known.get(key, home.recall(_KIND, key))
    if value is None:
        value = os.environ.get(variable)
        if value is None or (is_number and not value.removeprefix("-").isdecimal()):
            raise GoExploreError(
                f"This environment takes a secret {'number' if is_number else 'argument'}, which no file hands on. "
                f"Put its value in the environment variable {variable}."
            )
        value = int(value) if is_number else value
    known[key] = value
    return value


def _with_texts(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _with_texts(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_texts(each, change) for each in value]
    return change(value) if isinstance(value, str) else value
