"""The design matrix of the outcome's model in a chain, and the part that one variable changes.

Its columns are an intercept, the user's terms, and then the auxiliary variables.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from oddsmith.core.batch import Array, Batch, Column, Floats, Kind
from oddsmith.core.errors import OddsmithError
from oddsmith.design.design import Design, Term
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.matrix_builder import DesignMatrixBuilder
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.tree import Node, columns_in
from oddsmith.impute.variables import Variable


@dataclass(frozen=True, eq=False)
class _SomeTerms(Design):
    """Terms with the coding that they have in a larger design."""

    chosen: tuple[Term, ...] = ()

    @property
    def intercept(self) -> bool:
        return False

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.chosen


class OutcomeColumns:
    """Those that depend on the variable `only`, or else all but the intercept."""

    def __init__(self, design: Design, variables: Sequence[Variable], only: str | None) -> None:
        reads = [only is None or only in columns_in(each.node) for each in design.factors]
        terms = [term for term in design.terms if any(reads[at] for at in term.factors)]
        used = sorted({at for term in terms for at in term.factors})
        starts = accumulate((len(term.columns) for term in terms), initial=0)
        chosen = tuple(
            x._replace(
                factors=tuple(map(used.index, x.factors)), columns=range(at, at + len(x.columns))
            )
            for x, at in zip(terms, starts, strict=False)
        )
        self._factors = tuple(design.factors[at] for at in used)
        self._builder = DesignMatrixBuilder(_SomeTerms(design.plan, self._factors, chosen=chosen))
        names = {name for factor in self._factors for name in columns_in(factor.node)}
        self._modelled, self._auxiliary = [x for x in variables if x.name in names], []
        added = int(not design.intercept)
        places, end = [at + added for x in terms for at in x.columns], design.n_columns + added
        for each in (x for x in variables if x.auxiliary):
            own = range(end, end := end + len(each.encoding))
            if only in (None, each.name):
                self._auxiliary.append(each)
                places += own
        self.places = np.array(places, np.intp)  # Of these columns among all.

    def build(self, codes: Mapping[str, Array], rows: Array, tried: Mapping[str, Array]) -> Floats:
        """For these rows; repeated for each row of the codes that are `tried` for a variable."""
        repeats = max(map(len, tried.values()), default=1)

        def of(name: str) -> Array:
            if name in tried:
                return tried[name].ravel()
            return codes[name].take(rows)[np.newaxis].repeat(repeats, axis=0).ravel()

        size = repeats * len(rows)
        batch = Batch({x.name: x.distinct.take(of(x.name)) for x in self._modelled}, size, None)
        evaluated = evaluate_imputed([factor.node for factor in self._factors], batch)
        values = [
            factor.level_indices(x.labels).take(x.values) if x.kind is Kind.TEXT else x.values
            for factor, x in zip(self._factors, evaluated, strict=True)
        ]
        auxiliary = (each.encoding.take(of(each.name), axis=1) for each in self._auxiliary)
        return np.vstack([self._builder.matrix(values, size).to_dense().T, *auxiliary])


@dataclass(frozen=True)
class CandidateMatrix(DesignMatrix):
    """Some rows, repeated for each candidate, for predictions alone.

    `dense` has the columns at `places`, which differ among the candidates. `shared` has the others,
    and zeros at those places. The parameters are for the columns times `standardiser`.
    """

    places: Array
    shared: Floats
    standardiser: Floats

    @property
    def n_columns(self) -> int:
        return len(self.shared)

    def matvec(self, vectors: Floats) -> Floats:
        raw = vectors @ self.standardiser
        product = np.dot(raw[:, self.places], self.dense).reshape(
            len(raw), -1, self.shared.shape[1]
        )
        return np.asarray(product + np.dot(raw, self.shared)[:, np.newaxis]).reshape(len(raw), -1)


def evaluate_imputed(nodes: Sequence[Node], batch: Batch) -> list[Column]:
    """An expression of several columns, such as log(a - b), may fail on imputed values."""
    evaluator = Evaluator(batch)
    try:
        return [evaluator.value(node) for node in nodes]
    except OddsmithError as error:
        raise OddsmithError(
            "A term is undefined for some imputed values. Compute it as a column of the data, so "
            f"that it is imputed itself. With imputed values, {error}"
        ) from None
