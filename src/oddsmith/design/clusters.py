"""Clusters and strata, identified alike in every chunk, and sums over each cluster's rows.

A key is a 64-bit hash of the value. A cluster's key includes its stratum, since surveys number
their sampling units within strata.
"""

from collections.abc import Callable, Mapping
from hashlib import blake2b
from typing import NamedTuple, TypeVar

import numpy as np

from oddsmith.core.batch import Array, Column, Floats, Kind
from oddsmith.core.stream import Stream, grouped_merge
from oddsmith.formula.levels import factorize

T = TypeVar("T")

_CLUSTERS_BEFORE_MERGING = 500_000
_LARGEST_EXACT_FLOAT = 2**53


class ClusterSums(NamedTuple):
    keys: Array  # (G,)
    sums: Floats  # (G, m)


def group_keys(column: Column) -> tuple[Array, Array]:
    """The key of each distinct value, and each row's position among them."""
    values, codes = factorize(column.values)
    if column.kind is Kind.TEXT:
        labels = (column.labels[code].encode(errors="surrogatepass") for code in values.tolist())
        digests = b"".join(blake2b(label, digest_size=8).digest() for label in labels)
        return np.frombuffer(digests, np.uint64), codes
    # A column may be integers in one chunk and floats in another.
    bits = (values.astype(np.float64) + 0.0).view(np.uint64)
    if values.dtype.kind in "iu":
        bits = np.where(np.abs(values) > _LARGEST_EXACT_FLOAT, values.astype(np.uint64), bits)
    return _mixed(bits), codes


def cluster_keys(special: Mapping[str, Column]) -> tuple[Array, Array]:
    """As `group_keys`, for the clusters of these special columns, or a random intercept's."""
    keys, codes = group_keys(special["cluster" if "cluster" in special else "group"])
    if "strata" not in special:
        return keys, codes
    strata, stratum_codes = group_keys(special["strata"])
    pairs, codes = factorize(stratum_codes.astype(np.int64) * len(keys) + codes)
    stratum, unit = np.divmod(pairs, max(len(keys), 1))
    return _mixed(strata[stratum]) + keys[unit], codes


def sums_by_cluster(parts: Stream[T], function: Callable[[T], ClusterSums]) -> ClusterSums:
    """Add up each part's sums, wherever a cluster's rows lie. The keys come back sorted."""
    merge = grouped_merge(_merged, lambda part: len(part.keys), _CLUSTERS_BEFORE_MERGING)
    return _merged(parts.fold(lambda part: [function(part)], merge))


def _merged(parts: list[ClusterSums]) -> ClusterSums:
    keys, groups = np.unique(np.concatenate([x.keys for x in parts]), return_inverse=True)
    columns = np.concatenate([x.sums.T for x in parts], axis=1)
    sums = [np.bincount(groups, each, len(keys)) for each in columns]
    return ClusterSums(keys, np.array(sums, np.float64).T)


def _mixed(bits: Array) -> Array:
    """A one-to-one scrambling of 64-bit integers, with SplitMix64's constants."""
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(multiplier)
    return np.asarray(bits ^ bits >> np.uint64(31))
