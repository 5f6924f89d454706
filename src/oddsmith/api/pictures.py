"""A model's plots and reports."""

from typing import TYPE_CHECKING, cast

from oddsmith.api.base import Base

if TYPE_CHECKING:
    from oddsmith.api.model import Model
    from oddsmith.api.plots import Plots


class Pictures(Base):
    @property
    def plot(self) -> "Plots":
        """The model's plots. Each returns a Matplotlib figure, and draws on `ax=` if given one.

        >>> iris_model.plot.forest().savefig("forest.png", dpi=300)
        """
        from oddsmith.api.plots import Plots

        return Plots(cast("Model", self))
