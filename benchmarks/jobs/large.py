"""Files, against pandas and the fastest peer; and the time and memory of very large ones.

`large:peers` runs only the first part, and `large:csv,ROWS` or `large:parquet,ROWS` only the
second. A hundred million rows need about 20 GB of free space in TMPDIR.
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from statistics import median

import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

import oddsmith as om
from benchmarks import peers, tables
from benchmarks.timing import Result, best, best_of_peer

CHUNK_ROWS, MOST_MEGABYTES = 1_000_000, 1_000
KINDS = {"parquet": "Parquet", "csv": "CSV"}
FORMULAS = {
    "8 conditions": "y ~ " + " + ".join(f"(x{at} >= {at / 5 - 0.7:.1f})" for at in range(8)),
    "10 numeric columns": "y ~ .",
}


def against_peers(folder, rows=4_000_000):
    table, cuts = tables.conditions(rows)
    table = table.round(4)  # As measurements are recorded.
    formula = tables.condition_formula(cuts)

    def design(table):
        return (table.drop(columns="y") >= pd.Series(cuts)).astype(float)

    answer = peers.exact(design(table), table["y"])
    fits = {
        name: lambda tolerance, fit=fit: fit(design(table), table["y"], tolerance)
        for name, fit in peers.PLAIN.items()
    }
    fitting = peers.peer_times(fits, *answer)
    csv.write_csv(pa.table(table), f"{folder}/rows.csv")
    table.to_parquet(f"{folder}/rows.parquet")
    readers = {
        "CSV": (2, [pd.read_csv, partial(pd.read_csv, engine="pyarrow")]),
        "Parquet": (8, [pd.read_parquet]),
    }
    for kind, (goal, ways) in readers.items():
        path = f"{folder}/rows.{kind.lower()}"
        peers.check(om.fit(formula, path), *answer)
        reading = min(best_of_peer(partial(read, path)) for read in ways)
        yield Result(
            f"8 conditions, {rows:,} rows of {kind}",
            best(partial(om.fit, formula, path), 2),
            {f"pandas, then {name}": reading + seconds for name, seconds in fitting.items()},
            goal,
            f"pandas reads it in {reading:.2f} s",
        )


@dataclass
class Measured:
    """A job that no peer does in bounded memory. Its goal is the memory."""

    job: str
    seconds: float
    computing: float
    passes: list
    megabytes: float

    def row(self):
        goal = "under 1 GB" + ("" if self.megabytes < MOST_MEGABYTES else ", **missed**")
        note = (
            f"peak {self.megabytes:.0f} MB; {self.computing:.3g} s of processor outside the kernel"
        )
        if self.passes:
            first, *later = self.passes
            note += f"; first pass {first:.3g} s"
            note += f", then {len(later)} of about {median(later):.2g} s" if later else ""
        return f"| {self.job} | {self.seconds:.3g} s | | | {goal} | {note} |"


def write_rows(path, rows):
    """The same million rows again and again, which Parquet stores anew each time."""
    chunk = tables.numbers(min(rows, CHUNK_ROWS), 10)
    if path.endswith(".csv"):
        chunk, opened = pa.table(chunk.round(4)), csv.CSVWriter
    else:
        chunk, opened = pa.table(chunk), partial(parquet.ParquetWriter, use_dictionary=False)
    with opened(path, chunk.schema) as writer:
        for start in range(0, rows, CHUNK_ROWS):
            writer.write_table(chunk[: rows - start])


def uncache(path):
    """Make the next read come from disk. Else only the smaller file would be in memory."""
    os.sync()
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measured(job, data, *arguments):
    uncache(data)
    command = [sys.executable, "-m", "benchmarks.measured", *arguments]
    return Measured(job, **json.loads(subprocess.check_output(command)))


def at_scale(folder, kind, rows):
    data = f"{folder}/rows.{kind}"
    write_rows(data, rows)
    jobs = {f"{name}, {rows:,} rows of {KINDS[kind]}": each for name, each in FORMULAS.items()}
    for job, formula in jobs.items():
        yield measured(f"Fit {job}", data, "fit", data, formula, f"{folder}/{job}.json")
        assert om.load(f"{folder}/{job}.json").n == rows
    for job in jobs:
        with tempfile.TemporaryDirectory() as output:
            scored = f"{output}/scored.parquet"
            yield measured(f"Score {job}", data, "score", f"{folder}/{job}.json", data, scored)
            assert parquet.read_metadata(scored).num_rows == rows


def results(only=None):
    sizes = [f"{kind},{rows}" for kind in KINDS for rows in (10_000_000, 100_000_000)]
    for part in [only] if only else ["peers", *sizes]:
        with tempfile.TemporaryDirectory() as folder:
            if part == "peers":
                yield from against_peers(folder)
            else:
                kind, rows = part.split(",")
                yield from at_scale(folder, kind, int(rows))
