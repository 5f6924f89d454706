"""Run a command of Oddsmith's, then print its seconds, each pass's, and its peak memory. Linux."""

import io
import json
import re
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

from oddsmith.cli import main
from oddsmith.sources.sequential import Sequential


def measure(arguments):
    passes, parts = [], Sequential.__iter__

    def timed(stream):
        start = time.perf_counter()
        yield from parts(stream)
        passes.append(time.perf_counter() - start)

    Sequential.__iter__ = timed
    start = time.perf_counter()
    with redirect_stdout(io.StringIO()):
        assert main(arguments) == 0
    seconds = time.perf_counter() - start
    # getrusage would count the memory of the process that started this one.
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return {"seconds": seconds, "passes": passes, "megabytes": int(peak[1]) * 1024 / 1e6}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1:])))
