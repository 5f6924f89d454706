"""How well a model predicts."""

from oddsmith.api.base import Base


class Validation(Base):
    pass
