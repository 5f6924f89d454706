"""A model's plots and reports."""

from oddsmith.api.base import Base


class Pictures(Base):
    pass
