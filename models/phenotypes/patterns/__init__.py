"""The clinical wording that the rules know, compiled from the TOML files beside this one.

Each entry is a regular expression, or a list of alternatives, over lower-case text. A space stands for any
run of blanks, hyphens and stray full stops, and " ?" for an optional one. A backslash continues a line.
`$name` includes an entry of `[words]`, and entries of `[from_word_start]` match only where a word begins.
A table of entries is one pattern that tells which of them matched. Every repeat is bounded or
possessive, which keeps the time linear in a note's length. A pattern that `scanning` looks for must mean the
same to PCRE2 and `re`, and must not match an empty string.
"""

import re
import tomllib
from importlib.resources import files
from string import Template
from typing import Any

_GAP = r"[\s.-]"


def _expand(entry: str | list[str] | dict[str, Any], words: dict[str, str]) -> str:
    if isinstance(entry, dict):
        return "|".join(f"(?P<{name}>{_expand(each, words)})" for name, each in entry.items())
    alternatives = entry if isinstance(entry, str) else "|".join(entry)
    spaced = alternatives.replace("\\\n", "").replace(" ?", f"{_GAP}*+").replace(" ", f"{_GAP}++")
    return f"(?:{Template(spaced).substitute(words)})"


def _read(topic: str) -> dict[str, Any]:
    return tomllib.loads((files(__name__) / f"{topic}.toml").read_text(encoding="utf-8"))


class Patterns:
    """One file's patterns, as attributes. Each is compiled when it is first used."""

    def __init__(self, topic: str) -> None:
        self._entries = _read(topic)
        self._words: dict[str, str] = {}
        for name, entry in (_SHARED_WORDS | self._entries.pop("words", {})).items():
            self._words[name] = _expand(entry, self._words)
        self._whole_words = self._entries.pop("from_word_start", {})

    def __getattr__(self, name: str) -> re.Pattern[str]:
        if name in self._whole_words:
            source = rf"\b(?=[a-z0-9])(?:{_expand(self._whole_words[name], self._words)})"
        elif name in self._entries:
            source = _expand(self._entries[name], self._words)
        else:
            raise AttributeError(name)
        pattern = self.__dict__[name] = re.compile(source, re.ASCII)
        return pattern


_SHARED_WORDS = _read("words")
