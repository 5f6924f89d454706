"""Fit or score a file, then print the seconds, each pass's, and the peak memory. For Linux."""

import json
import os
import re
import sys
import time
from pathlib import Path

import oddsmith as om
from oddsmith.core.sequential import SequentialStream


def fit(data, formula, model):
    om.fit(formula, data).save(model)


def score(model, data, output):
    om.load(model).write_predictions(data, output)


def peak_resident_megabytes():
    # getrusage would count the memory of the process that started this one.
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(peak[1]) * 1024 / 1e6


def measure(job, *arguments):
    passes, parts = [], SequentialStream.__iter__

    def timed(stream):
        start = time.perf_counter()
        yield from parts(stream)
        passes.append(time.perf_counter() - start)

    SequentialStream.__iter__ = timed
    start, before = time.perf_counter(), os.times().user
    {"fit": fit, "score": score}[job](*arguments)
    seconds, computing = time.perf_counter() - start, os.times().user - before
    megabytes = peak_resident_megabytes()
    return {"seconds": seconds, "computing": computing, "passes": passes, "megabytes": megabytes}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
