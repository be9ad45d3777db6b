"""Finding every match of a pattern in a whole note, several times as fast as `re` does alone."""

import re
import sys
from functools import cache

try:
    import pcre2
except ImportError:  # A GPU host may have only the numeric libraries.
    pcre2 = None


class Scanner:
    """PCRE2's machine code finds where each match starts in an ASCII text, and `re` reads it there.

    PCRE2's own matches are slow to read from Python, and count a string's characters anew each time.
    """

    def __init__(self, text: str) -> None:
        self._text, self._bytes = text, text.encode("ascii")

    def find(self, pattern: re.Pattern[str], start: int = 0, end: int = sys.maxsize) -> list[re.Match[str]]:
        """What `pattern.finditer` would give."""
        if pcre2 is None:
            return list(pattern.finditer(self._text, start, end))
        text, places = self._text, _compiled(pattern.pattern).finditer(self._bytes, start, end)
        return [match for place in places if (match := pattern.match(text, place.span()[0], end))]

    def masked(self, pattern: re.Pattern[str], mask: bytes) -> str:
        """The text with `mask` for each character of each match."""
        characters = bytearray(self._bytes)
        for match in self.find(pattern):
            characters[match.start() : match.end()] = mask * len(match[0])
        return characters.decode()


@cache
def _compiled(source: str) -> "pcre2.Pattern":
    # In 10.45 to 10.47, skipping ahead to a likely start can miss a match of a large pattern.
    return pcre2.compile(b"(*NO_START_OPT)" + source.replace(r"\Z", r"\z").encode())
