"""The checksum of a device's state, in C and in Python: each element's bits times a hash of its place, summed.

A write pays only for the elements that it changes, and zeros add nothing. No two places have the same weight, and the
weights follow no pattern, so changes to a few flags or counters don't cancel.
"""

import numpy as np

from pocketautograd.dtypes import Array

_SPREAD = 0x9E3779B1  # each step of the hash permutes the 32-bit numbers, and takes only 0 to 0

TERM = f"""\
static inline uint32_t $p_bits(const unsigned char *at, size_t size) {{
    uint32_t bits = at[0];
    if (size == 2) bits |= (uint32_t)at[1] << 8;
#ifdef __GNUC__ /* or else, on a small core, the copy is a call */
    if (size > 2) at = (const unsigned char *)__builtin_assume_aligned(at, 4);
#endif
    if (size > 2) memcpy(&bits, at, 4);
    return bits;
}}

static inline uint64_t $p_weighted(const unsigned char *from, const unsigned char *to, size_t size, uint32_t place) {{
    place *= {_SPREAD:#x}u;
    place ^= place >> 15;
    return ((uint64_t)$p_bits(to, size) - $p_bits(from, size)) * (uint32_t)(place * (2 * place + 1));
}}

/* What it adds to the checksum when an aligned element, `place` bytes into a state, goes from one value to another. */
static inline uint64_t $p_change(const void *from, const void *to, size_t size, size_t place) {{
    const unsigned char *a = (const unsigned char *)from, *b = (const unsigned char *)to;
    const uint64_t low = $p_weighted(a, b, size, (uint32_t)place);
    return size == 8 ? low + $p_weighted(a + 4, b + 4, 4, (uint32_t)place + 4) : low;
}}

static inline uint64_t $p_share(const void *element, size_t size, size_t place) {{
    const uint64_t zero = 0;
    return $p_change(&zero, element, size, place);
}}

static inline uint64_t $p_term(const void *state, const void *element, const void *next, size_t size) {{
    return $p_change(element, next, size, (size_t)((const unsigned char *)element - (const unsigned char *)state));
}}
"""


def share(bits: Array, offset: int) -> int:
    """What a field adds to the checksum, given its little-endian `bits` and their `offset` in the state."""
    words = bits.view("<u4") if bits.itemsize == 8 else bits
    place = np.arange(offset, offset + words.nbytes, words.itemsize, dtype=np.uint32) * _SPREAD
    place ^= place >> 15
    return int(np.dot(words.astype(np.uint64), place * (2 * place + 1)))
