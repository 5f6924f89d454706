"""The flags for a scorecard's evidence, which `scorecard` and `review` share."""

from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter

import oddsmith as om
from oddsmith.core.errors import OddsmithError


@Parameter(name="*", group="Evidence")
@dataclass(frozen=True)
class ReviewOptions:
    gains: bool = False
    """Show goods, bads, lift and KS by score band. Test rows get this by default."""
    bands: str | None = None
    """How many score bands, in place of 10; or the scores at which they start, as 500,550."""
    cutoffs: bool = False
    """Show the approval rate, bad rate and profit at each cut-off."""
    gain: float | None = None
    """The gain on each good that is approved, in place of 1."""
    loss: float | None = None
    """The loss on each bad that is approved, in place of 5."""
    step: int | None = None
    """The points between cut-offs."""
    by: list[str] | None = None
    """A column or condition by whose groups to show results at --cutoff. Repeat it for more."""
    cutoff: float | None = None
    """The lowest score that is approved, for --by."""
    regression: bool = False
    """Show each weight of evidence's coefficient and VIF, and their correlations."""
    left_out: bool = False
    """Show the bins of the columns that are not on the card."""
    oversampled: Annotated[bool | None, Parameter(negative="--no-oversampled")] = None
    """Whether the test rows were oversampled as the card's were."""

    def with_sampling(self, card: "om.PointsModel", new_rows: Any) -> "om.PointsModel":
        """The card, set to apply --oversampled to every table and to the report."""
        if self.oversampled is not None and new_rows is None:
            raise OddsmithError("--oversampled describes the test rows. Give them with --test.")
        return card._with_sampling(self.oversampled)

    def tables(self, card: "om.PointsModel", test: Any, rows: Any) -> "dict[str, om.Table]":
        """`test` is the new rows, if there are any. If not, --by uses the card's own `rows`."""
        from oddsmith.model.points import Points

        if bool(self.by) != (self.cutoff is not None):
            raise OddsmithError("--by and --cutoff go together. Give both: --by sex --cutoff 540.")
        tables: dict[str, om.Table] = {}
        if self.regression:
            tables |= {"regression": card.regression(), "correlations": card.correlations()}
        if self.left_out:
            tables["left_out"] = card.left_out()
        if test is not None:
            tables["card_in_test"] = card.card(test)
        if self.gains or self.bands or test is not None:
            tables["gains"] = card.gains(test, _bands(self.bands or "10"))
        given = {name: getattr(self, name) for name in ("gain", "loss", "step")}
        given = {name: value for name, value in given.items() if value is not None}
        if self.cutoffs or given:
            tables["cutoffs"] = card.cutoffs(test, **given)
        for by in self.by or ():
            assert self.cutoff is not None
            if test is None:  # The card's own rows need no guess at their sampling.
                own = card._record.origin_as(Points).population is not None
                tables[f"by {by}"] = card.by_group(rows, by, self.cutoff, oversampled=own)
            else:
                tables[f"by {by}"] = card.by_group(test, by, self.cutoff)
        return tables


def _bands(text: str) -> int | list[int]:
    try:
        return [int(each) for each in text.split(",") if each] if "," in text else int(text)
    except ValueError:
        raise OddsmithError(
            f"--bands is a number, or scores such as 500,550; not {text!r}."
        ) from None
