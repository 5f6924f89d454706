"""All that the user has chosen, as plain data. A saved analysis holds this beside its data file."""

from typing import Any

from msgspec import Struct, field
from msgspec.structs import asdict


class Reading(Struct):
    """The options of `om.source`."""

    sheet: str | int | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    dates: str | None = None
    units: bool = False
    header: bool = True
    rows: tuple[int, int] | None = None
    missing: dict[str, list[str]] = {}

    def arguments(self) -> dict[str, Any]:
        usual = asdict(Reading())
        return {name: value for name, value in asdict(self).items() if value != usual[name]}


class Predictor(Struct):
    form: str  # A key of `FORMS`.
    threshold: float = 0.0
    per: float = 1.0


class Recipe(Struct):
    """One model, as the Model screen states it."""

    outcome: str | None = None
    family: str = "binary"
    event: str | None = None
    order: list[str] = []
    predictors: dict[str, Predictor] = {}
    interactions: list[tuple[str, str]] = []
    reference: dict[str, str] = {}
    goal: str = "fit"
    method: str = "auto"
    design: str = "independent"
    roles: dict[str, str] = {}  # The columns of the design, such as {"cluster": "hospital"}.
    impute: bool = False
    subset: str | None = None
    typed: str | None = None  # A formula that stands in place of the predictors.


class KeptModel(Struct):
    name: str
    reading: Reading
    recipe: Recipe
    dragged: list[tuple[str, float]] = []  # Thresholds that were set with the outcome in view.
    crude: bool = False
    validated: bool = False
    exposure: str | None = None
    subgroups: list[str] = []
    table_one_by: str | None = None
    case: dict[str, str] = {}


class Axis(Struct):
    column: str
    threshold: float


class Choices(Struct):
    reading: Reading = field(default_factory=Reading)
    labels: dict[str, str] = {}
    recipe: Recipe = field(default_factory=Recipe)
    axes: list[Axis] = []
    searched: bool = False  # Whether the axes' thresholds are those of a search.
    dragged: list[tuple[str, float]] = []
    models: list[KeptModel] = []
    current: int = 0
    fitted: int = 0  # How many models there have been, to number the next.
    tab: str = "Finding"
    dialect: str = "postgresql"
