"""What a kernel reads: rows of data that may be gathered, weighted and transformed on the way.

All of it happens a block at a time in the L1 cache, so none of these steps makes a temporary.
"""

cimport cython
cimport numpy as cnp
from libc.string cimport memset
from libc.stdint cimport int32_t, int64_t, uint64_t, uintptr_t

from sparsekit._kernels.access.floats cimport exp_below_40
from sparsekit._kernels.access.index cimport Index, id_t, load_keys, plain_ids, read_once
from sparsekit._kernels.access.tables cimport (
    Lane,
    Rows,
    Table,
    address,
    describe,
    has_plain_rows,
    is_plain_block,
    kind_of,
    load,
    view_or_load,
)
from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    BLOCK,
    FLOAT32,
    FLOAT64,
    OK,
    Kind,
    ceil_div,
    intp,
    sk_unlikely,
    work_size,
    work_t,
)
from sparsekit._kernels.runtime.streams cimport CHUNK, prefetch_chunk

cnp.import_array()

ctypedef fused item_t:
    float
    double
    int64_t

TRANSFORMS = {
    "exp": EXP,  # exp(x), for x <= 40; the only one without references
    "exp_deviation": EXP_DEVIATION,  # exp(x - r), for x <= r
    "is_match": IS_MATCH,  # 1 where x equals r or both are NaN, else 0
    "scale": SCALE,  # x * r, and 0 where either is 0
    "divide": DIVIDE,  # x / r, and 0 where x is 0
}


@cython.final
@cython.no_gc
cdef class Terms:
    """The rows `data[rows] * weights`, computed as the dtype `work`.

    `weights` has a column per head, and the heads divide the data's columns evenly. A transform
    then combines each value with the item of `references` in the row of the value's segment.
    `drops` says that some values may have no segment.
    """

    def __cinit__(
        self, cnp.ndarray data not None, cnp.dtype work not None, Index rows=None,
        cnp.ndarray weights=None, str transform=None, cnp.ndarray references=None,
        bint drops=False,
    ):
        self.owners = (data, rows, weights, references)
        describe_terms(&self.view, data, kind_of(work), rows, weights)
        describe_transform(&self.view, transform, references, drops)


cdef int describe_terms(
    TermsView* terms, cnp.ndarray data, Kind work, Index rows, cnp.ndarray weights
) except -1:
    memset(terms, 0, sizeof(TermsView))
    describe(data, &terms.data)
    terms.work, terms.length = work, terms.data.n_rows
    if rows is not None:
        assert rows.view.size <= terms.data.n_rows and not rows.view.drop
        terms.rows, terms.length = &rows.view, rows.view.length
    if weights is not None and terms.data.width:
        describe(weights, &terms.weights)
        assert terms.weights.n_rows == terms.length and terms.weights.width
        assert terms.weights.n_planes == terms.data.n_planes or not terms.weights.plane_stride
        terms.head_width = terms.data.width // terms.weights.width
        assert terms.head_width * terms.weights.width == terms.data.width
    return 0


cdef int describe_transform(
    TermsView* terms, str transform, cnp.ndarray references, bint drops
) except -1:
    if transform is not None:
        terms.transform = TRANSFORMS[transform]
    if has_references(terms):
        terms.drops = drops
        describe(references, &terms.references)
        assert terms.references.n_rows and terms.references.width == terms.data.width
        assert terms.references.n_planes == terms.data.n_planes
    return 0


cdef const char* stage_weights(
    const TermsView* terms, Lane lane, intp start, intp n, Stage* stage
) noexcept nogil:
    """Return a block of weights, with a column for each head that `lane` touches."""
    cdef Lane heads = heads_of(lane, terms.head_width)
    heads.plane = lane.plane
    return view_or_load(&terms.weights, heads, Rows(start, NULL, n), terms.work, stage.extra)


cdef void apply_weights(
    const work_t* values, const work_t* weights, intp n, Lane lane, intp head_width, work_t* out
) noexcept nogil:
    cdef Lane heads = heads_of(lane, head_width)
    cdef intp i, h, c, begin, end
    cdef work_t weight
    if heads.width == lane.width:
        for i in range(n * lane.width):
            out[i] = values[i] * weights[i]
        return
    for i in range(n):
        begin = i * lane.width
        for h in range(heads.width):
            weight = weights[i * heads.width + h]
            end = i * lane.width + head_end(lane, head_width, heads.column + h)
            for c in range(begin, end):
                out[c] = values[c] * weight
            begin = end


cdef void apply_transform(
    const TermsView* terms, const work_t* values, const work_t* references, intp n, work_t* out
) noexcept nogil:
    cdef Transform transform = terms.transform
    cdef intp i
    cdef work_t value
    if transform == IS_MATCH:  # a NaN value makes the extreme NaN too
        for i in range(n):
            out[i] = 1 if (values[i] == references[i]) | (values[i] != values[i]) else 0
    elif transform == SCALE:
        for i in range(n):
            value = values[i] * references[i]
            out[i] = value if (values[i] != 0) & (references[i] != 0) else 0
    elif work_t is float or work_t is double:
        if transform == DIVIDE:
            for i in range(n):
                value = values[i] / references[i]
                out[i] = value if values[i] != 0 else 0
        elif transform == REPLACE_NAN:
            value = <work_t>terms.replacement
            for i in range(n):
                out[i] = values[i] if values[i] == values[i] else value
        elif transform == EXP:
            for i in range(n):
                out[i] = exp_below_40(values[i])
        elif transform == EXP_DEVIATION:
            for i in range(n):
                out[i] = exp_below_40(values[i] - references[i])


cdef void repeat_references(
    const TermsView* terms, Lane lane, const Labels* labels, work_t* out
) noexcept nogil:
    """Give each term its run's reference. Writing on past a run's end saves most branches."""
    cdef work_t held[BLOCK]
    cdef intp s, c, at, end, first = labels.offsets[0]
    load(&terms.references, lane, Rows(labels.first, NULL, labels.n), terms.work, held)
    for s in range(labels.n):
        at, end = labels.offsets[s] - first, labels.offsets[s + 1] - first
        while True:
            for c in range(32):
                out[at + c] = held[s]
            at += 32
            if at >= end:
                break


cdef void stage_references(
    const TermsView* terms, Lane lane, Rows rows, const Labels* labels, Stage* stage, work_t* out
) noexcept nogil:
    cdef intp* buffer = <intp*>stage.pointers
    cdef const intp* segments = buffer
    cdef intp i, s, last = terms.references.n_rows - 1
    if labels.each == NULL and lane.width == 1:
        repeat_references(terms, lane, labels, out)
        return
    if labels.each == NULL:
        for s in range(labels.n):
            for i in range(labels.offsets[s], labels.offsets[s + 1]):
                buffer[i - rows.first] = labels.first + s
    elif terms.drops:
        for i in range(rows.n):
            buffer[i] = min(labels.each[i], last)  # a dropped row's result is thrown away
    else:
        segments = labels.each
    for i in range(ceil_div(rows.n, CHUNK)):
        prefetch_chunk(&stage.streams, rows.first + rows.n + i * CHUNK)
        load(
            &terms.references, lane,
            Rows(0, segments + i * CHUNK, min(<intp>CHUNK, rows.n - i * CHUNK)), terms.work,
            out + i * CHUNK * lane.width,
        )


cdef void refine(
    const TermsView* terms, Lane lane, Rows rows, const Labels* labels, const work_t* values,
    Stage* stage,
) noexcept nogil:
    cdef work_t* out = <work_t*>stage.values
    cdef const work_t* weights
    if terms.head_width:
        weights = <const work_t*>stage_weights(terms, lane, rows.first, rows.n, stage)
        apply_weights(values, weights, rows.n, lane, terms.head_width, out)
        values = out
    if has_references(terms):
        stage_references(terms, lane, rows, labels, stage, <work_t*>stage.extra)
    if terms.transform != IDENTITY:
        apply_transform(terms, values, <work_t*>stage.extra, rows.n * lane.width, out)


cdef inline bint gather_run(
    const item_t* items, uint64_t n_rows, const id_t* ids, const work_t* weights, intp n,
    work_t* out,
) noexcept nogil:
    cdef uint64_t row
    cdef intp i
    for i in range(n):
        row = read_once(ids + i)
        if sk_unlikely(row >= n_rows):
            return False
        out[i] = <work_t>items[row] * weights[i] if weights else <work_t>items[row]
    return True


cdef inline bint gather_items(
    const TermsView* terms, const item_t* items, const id_t* ids, intp start, intp n,
    Stage* stage, work_t* out,
) noexcept nogil:
    """Check, gather and weight a single column in one pass. Tell whether the ids were valid."""
    cdef const work_t* weights = NULL
    cdef uint64_t n_rows = terms.rows.size
    cdef intp at = 0
    cdef bint valid = True
    if terms.head_width:
        weights = <const work_t*>stage_weights(terms, Lane(0, 0, 1), start, n, stage)
    ids += start
    while valid and at < n:  # short runs of a constant length are unrolled
        if at % CHUNK == 0:
            prefetch_chunk(&stage.streams, start + n + at)
        if at + 16 > n:
            return gather_run(
                items, n_rows, ids + at, weights + at if weights else weights, n - at, out + at
            )
        if weights:
            valid = gather_run(items, n_rows, ids + at, weights + at, 16, out + at)
        else:
            valid = gather_run(items, n_rows, ids + at, <const work_t*>NULL, 16, out + at)
        at += 16
    return valid


cdef const char* gather_column(
    const TermsView* terms, const id_t* ids, intp start, intp n, Stage* stage
) noexcept nogil:
    cdef const char* items = terms.data.data
    cdef void* out = stage.values
    cdef bint valid
    if terms.work == FLOAT32:
        valid = gather_items(terms, <const float*>items, ids, start, n, stage, <float*>out)
    elif terms.data.kind == FLOAT32:
        valid = gather_items(terms, <const float*>items, ids, start, n, stage, <double*>out)
    elif terms.work == FLOAT64:
        valid = gather_items(terms, <const double*>items, ids, start, n, stage, <double*>out)
    else:
        valid = gather_items(terms, <const int64_t*>items, ids, start, n, stage, <int64_t*>out)
    return <const char*>out if valid else <const char*>NULL


cdef inline bint is_plain_column(const TermsView* terms) noexcept nogil:
    cdef bint widens = terms.data.kind == FLOAT32 and terms.work == FLOAT64
    return (
        terms.data.width == 1 == terms.data.n_planes and terms.transform == IDENTITY
        and is_plain_block(&terms.data, Lane(0, 0, 1), FLOAT32 if widens else terms.work)
    )


cdef const char* stage_block(
    const TermsView* terms, Lane lane, intp start, intp n, const Labels* labels, Stage* stage
) noexcept nogil:
    """Return `n` finished terms from `start` on as one C array, or NULL at a bad row number.

    Only a transform reads `labels`.
    """
    cdef Rows rows = Rows(start, NULL, n)
    cdef const Table* ids
    if terms.rows:
        ids = plain_ids(terms.rows)
        if ids and is_plain_column(terms):
            if ids.item_size == 4:
                return gather_column(terms, <const int32_t*>ids.data, start, n, stage)
            return gather_column(terms, <const int64_t*>ids.data, start, n, stage)
        if load_keys(terms.rows, start, n, 0, stage.numbers):
            return NULL
        rows.numbers = stage.numbers
    cdef const char* values = view_or_load(&terms.data, lane, rows, terms.work, stage.values)
    if not terms.head_width and terms.transform == IDENTITY:
        return values
    if terms.work == FLOAT32:
        refine(terms, lane, rows, labels, <const float*>values, stage)
    elif terms.work == FLOAT64:
        refine(terms, lane, rows, labels, <const double*>values, stage)
    else:  # wrapping products and equality are the same for both signs
        refine(terms, lane, rows, labels, <const int64_t*>values, stage)
    return <const char*>stage.values


cdef bint is_read_in_place(const TermsView* terms) noexcept nogil:
    """Tell whether `stage_pointers` copies nothing, and so has room for BLOCK rows of any width."""
    return (
        has_plain_rows(&terms.data, terms.data.kind if terms.reads_halves else terms.work)
        and not terms.head_width and terms.transform == IDENTITY
    )


cdef int stage_pointers(
    const TermsView* terms, Lane lane, intp start, intp n, const Labels* labels, Stage* stage
) noexcept nogil:
    """Point `stage.pointers` at `n` finished terms, followed by ROWS_AHEAD rows to prefetch."""
    cdef intp i, n_known = min(n + ROWS_AHEAD, terms.length - start)
    cdef intp stride = terms.data.row_stride
    cdef const char* first
    cdef bint is_whole
    if not is_read_in_place(terms):
        first = stage_block(terms, lane, start, n, labels, stage)
        if first == NULL:
            return BAD_INDEX
        n_known = n
        stride = lane.width * work_size(terms.work)
        for i in range(n):
            stage.pointers[i] = first + i * stride
    elif terms.rows:
        if load_keys(terms.rows, start, n_known, 0, stage.numbers):
            return BAD_INDEX
        first = address(&terms.data, lane, 0)
        for i in range(n_known):
            stage.pointers[i] = first + stage.numbers[i] * stride
    else:
        first = address(&terms.data, lane, start)
        for i in range(n_known):
            stage.pointers[i] = first + i * stride
    # Where one block holds all the rows, what comes after them is their next lane.
    is_whole = n_known == terms.length > 0 and terms.data.width > lane.width
    stride = lane.width * terms.data.column_stride
    for i in range(n_known, n + ROWS_AHEAD):
        stage.pointers[i] = (
            <const char*>(<uintptr_t>stage.pointers[i - n_known] + stride) if is_whole else first
        )
    return OK
