"""Refusing a table that a format cannot hold."""

from oddsmith.errors import OddsmithError


def check_limit(count: int, most: int, noun: str, holder: str) -> None:
    if count > most:
        raise OddsmithError(
            f"The table has {count:,} {noun}, and {holder} takes at most {most:,}. "
            "Save it as .csv instead."
        )
