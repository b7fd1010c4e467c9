cimport numpy as cnp
from libc.stdint cimport int32_t

from sparsekit._kernels.access.items cimport Items
from sparsekit._kernels.runtime.common cimport intp, prefetch_bytes

cdef enum:
    MAX_PIECE_LENGTH = 32768  # a multiple of every piece's length

cdef struct PartitionView:
    intp size  # of the key range
    int shift  # a key's bucket is key >> shift
    intp n_buckets
    intp n_pieces, piece_length
    int32_t* bounds  # per piece, where each bucket begins within it
    intp* starts  # where each bucket begins once the pieces are joined
    Items low_keys
    Items payload

cdef struct Run:
    intp start, n

cdef class Partition:
    cdef PartitionView view
    cdef readonly int status
    cdef readonly cnp.ndarray low_keys, payload
    cdef tuple owners


cdef inline Run find_run(const PartitionView* buckets, intp bucket, intp piece) noexcept nogil:
    cdef const int32_t* bound = buckets.bounds + piece * (buckets.n_buckets + 1) + bucket
    return Run(piece * buckets.piece_length + bound[0], bound[1] - bound[0])


cdef inline Run next_run(const PartitionView* buckets, intp bucket, intp piece) noexcept nogil:
    """Return a piece's entries in `bucket`, and prefetch those of the following piece."""
    cdef Run ahead
    cdef Items keys = buckets.low_keys, payload = buckets.payload
    if piece + 1 < buckets.n_pieces:
        ahead = find_run(buckets, bucket, piece + 1)
        ahead.n = min(ahead.n, 256)
        prefetch_bytes(keys.data, ahead.start * keys.stride, ahead.n * keys.stride)
        prefetch_bytes(payload.data, ahead.start * payload.stride, ahead.n * payload.stride)
    return find_run(buckets, bucket, piece)


cdef inline intp keys_in(const PartitionView* buckets, intp bucket) noexcept nogil:
    return min(<intp>1 << buckets.shift, buckets.size - (bucket << buckets.shift))
