"""A hint to the memory allocator, for code that frees and makes the same large arrays at every step."""

import numpy as np

ARRAYS_A_STEP = 8
"""About how many arrays of the observations' size a step makes and frees."""
_LARGEST_KEPT_BYTES = 30 * 2**20
"""glibc learns from blocks of up to 32 MiB."""


def keep_freed_blocks(size_bytes: int) -> None:
    """Teach glibc to keep freed blocks of up to this size, by freeing one that was never touched.

    Otherwise it returns each batch's temporaries to the system, and pays page faults for them at the next step.
    """
    np.empty(min(size_bytes, _LARGEST_KEPT_BYTES), np.uint8)
