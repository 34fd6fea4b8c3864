"""Reads a text file as its author wrote it, or refuses it."""

import codecs
import re
from contextlib import suppress
from pathlib import Path

import chardet

from ..errors import PanFusionError
from ..runtime.files import read

MAX_BYTES = 256 * 2**20
_DOCUMENTS = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"{\\rtf")  # workbooks and word processors' files
_UNICODE_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_LATIN = ("cp1252", "cp1250", "cp1254")
_CODE_PAGES = [
    *_LATIN,
    "cp1251",
    "cp1253",
    "cp1255",
    "cp1256",
    "cp1257",
    "cp874",
    "cp850",
    "cp866",
    "koi8-r",
]
_CODE_PAGES += ["mac-roman", "cp932", "gb18030", "big5hkscs", "cp949"]
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_SAMPLE_LINES = 2000
_EVIDENCE = 8  # bytes beyond ASCII: with fewer, no guess at the language can be trusted
_LEAST = 0.1  # the likelihood below which a reading is no language at all
_LEAD = 1.25  # how much likelier than the next a reading must be


def _readings(sample: bytes) -> list[tuple[str, float]]:
    """The encodings that each give another text, with their likelihoods, the likeliest first."""
    found: dict[str, tuple[str, float]] = {}
    for guess in chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=_CODE_PAGES, compat_names=False
    ):
        if guess["encoding"] is not None:
            with suppress(UnicodeError):
                found.setdefault(
                    sample.decode(guess["encoding"]), (guess["encoding"], guess["confidence"])
                )
    return list(found.values())


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def _describe_doubt(lines: dict[int, bytes], encodings: list[str]) -> str:
    """The line, by its number, on which the encodings differ most, and what each makes of it."""

    def count_readings(number: int) -> int:
        return len({lines[number].decode(name, "replace") for name in encodings})

    not_utf8 = [number for number in list(lines)[:_SAMPLE_LINES] if not _is_utf8(lines[number])]
    number = max(not_utf8 or lines, key=count_readings)
    texts: dict[str, str] = {}
    for name in encodings:
        texts.setdefault(lines[number][:100].decode(name, "replace"), name)
    return f"line {number} could be " + ", or ".join(
        f"{text!r} in {name}" for text, name in texts.items()
    )


def _encoding_of(data: bytes, path: Path) -> str:
    zeros = data.rstrip(b"\0").count(0)
    if data.startswith(_UNICODE_MARKS) or zeros > len(data) / 8:  # as in UTF-16
        guess = chardet.detect(
            data, include_encodings=_UNICODE, compat_names=False, no_match_encoding=None
        )
        return guess["encoding"] or "utf-8"
    if _is_utf8(data) or zeros:  # with a stray zero, it is no text in any encoding
        return "utf-8"
    non_ascii = {
        number: line for number, line in enumerate(data.splitlines(), 1) if not line.isascii()
    }
    lines = list(non_ascii.values())[:_SAMPLE_LINES]
    sample = b"\n".join(lines)
    readings = _readings(sample)
    in_utf8 = sum(map(_is_utf8, lines))
    if readings and in_utf8 < len(lines) / 10:
        likeliest, likelihood = readings[0]
        leads = likelihood >= _LEAST and all(
            likelihood >= _LEAD * other for _, other in readings[1:]
        )
        has_evidence = sum(byte > 127 for byte in sample) >= _EVIDENCE
        is_shared = len({sample.decode(name, "replace") for name in (likeliest, *_LATIN)}) == 1
        if is_shared or (leads and has_evidence):
            return likeliest
    doubt = _describe_doubt(non_ascii, [name for name, _ in readings[:3]] or ["cp1252"])
    raise PanFusionError(
        f"{path} is not UTF-8, and its encoding is unclear: {doubt}; "
        "save it as UTF-8, or name the right one with --encoding"
    )


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    """A byte-order mark overrules `encoding`."""
    data = read(path, MAX_BYTES, "a list")
    not_text = PanFusionError(f"{path} is not plain text; save it as CSV UTF-8")
    if data.startswith(_DOCUMENTS):
        raise not_text
    if encoding is None or data.startswith(_UNICODE_MARKS):
        encoding = _encoding_of(data, path)
    try:
        text = data.decode(encoding).replace("\ufeff", "").rstrip("\0\x1a")
    except LookupError as error:
        raise PanFusionError(
            f"there is no encoding {encoding!r}; give one such as cp1252"
        ) from error
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise PanFusionError(
            f"{path} is not plain text in {encoding}: line {line} cannot be read so"
        ) from error
    if "\0" in text:
        raise not_text
    return re.split(r"\r*\n|\r", text)
