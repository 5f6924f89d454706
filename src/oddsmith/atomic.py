"""Writing a file whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oddsmith.errors import OddsmithError

PathLike = str | os.PathLike[str]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_IN_USE = (errno.EACCES, errno.EPERM, errno.EBUSY)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` only if the block ends well."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if target.exists() and not target.is_file():
        raise OddsmithError(f"Cannot write '{path}': it is not a regular file. Give a file's name.")
    scratch = target.with_name(f".{os.urandom(6).hex()}.partial{target.suffix}")
    try:
        scratch.touch(exist_ok=False)
        try:
            if target.exists():
                shutil.copymode(target, scratch)
            yield scratch
            _move(scratch, target, path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        remedy = "Free some space, or choose" if error.errno in _NO_ROOM else "Choose"
        raise OddsmithError(f"Cannot write '{path}': {reason}. {remedy} another path.") from error


def _move(scratch: Path, target: Path, path: PathLike) -> None:
    try:
        os.replace(scratch, target)
    except OSError as error:
        # The folder took the scratch file, so it is the target itself that refuses.
        if error.errno not in _IN_USE:
            raise
        raise OddsmithError(
            f"Cannot replace '{path}', which is read-only or open in another program. If it is "
            "open, close the file and try again. Otherwise choose another path."
        ) from error
