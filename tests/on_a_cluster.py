"""A fit on two executor processes, where one task fails once. A process holds just one Spark."""

import os
import sys
from pathlib import Path

import pyspark
import pytest

import oddsmith as om
from services import start_spark


def main(folder):
    failed = folder / "failed"

    def fail_once(batches):
        task = pyspark.TaskContext.get()
        for at, batch in enumerate(batches):
            # Partway through, when some of the partition's rows are already on their way.
            if (task.partitionId(), task.attemptNumber(), at) == (1, 0, 1):
                failed.touch()
                raise OSError("a passing fault")
            yield batch

    # Spark's workers write under its home, which must not be the installed package.
    home = folder / "home"
    home.mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).with_name(name))
    (home / "RELEASE").touch()
    os.environ.update(SPARK_HOME=str(home), SPARK_SCALA_VERSION="2.13")
    with start_spark("local-cluster[2,1,1024]", folder) as spark:
        rows = spark.range(50_000, numPartitions=2)
        rows = rows.selectExpr("sin(id) AS x", "sin(id) + 2 * cos(7 * id) > 0 AS y")
        found = om.fit("y ~ x", rows.mapInArrow(fail_once, rows.schema))
        expected = om.fit("y ~ x", rows.toArrow())
    assert failed.exists()
    assert found.n == 50_000
    assert found.coef == pytest.approx(expected.coef, rel=1e-8, abs=1e-10)
    assert found.se == pytest.approx(expected.se, rel=1e-8)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
