"""What a search of the data chose, for the statistics that must allow for it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Searched:
    conditions: tuple[str, ...]
