"""Tests, effects and checks of a fitted model."""

from oddsmith.api.base import Base


class Inference(Base):
    pass
