"""Source as people save it, in any encoding, as the text that the compiler takes."""

import codecs
import functools

# No-break and other unusual spaces, a byte order mark within a file, and DOS's end of file.
_SPACES = [0xA0, *range(0x2000, 0x200C), 0x202F, 0x3000, 0xFEFF, 0x1A]


@functools.cache
def _replacements() -> dict[int, str]:
    """Python escapes a byte that is not UTF-8 as U+DC00 plus its value. It is Windows-1252."""
    strays = bytes(range(0x80, 0x100)).decode("cp1252", "replace").replace("\xa0", " ")
    return dict(enumerate(strays, 0xDC80)) | dict.fromkeys(_SPACES, " ")


def decode(data: bytes) -> str:
    """The result has plain spaces and line ends. It never fails."""
    if data.isascii() and b"\r" not in data and b"\x1a" not in data:  # The usual case, at once.
        return data.decode()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode(*(("utf-16", "replace") if is_utf16 else ("utf-8-sig", "surrogateescape")))
    return text.translate(_replacements()).replace("\r\n", "\n").replace("\r", "\n")
