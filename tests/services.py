"""Real databases and a real Spark for the tests, each private to one run."""

import os
import shutil
import subprocess
import sys
import tempfile
from glob import glob

import pytest


def program(name, *folders):
    """A program's path. Without it the test is skipped, which in CI is a failure."""
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *folders]))
    return found or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="session")
def postgres():
    """A connection to a new server, which listens only on a socket in its own folder."""
    import psycopg

    control = program("pg_ctl", *sorted(glob("/usr/lib/postgresql/*/bin"), reverse=True))
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(*arguments):
            command = [control, "--silent", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder)

        run("initdb", "-o", "--no-sync --auth=trust --username=tests --encoding=UTF8 --locale=C")
        run("start", "-l", f"{folder}/log", "-o", f"-k {folder} -c listen_addresses= -c jit=off")
        try:
            with psycopg.connect(host=folder, user="tests", dbname="postgres") as connection:
                connection.autocommit = True
                yield connection
        finally:
            run("stop", "--mode=immediate")


def java():
    return program("java", os.path.join(os.environ.get("JAVA_HOME", ""), "bin"))


def start_spark(master, folder):
    from pyspark.sql import SparkSession

    java()
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder),
        # Short runs gain nothing from Java's optimising compiler.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    session = SparkSession.builder.master(master).config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("OFF")
    return session


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    session = start_spark("local[2]", tmp_path_factory.mktemp("warehouse"))
    yield session
    session.stop()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs all that the tests need, so a skip there means that something went untested."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"In CI a skip fails. {report.longrepr[2]}"
    return report
