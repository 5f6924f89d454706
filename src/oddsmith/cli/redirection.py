"""Standard output and error, when they go to a file or a pipe."""

import errno
import io
import os
import stat
import sys
from typing import Any

from oddsmith.core.errors import OddsmithError


def prepare_standard_streams() -> None:
    """Redirected text is UTF-8, since the code page that Windows would use loses names."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    if not sys.stdout.isatty():
        raw = _RedirectedOutput(sys.stdout.fileno(), "w", closefd=False)
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw), "utf-8", "backslashreplace")


class _RedirectedOutput(io.FileIO):
    """Reports the first failed write, and drops the rest so that Python exits quietly."""

    _failed = False

    def write(self, data: Any) -> int:
        if self._failed:
            return len(data)
        try:
            return super().write(data)
        except OSError as error:
            self._failed = True
            is_file = stat.S_ISREG(os.fstat(self.fileno()).st_mode)
            # Windows reports a closed pipe as EINVAL.
            if error.errno in (errno.EPIPE, errno.EINVAL) and not is_file:
                raise BrokenPipeError from error
            raise OddsmithError(
                f"Could not write to standard output: {error.strerror}. The output is incomplete. "
                "Free some space, or send it elsewhere."
            ) from error
