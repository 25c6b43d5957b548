"""Saving and loading release files. The reader and writer are imported late, as pydantic is slow."""

import os

from bayesdp.errors import InputError, naming
from bayesdp.io.files import as_path, replace_file
from bayesdp.io.json_text import decode, encode
from bayesdp.release import Release


def save(release: Release, path: str | os.PathLike[str]) -> None:
    """Write a release as JSON. If that fails, a file already at `path` is left as it was."""
    target = as_path(path)
    with naming(f"Cannot save {target}"):
        replace_file(target, release_bytes(release))


def release_bytes(release: Release) -> bytes:
    from bayesdp.io.release_writer import write_release

    try:
        data = (encode(write_release(release)) + "\n").encode(errors="backslashreplace")
    except (RecursionError, TypeError) as error:
        raise InputError(f"part of the release has no written form ({error}). Simplify it.") from None
    # Whoever loads the file must get the same draws, so find out now.
    if release_from(data).fingerprint != release.fingerprint:
        raise InputError(
            "the file would load as a different release. Use plain text or numbers as labels, "
            "and give .map a dict in place of a function."
        )
    return data


def release_from(data: bytes) -> Release:
    from bayesdp.io.release_reader import read_release

    try:
        return read_release(decode(data))
    except RecursionError:
        raise InputError("its lists or objects nest too deeply to be a release. Check the file.") from None
    except OverflowError:  # pandas 2 tries whole numbers as floats
        raise InputError("a label is more than a float can hold. Write it as text.") from None
