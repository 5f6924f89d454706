"""Fits on Spark with 2 local cores, against MLlib."""

import os
import sys
import tempfile
import time
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession

import oddsmith as om
from benchmarks import peers, tables
from benchmarks.timing import Result, best

ROWS = 4_000_000
SECONDS = 30  # For each side, since the JVM goes on getting faster over many calls.
SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "3g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


@contextmanager
def session():
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    with SparkSession.builder.master("local[2]").config(map=SETTINGS).getOrCreate() as spark:
        spark.sparkContext.setLogLevel("ERROR")
        yield spark


def mllib(frame, terms, tolerance):
    names = [f"term{at}" for at in range(len(terms))]
    columns = [f"CAST({term} AS DOUBLE) AS {name}" for term, name in zip(terms, names, strict=True)]
    rows = VectorAssembler(inputCols=names, outputCol="features").transform(
        frame.selectExpr("y AS label", *columns)
    )
    model = LogisticRegression(tol=tolerance).fit(rows)
    return np.append(model.intercept, model.coefficients.toArray())


def handing_over(frame):
    """The least that any fit in Python can take."""

    def count(batches):
        yield pa.record_batch({"rows": [sum(map(len, batches))]})

    return best(lambda: frame.mapInArrow(count, "rows long").collect())


def timed(spark, job, goal, table, terms):
    """Both read the same Parquet file, which Spark has not cached."""
    formula = "y ~ " + " + ".join(f"({term})" for term in terms)
    local = om.fit(formula, table)
    coef, se = (np.array(list(each.values())) for each in (local.coef, local.se))
    with tempfile.TemporaryDirectory() as folder:
        table.to_parquet(f"{folder}/rows.parquet", row_group_size=250_000)
        frame = spark.read.parquet(folder)
        spark.sparkContext.setJobGroup(job, job)
        peers.check(om.fit(formula, frame), coef, se)
        passes = len(spark.sparkContext.statusTracker().getJobIdsForGroup(job))
        ours = best(lambda: om.fit(formula, frame), SECONDS)
        note = f"jobs: {passes}; handing the rows to Python once takes {handing_over(frame):.2f} s"
        for tolerance in peers.TOLERANCES:
            start = time.perf_counter()
            if np.abs((mllib(frame, terms, tolerance) - coef) / se).max() < 0.01:
                once = time.perf_counter() - start
                theirs = min(once, best(lambda t=tolerance: mllib(frame, terms, t), SECONDS))
                return Result(job, ours, {"MLlib": theirs}, goal, note)
    raise AssertionError("MLlib did not come within 0.01 standard errors")


def results(only=None):
    """`only` is "conditions" or "numbers"."""
    with session() as spark:
        if only in (None, "conditions"):
            table, cuts = tables.conditions(ROWS)
            terms = [f"{name} >= {cut}" for name, cut in cuts.items()]
            yield timed(spark, f"8 conditions, {ROWS:,} rows on Spark", 3, table, terms)
        if only in (None, "numbers"):
            table = tables.numbers(ROWS, 8)
            terms = list(table.columns.drop("y"))
            yield timed(spark, f"8 numeric columns, {ROWS:,} rows on Spark", 2, table, terms)
