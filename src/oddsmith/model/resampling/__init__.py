"""Stratified folds and bootstrap resamples of a stream of rows.

A row with counts or trials is that many observations, which are resampled separately. A cluster is
resampled whole. Once the resamples are planned, any chunk of the same stream can be asked for its
counts, on any thread or machine, in any order and as often as needed, with the same answer:

    with canonical_rows(prepared, batches) as prepared:
        folds = stratified_folds(prepared.rows, 10, seed)
        for chunk in prepared.rows:
            yes, no = folds.training(chunk)  # Each (folds.count, len(chunk)).

The answer depends on the rows, their order and the seed, and not on where the chunks begin and end.
A chunk is recognised by its contents, so cut it into blocks only after asking.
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
