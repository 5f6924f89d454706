"""The one resampler: stratified folds and bootstrap resamples of a stream of rows.

A row with counts or trials is that many observations, which may go different ways. A cluster goes
whole. Once the resamples are planned, any part of the same stream can be asked for its
share, on any thread or machine, in any order and as often as needed, with the same answer:

    with settled(prepared, batches) as prepared:
        folds = deal_folds(prepared.rows, 10, seed)

    def sums(part):
        yes, no = folds.training(part).weighted(part, design.weight_scale)  # (folds.count, n)
        block = packer.block(part.values, yes, no, part.offset)

The answer depends on the rows, their order and the seed, and not on where the parts begin and end.
A part is recognised by its contents, so cut it into blocks only after asking.
"""

from oddsmith.model.resampling.canonical_rows import canonical_rows
from oddsmith.model.resampling.schemes import Folds, Resamples, draw_bootstrap, stratified_folds
from oddsmith.model.resampling.unit_index import ResampleCounts, full_sample_counts

__all__ = [
    "Folds",
    "ResampleCounts",
    "Resamples",
    "canonical_rows",
    "draw_bootstrap",
    "full_sample_counts",
    "stratified_folds",
]
