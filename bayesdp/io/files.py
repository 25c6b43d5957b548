"""Reading a whole file up to a limit, and replacing one whole or not at all."""

import errno
import os
import secrets
import shutil
from pathlib import Path
from typing import BinaryIO

from bayesdp.errors import InputError, TooLargeError, show

# 256 bytes for each cell of the largest table.
MAX_BYTES = 2**30
_BYTES_AT_ONCE = 2**22


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"the path is {show(path)}; give a file's name, such as 'release.json'.")
    return Path(path).expanduser()


def read_all(stream: BinaryIO, path: Path) -> bytes:
    """The rest of a stream that comes from `path`. A pipe or a packed file does not say how long it is."""
    parts, size, stated = [], 0, path.stat().st_size
    too_long = stated > MAX_BYTES
    while not too_long and (part := stream.read(max(stated, _BYTES_AT_ONCE))):
        parts.append(part)
        too_long = (size := size + len(part)) > MAX_BYTES
    if too_long:
        raise TooLargeError(
            f"it holds more than {MAX_BYTES:,} bytes, which is the limit. Check that it is the right file, "
            "or keep only the rows and columns that you need."
        )
    return b"".join(parts)


def replace_file(path: Path, data: bytes) -> None:
    target = path.resolve()  # write through a link, not over it
    if target.exists() and not target.is_file():
        raise InputError("it is a folder or a device. Give the name of a file.")
    if target.exists() and not os.access(target, os.W_OK):  # renaming would replace it all the same
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    draft = target.with_name(f".bayesdp-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
