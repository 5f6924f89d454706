from hypothesis import HealthCheck, settings

from services import postgres, pytest_runtest_makereport, spark  # noqa: F401

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
