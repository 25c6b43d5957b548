"""Arrow's columns of text, worked on as bytes where that is much quicker."""

import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesdp.arrays import Array

# So many rows show what kind of column it is.
SAMPLE = 10_000
_HASHED_BYTES = 64


def bytes_of(texts: Any) -> memoryview:
    """All the texts, end to end."""
    return memoryview(texts.buffers()[2] or b"")


def _ends(texts: Any) -> Array:
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)


def is_tidy(texts: Any) -> bool:
    """Whether it is all ASCII, with no space."""
    return bool(np.frombuffer(bytes_of(texts), np.int8).min(initial=127) > ord(" "))


def tidied(texts: Any) -> Any:
    """Without differences that cannot be seen: padding, no-break spaces, and how an accent is composed."""
    if is_tidy(texts):
        return texts
    if b' "' in (data := bytes(bytes_of(texts))):  # after a space, quotes were not taken for quotes
        texts = pc.replace_substring_regex(texts, r'^ +"(.*)" *$', r"\1")
    if data.isascii():
        return pc.ascii_trim_whitespace(texts)
    # Arrow's own NFC, up to version 25 at least, splits an accent from its letter.
    composed = [text and unicodedata.normalize("NFC", text) for text in texts.to_pylist()]
    return pc.utf8_trim_whitespace(pc.replace_substring(pa.array(composed, texts.type), "\u00a0", " "))


def _hashes(texts: Any) -> Array:
    """Equal for equal texts. It reads only the first bytes of a long one."""
    ends = _ends(texts)
    data = np.concatenate([np.frombuffer(bytes_of(texts), np.uint8), np.zeros(_HASHED_BYTES + 8, np.uint8)])
    lengths, found = np.diff(ends), np.zeros(len(texts), np.uint64)
    for done in range(0, min(lengths.max(initial=0), _HASHED_BYTES), 8):
        words = np.ndarray(len(data) - done - 7, "<u8", data, done, 1)[ends[:-1]]
        words <<= (8 * (done + 8 - lengths).clip(0, 8)).astype(np.uint8)  # drops the next text's bytes
        if done:
            found *= np.uint64(0xBF58476D1CE4E5B9)
            found ^= found >> np.uint64(31)
        found += words
    return found


def all_differ(numbers: Array) -> bool:
    if (numbers[1:] > numbers[:-1]).all():
        return True
    in_order = np.sort(numbers)
    return not (in_order[1:] == in_order[:-1]).any()


def seem_to_differ(texts: Any) -> bool:
    return len(texts[:SAMPLE].unique()) == SAMPLE


def factorized(texts: Any) -> tuple[Array, Any]:
    """Each row's place among the distinct texts, once tidied, and those as they first come."""
    # Sorting hashes takes a fifth of the time that a hash table of a million texts does.
    if seem_to_differ(texts) and all_differ(_hashes(labels := tidied(texts))):
        return np.arange(len(labels)), labels
    encoded = pc.dictionary_encode(texts)
    codes = encoded.indices.to_numpy()
    if not (labels := tidied(encoded.dictionary)).equals(encoded.dictionary):
        encoded = pc.dictionary_encode(labels)
        codes, labels = encoded.indices.to_numpy()[codes], encoded.dictionary
    return codes, labels


def whole_numbers(texts: Any) -> Array | None:
    """None unless each text is just as its number would be written."""
    if (numbers := cast(texts, pa.int64())) is None:
        return None
    data, ends, values = np.frombuffer(bytes_of(texts), np.uint8), _ends(texts), numbers.to_numpy()
    starts = data[ends[:-1]]
    # Only what starts with 0 or a sign can be written another way.
    doubtful = np.flatnonzero(starts <= ord("0"))
    return values if numbers.take(doubtful).cast(pa.string()).equals(texts.take(doubtful)) else None


def cast(texts: Any, kind: Any) -> Any:
    try:
        texts[:100].cast(kind)  # a cast that fails is slow
        return texts.cast(kind)
    except pa.ArrowInvalid:
        return None
