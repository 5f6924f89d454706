"""A model as a file, and as SQL."""

from oddsmith.api.base import Base
from oddsmith.atomic import PathLike


class Exporting(Base):
    def save(self, path: PathLike) -> None:
        """Write the model as JSON, with none of its rows. `om.load` reads it back.

        >>> iris_model.save("model.json")
        >>> om.load("model.json").coef == iris_model.coef
        True
        """
        from oddsmith.model.file import save_model

        save_model(self._complete_record(), path)
