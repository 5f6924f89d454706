"""The one change that Oddsmith makes to the memory allocator of its process."""

from functools import cache

import numpy as np

_BLOCK_BYTES = 30 << 20  # Just below the 32 MB at which glibc stops adapting.


@cache
def raise_mmap_threshold() -> None:
    """Make glibc reuse the memory of temporary arrays, which speeds large fits 2 to 4 times.

    glibc maps each large allocation afresh, at a page fault for each page, until a mapped block is
    freed: its size then becomes the threshold (see M_MMAP_THRESHOLD in mallopt(3)). This block is
    never written to, so it takes no memory, and other allocators are not affected.
    """
    np.empty(_BLOCK_BYTES, np.uint8)
