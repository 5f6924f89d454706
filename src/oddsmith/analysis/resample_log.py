"""What befell the resamples of a validation, so that none is passed over in silence."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from oddsmith.analysis.refitting import Refitter
from oddsmith.batch import Floats
from oddsmith.errors import OddsmithError, pluralize
from oddsmith.model.model import FittedModel
from oddsmith.model.resampling import Resamples


@dataclass
class ResampleLog:
    """`noun` is what one of the resamples is called."""

    noun: str
    resamples: Resamples
    separated: int = 0
    unconverged: int = 0
    failures: list[str] = field(default_factory=list)
    unscored: list[float] = field(default_factory=list)  # Test observations, where there are any.
    remarks: list[str] = field(default_factory=list)

    def refit(self, refitter: Refitter, number: int) -> FittedModel | None:
        """None where the resample has no model; an error once that is so of half of them."""
        try:
            model = refitter.refit(self.resamples, number)
        except OddsmithError as error:
            self.failures.append(str(error).split("\n")[0])
            if 2 * len(self.failures) >= self.resamples.count:
                raise OddsmithError(
                    f"The model cannot be validated: {self._some(len(self.failures))} could not "
                    f"be fitted. The first: {self.failures[0]}"
                ) from error
            return None
        self.separated += bool(model.statistics.separation)
        self.unconverged += not model.statistics.converged
        return model

    def left_out(self, observations: float) -> None:
        if observations:
            self.unscored.append(observations)

    def mean(self, found: Floats, labels: Sequence[str]) -> Floats:
        """Of each column, over the resamples in which it has a value."""
        defined = np.isfinite(found).sum(axis=0)
        for label, count in zip(labels, defined.tolist(), strict=True):
            if count < len(found):
                self.remarks.append(f"{label} has no value in {self._some(len(found) - count)}.")
        sums = np.where(np.isfinite(found), found, 0).sum(axis=0)
        return np.asarray(sums / np.where(defined, defined, np.nan))

    @property
    def warnings(self) -> list[str]:
        """Where the figures rest on less than all the resamples or all the rows."""
        said = []
        if self.failures:
            said.append(
                f"Left out {self._some(len(self.failures))}, which could not be fitted. The "
                f"first: {self.failures[0]}"
            )
        if self.unscored:
            said.append(
                f"In {self._some(len(self.unscored))} the refit lacked a level, or a term was "
                "aliased, so it could not predict some rows. Those were left out of its test: "
                f"{pluralize(sum(self.unscored), 'observation')} in all."
            )
        return said

    @property
    def notes(self) -> list[str]:
        said = []
        if self.separated:
            said.append(f"In {self._some(self.separated)} separation called for Firth's estimates.")
        if self.unconverged:
            said.append(f"In {self._some(self.unconverged)} the refit did not converge.")
        return said + self.warnings + self.remarks

    def _some(self, count: int) -> str:
        return f"{count:,} of the {pluralize(self.resamples.count, self.noun)}"
