"""Reading a file up to a limit, and writing one so that it is never left half written."""

import io
import os
import shutil
from pathlib import Path
from typing import BinaryIO

_BLOCK = 2**20


def read_until_past(file: BinaryIO, limit: int) -> bytes:
    """All of `file`, or just over `limit` bytes. `file.read(limit)` would reserve them all."""
    content = io.BytesIO()
    while content.tell() <= limit and (block := file.read(_BLOCK)):
        content.write(block)
    return content.getvalue()


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace the file at `path` in one step. If that fails, what was there stays."""
    if Path(path).exists() and not Path(path).is_file():  # such as a pipe, which is not replaced
        Path(path).write_bytes(content)
        return
    target = Path(path).resolve()
    draft = target.with_name(f".entrofit-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)
