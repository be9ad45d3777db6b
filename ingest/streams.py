"""Reading files, gzipped or not, as blocks of whole lines, in bounded memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
from isal import igzip, isal_zlib

from oncorisk.core import storage
from oncorisk.core.errors import InputError
from oncorisk.core.settings.ingest import IngestSettings

BLOCK_BYTES = 1 << 20
GZIP_MAGIC = b"\x1f\x8b"
_CORRUPT: tuple[Any, ...] = (igzip.BadGzipFile, isal_zlib.error)


class _Gzip(igzip.IGzipFile):
    """Refuses a bomb as soon as its output outruns the input read so far."""

    def __init__(self, file: BinaryIO, limits: IngestSettings) -> None:
        super().__init__(fileobj=file)
        self._packed, self._limits = file, limits

    def read(self, size: int | None = -1) -> bytes:
        return self._checked(super().read(size))

    def readline(self, size: int | None = -1) -> bytes:
        return self._checked(super().readline(size))

    def _checked(self, content: bytes) -> bytes:
        limits = self._limits
        if self.tell() > limits.max_record_bytes + limits.max_expansion * self._packed.tell():
            raise InputError(f"it expands over {limits.max_expansion} times (ingest.max_expansion)")
        return content


@contextmanager
def open_content(path: Path, limits: IngestSettings) -> Iterator[BinaryIO]:
    """A file's bytes, decompressed if need be. Damage found while reading becomes an InputError."""
    try:
        with storage.reading(path) as file:
            gzipped = file.peek(2).startswith(GZIP_MAGIC)
            yield cast(BinaryIO, _Gzip(file, limits)) if gzipped else file
    except EOFError:
        raise InputError("the gzip data is cut short") from None
    except _CORRUPT:
        raise InputError("the gzip data is corrupt") from None
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror}") from None


def is_gzip(content: BinaryIO) -> bool:
    return isinstance(content, _Gzip)


def count_lines(block: bytes) -> int:
    # Several times quicker than bytes.count.
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def line_blocks(content: BinaryIO, longest: int, *, end: int) -> Iterator[bytes | None]:
    """The lines that start before offset `end`, in blocks. None stands for one line that is too long."""
    while (room := end - content.tell()) > 0 and (block := content.read(min(BLOCK_BYTES, room))):
        if block.endswith(b"\n"):
            yield block
            continue
        whole = block.rfind(b"\n") + 1
        completed = _with_rest_of_line(block, content, longest - (len(block) - whole))
        if completed is None:
            yield block[:whole]
            yield None
            skip_line(content, end=end)
        else:
            yield completed


def _with_rest_of_line(block: bytes, content: BinaryIO, allowed: int) -> bytes | None:
    """In pieces, because one long `readline` would need twice the limit just to refuse."""
    pieces = [block]
    while allowed >= 0:
        pieces.append(content.readline(min(allowed + 1, BLOCK_BYTES)))
        if not pieces[-1] or pieces[-1].endswith(b"\n"):
            return b"".join(pieces)
        allowed -= len(pieces[-1])
    return None


def skip_line(content: BinaryIO, *, end: int) -> None:
    """Move to the start of the next line, or else beyond `end`."""
    while content.tell() < end and (rest := content.readline(BLOCK_BYTES)) and not rest.endswith(b"\n"):
        pass
