"""Writes a file whole or not at all."""

import errno
import os
import secrets
import shutil
from pathlib import Path


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Replaces a file only once all of `text` is on the disk. A link to it stays a link."""
    data = text.encode()
    given = Path(path).absolute()
    # /dev/stdout may lead to a file that a shell has opened.
    is_stream = given.parent in (Path("/dev"), Path("/dev/fd"))
    if is_stream or (given.exists() and not given.is_file()):
        with given.open("ab") as file:
            file.write(data)
        return

    target = Path(os.path.realpath(given))
    temporary = target.with_name(f".meshwright-{secrets.token_hex(8)}")
    try:
        # Renaming would ignore the file's permissions.
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()
