"""What is particular to Spark. `test_every_source` compares its statistics with those in memory."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import oddsmith as om
from oddsmith.core.batch import Kind
from oddsmith.io.open_source import open_source
from oddsmith.io.spark import stream
from services import java

ROWS = 400


def _table():
    random = np.random.default_rng(3)

    def pick(*values):
        return [values[at] for at in random.integers(len(values), size=ROWS)]

    hours = random.integers(9000, size=ROWS).tolist()
    return pa.table(
        {
            "id": range(ROWS),
            "y": pick("Yes", "no"),
            "x": random.normal(size=ROWS),
            "price": pick(Decimal("1.10"), Decimal("1.70"), Decimal("25.05"), None),
            "day": [date(2020, 1, 1) + timedelta(each % 900) for each in hours],
            "time": [datetime(2020, 1, 1, tzinfo=UTC) + timedelta(hours=each) for each in hours],
            "flag": pick(True, False, True, False, None),
            "single": pa.array(pick(1.7, 0.3, 2.5, np.nan), pa.float32()),
            "typed": pick("1.5", " 2", "7", "NA"),
            "Home Town": pick("a", "b ", "c", ""),
            "nothing": pa.nulls(ROWS),
        }
    )


TABLE = _table()
KNOWN = om.from_odds(0.5, {"x": 2, "flag": 3})


@pytest.fixture(scope="module")
def frame(spark):
    return spark.createDataFrame(TABLE).coalesce(2)


def ids(frame):
    return open_source(frame).batches({"id": Kind.NUMBER}).map(lambda b: b.columns["id"].values)


def persisted(spark):
    return not spark._jsparkSession.sharedState().cacheManager().isEmpty()


@pytest.mark.parametrize(
    ("right", "options"),
    [("x", {"matched": "g"}), ("x", {"matched": "g", "robust": True}), ("x + (1 | g)", {})],
)
def test_groups_that_span_partitions_are_fitted_whole(frame, right, options):
    table = TABLE.append_column("g", pa.array([at % 50 for at in range(ROWS)]))
    found, expected = (
        om.fit(f"y ~ {right}", data, **options).coefficients()
        for data in (frame.selectExpr("*", "id % 50 AS g"), table)
    )
    for column in ("coef", "upper"):
        assert found[column] == pytest.approx(expected[column], rel=1e-6)


def test_every_type_of_column_and_empty_partitions(spark, frame):
    formula = (
        "y ~ (price >= 1.7) + year(day) + (time >= '2020-07-01') + flag + (single >= 1.7) "
        "+ C(typed) + home_town + (missing(nothing) and x > 0) + `a.b`"
    )
    table = TABLE.append_column("a.b", pa.array([at % 2 for at in range(ROWS)]))
    local = table["time"].cast(pa.timestamp("us", "Asia/Tokyo"))
    table = table.set_column(table.column_names.index("time"), "time", local)
    gappy = frame.where("id < 0").union(frame).selectExpr("*", "id % 2 AS `a.b`")
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        with pytest.warns(om.OddsmithWarning, match="Dropped"):
            found, expected = om.fit(formula, gappy), om.fit(formula, table)
            hours = om.from_odds(1e-80, {"days(time)": 1.01})
            scored = hours.predict(gappy).sort("id").toArrow()["probability"]
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
    assert found.notes == expected.notes
    assert found.coef == pytest.approx(expected.coef, rel=1e-8)
    np.testing.assert_allclose(scored, hours.predict(table), rtol=1e-12)


@pytest.mark.parametrize(("zone", "hours"), [("JST", 9), ("GMT+09:00", 9), ("UTC-3", -3)])
def test_time_zones_that_only_java_knows(spark, frame, zone, hours):
    instants = TABLE["time"].to_numpy()
    local = pa.table({"y": TABLE["y"], "time": instants + np.timedelta64(hours, "h")})
    expected = om.fit("y ~ days(time)", local)
    spark.conf.set("spark.sql.session.timeZone", zone)
    try:
        found = om.fit("y ~ days(time)", frame)
        scored = expected.predict(frame).selectExpr("id", "unix_micros(time) t", "probability")
        _, micros, probabilities = zip(*sorted(scored.collect()), strict=True)
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
    assert found.coef == pytest.approx(expected.coef, rel=1e-8)
    np.testing.assert_allclose(probabilities, expected.predict(local), rtol=1e-12)
    assert list(micros) == instants.astype("datetime64[us]").astype(int).tolist()


def test_a_fit_where_persisting_is_refused(frame, monkeypatch):
    from pyspark.errors import AnalysisException

    def refuse(*_):
        raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS] PERSIST TABLE is not supported")

    monkeypatch.setattr(type(frame), "persist", refuse)
    monkeypatch.setattr(type(frame), "unpersist", refuse)
    assert om.fit("y ~ x", frame).coef == pytest.approx(om.fit("y ~ x", TABLE).coef, rel=1e-8)


def test_a_missing_code_for_one_column(spark):
    rows = [(at % 3 == 0, 999 if at < 5 else at, 999 + at % 7) for at in range(40)]
    coded = om.source(spark.createDataFrame(rows, ["y", "age", "id"]), missing={"age": 999})
    with pytest.warns(om.OddsmithWarning, match="Dropped"):
        assert om.fit("y ~ age + log(id)", coded).n == 35


def test_predict_and_classify_add_a_column(frame):
    with pytest.warns(om.OddsmithWarning, match="'flag' is missing in") as caught:
        scored = KNOWN.classify(KNOWN.predict(frame), threshold=0.6)
        expected = KNOWN.predict(TABLE), KNOWN.classify(TABLE, 0.6)
    said = [str(each.message) for each in caught if each.category is om.OddsmithWarning]
    assert said == [said[0]] * 4
    assert scored.dtypes == [*frame.dtypes, ("probability", "double"), ("class", "bigint")]
    found = scored.toArrow()
    assert found["probability"].null_count == found["class"].null_count == TABLE["flag"].null_count
    np.testing.assert_allclose(found["probability"].to_numpy(), expected[0], rtol=1e-12)
    np.testing.assert_array_equal(found["class"].to_numpy(), expected[1])
    assert found.select(["id", "price", "day"]).equals(TABLE.select(["id", "price", "day"]))
    with pytest.raises(om.OddsmithError, match="already has a column 'probability'"):
        KNOWN.predict(scored)


def test_predict_passes_sparks_check_of_the_schema(spark):
    setting = "spark.sql.execution.arrow.pyspark.validateSchema.enabled"
    spark.conf.set(setting, True)
    try:
        scored = om.from_odds(1, {"id": 3}).predict(spark.range(2)).collect()  # `id` is never null.
    finally:
        spark.conf.unset(setting)
    assert [row.probability for row in scored] == pytest.approx([0.5, 0.75])


@pytest.mark.parametrize("span", ["INTERVAL '1' YEAR", "array(make_interval(1, 2, 3))"])
def test_predict_names_a_column_that_spark_cannot_carry(spark, span):
    with pytest.raises(om.OddsmithError, match="the intervals in 'span' through Python"):
        om.from_odds(1, {"id": 3}).predict(spark.range(2).selectExpr("id", f"{span} AS span"))


def test_a_model_with_no_terms(frame):
    scored = om.from_odds(3, {}).predict(frame).select("probability").collect()
    assert [value for (value,) in scored] == pytest.approx([0.75] * ROWS)


def test_conditions_take_one_job_and_read_only_their_columns(spark, frame):
    trapped = frame.selectExpr("*", "CAST(raise_error('read') AS STRING) AS unused")
    spark.sparkContext.setJobGroup("conditions", "")
    om.fit("(id > 99) ~ (x > 0)", trapped).odds_table()
    assert len(spark.sparkContext.statusTracker().getJobIdsForGroup("conditions")) == 1
    assert not persisted(spark)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ (x > 0) + (id > 99)"])
def test_folds_are_those_of_the_same_rows_in_memory(spark, frame, formula):
    expected = om.fit(formula, TABLE).validate(folds=3)["corrected"]
    assert om.fit(formula, frame).validate(folds=3)["corrected"] == pytest.approx(expected, 1e-6)
    assert not persisted(spark)


def test_errors_arrive_as_they_were_raised_and_nothing_stays_cached(spark, frame):
    with pytest.raises(om.OddsmithError, match=r"^log\(x\) has no finite value in a row, where"):
        om.fit("y ~ log(x)", frame)
    with pytest.raises(om.OddsmithError, match="holds numbers, but a row has the text '<5'"):
        KNOWN.predict(frame.selectExpr("if(id = 390, '<5', string(x)) AS x", "flag"))
    with pytest.raises(om.OddsmithError, match="no rows to fit"):
        om.fit("y ~ x", frame.where("id < 0"))
    with pytest.raises(om.OddsmithError, match="'x' holds values of type array<double>"):
        om.fit("y ~ x", frame.selectExpr("y", "array(x) AS x"))
    with pytest.raises(KeyboardInterrupt), ids(frame).cached():
        assert persisted(spark)
        raise KeyboardInterrupt
    assert not persisted(spark)


def test_a_late_level_turns_a_column_of_numbers_to_text(spark):
    rows = spark.range(6000, numPartitions=2)
    late = rows.selectExpr("id % 3 = 0 AS y", "if(id > 5990, 'other', string(id % 2)) AS grade")
    assert list(om.fit("y ~ C(grade)", late).coef) == ["Intercept", "grade[1]", "grade[other]"]


def test_many_partitions_merge_on_the_executors_in_order(spark, monkeypatch):
    monkeypatch.setattr(stream, "MAX_SUMS", 3)
    collected, arrived = stream._collected, []
    monkeypatch.setattr(stream, "_collected", lambda f: arrived.append(collected(f)) or arrived[-1])
    parts = ids(spark.range(90, numPartitions=9))
    assert parts.fold(np.ndarray.tolist) == parts.fold(np.ndarray.tolist) == list(range(90))
    assert list(map(len, arrived)) == [9, 3]


def test_rows_come_to_the_driver_only_up_to_a_limit(spark):
    rows = spark.range(10**12, numPartitions=2).selectExpr("id AS x", "true AS flag")
    with pytest.raises(om.OddsmithError, match="limit for that is 100,000 rows"):
        KNOWN.explain(rows)
    assert KNOWN.explain(rows.limit(3))["odds"] == pytest.approx([1.5, 3, 6])


def test_a_table_that_changes_between_passes(spark, tmp_path):
    path = tmp_path / "ids.csv"
    path.write_text("1\n2\n33333\n")
    parts = ids(spark.read.csv(str(path), "id long"))
    assert parts.fold(len) == 3
    path.write_text("1\n2\n3\n4\n5\n")
    with pytest.raises(om.OddsmithError, match="changed between passes, from 3 rows to 5"):
        parts.fold(len)


def test_a_streaming_frame_is_refused(spark):
    with pytest.raises(om.OddsmithError, match="foreachBatch"):
        KNOWN.predict(spark.readStream.format("rate").load())


@pytest.mark.parametrize(
    ("package", "cause"),
    [
        ("raise ModuleNotFoundError('no such module')", "no such module"),
        ("__version__ = '0'", "version 0"),
    ],
)
def test_an_executor_without_this_oddsmith(spark, frame, tmp_path, monkeypatch, package, cause):
    (tmp_path / "oddsmith.py").write_text(package)
    monkeypatch.setitem(spark.sparkContext.environment, "PYTHONPATH", str(tmp_path))
    with pytest.raises(om.OddsmithError, match=f"cannot import Oddsmith .*{cause}.*spark.archives"):
        om.fit("y ~ x", frame)


def test_separate_executors_and_a_task_that_fails_once(tmp_path):
    java()
    tests = Path(__file__).parents[2]
    command = [sys.executable, "-m", "on_a_cluster", str(tmp_path)]
    done = subprocess.run(command, cwd=tests, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
