# Floating-point routines without branches or calls, so that loops over them vectorise.

from cython cimport floating
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t

from sparsekit._kernels.runtime.common cimport intp

cdef extern from "platform.h" nogil:
    intp sk_widen_halves(const void* halves, float* floats, intp n)
    intp sk_narrow_floats(void* halves, const float* floats, intp n)

cdef extern from "<fenv.h>" nogil:
    enum: FE_OVERFLOW, FE_UNDERFLOW
    int fetestexcept(int flags)
    int feclearexcept(int flags)

ctypedef struct Half:
    uint16_t bits
ctypedef struct Bfloat:
    uint16_t bits

cdef union Single:
    float value
    uint32_t bits

cdef union Double:
    double value
    uint64_t bits


cdef inline bint take_flags(int flags) noexcept nogil:
    """Tell whether this thread's arithmetic has raised one of these since this was last asked."""
    if not fetestexcept(flags):
        return False
    feclearexcept(flags)
    return True


cdef inline uint32_t bits_of(float value) noexcept nogil:
    cdef Single single
    single.value = value
    return single.bits


cdef inline float from_bits(uint32_t bits) noexcept nogil:
    cdef Single single
    single.bits = bits
    return single.value


cdef inline bint is_huge(const float* values, intp n) noexcept nogil:
    """Tell whether any is 2**102 or more. No smaller one can carry a finite float32 to infinity."""
    cdef int32_t largest = 0
    cdef intp i
    for i in range(n):
        largest = max(largest, (<const int32_t*>values)[i] & 0x7FFFFFFF)
    return largest >= (127 + 102) << 23


cdef inline float from_half(uint16_t half) noexcept nogil:
    cdef uint32_t magnitude = half & 0x7FFF
    cdef uint32_t bias = 224 if magnitude >= 0x7C00 else 112  # infinity and NaN stay on top
    cdef uint32_t subnormal = bits_of(<float><int>magnitude * <float>(1.0 / (1 << 24)))
    cdef uint32_t bits = subnormal if magnitude < 0x400 else (magnitude << 13) + (bias << 23)
    return from_bits(bits | <uint32_t>(half & 0x8000) << 16)


cdef inline void widen_halves(const uint16_t* halves, float* floats, intp n) noexcept nogil:
    cdef intp i
    for i in range(sk_widen_halves(halves, floats, n), n):
        floats[i] = from_half(halves[i])


cdef inline uint16_t to_half(float value) noexcept nogil:
    cdef uint32_t magnitude = bits_of(value) & 0x7FFFFFFFU
    cdef uint32_t half = (magnitude - (112U << 23) + 0xFFFU + (magnitude >> 13 & 1U)) >> 13
    # Adding 0.5 makes the hardware round to a multiple of the smallest subnormal, 2**-24.
    cdef uint32_t subnormal = bits_of(from_bits(magnitude) + <float>0.5) - bits_of(0.5)
    half = subnormal if magnitude < 113U << 23 else half
    half = 0x7C00U if magnitude >= 143U << 23 else half
    half = 0x7E00U if magnitude > 0x7F800000U else half
    return half | bits_of(value) >> 16 & 0x8000U


cdef inline float from_bfloat(uint16_t half) noexcept nogil:
    return from_bits(<uint32_t>half << 16)


cdef inline uint16_t to_bfloat(float value) noexcept nogil:
    cdef uint32_t bits = bits_of(value)
    return 0x7FC0U if value != value else (bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16


cdef inline float round_to_odd(double value) noexcept nogil:
    """Narrow to float32 in such a way that rounding again to 16 bits is as rounding once."""
    cdef float nearest = <float>value
    cdef uint32_t truncated = bits_of(nearest) - (fabs(nearest) > fabs(value))
    return from_bits(truncated | (nearest != value))


cdef inline floating exp_below_40(floating x) noexcept nogil:
    """Return exp(x) for x <= 40 or NaN, as 2**k times a Taylor series in x - k * log(2)."""
    cdef floating lowest = -104 if floating is float else -746  # the result rounds to 0
    cdef floating rounder = 1.5 * (1LL << (23 if floating is float else 52))
    cdef int degree = 7 if floating is float else 13
    cdef int64_t factorial = 5040 if floating is float else 6227020800LL
    cdef Double scale
    cdef int i

    x = lowest if x < lowest else x
    cdef floating rounded = x * <floating>1.4426950408889634 + rounder  # k is in its low bits
    cdef floating k = rounded - rounder
    x = x - k * <floating>0.693145751953125 - k * <floating>1.4286068203094173e-06
    cdef floating series = <floating>(1.0 / factorial)
    for i in range(degree):
        factorial //= degree - i
        series = series * x + <floating>(1.0 / factorial)

    # 2**k can be subnormal, so 2**(k + 62) is built from bits and then scaled down.
    if floating is float:
        series *= from_bits(bits_of(rounded) + 127U + 62U << 23)
    else:
        scale.value = rounded
        scale.bits = scale.bits + 1023U + 62U << 52
        series *= scale.value
    return series * <floating>(1.0 / (1LL << 62))
