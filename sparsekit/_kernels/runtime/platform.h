/* The few things that Cython cannot say: prefetch, atomics, CPU tests, hardware half floats. */
#ifndef SPARSEKIT_PLATFORM_H
#define SPARSEKIT_PLATFORM_H

#include <stddef.h>
#include <stdint.h>

/* Takes an integer, because a pointer past the end of a buffer may not even be formed. Without the
   empty statement, GCC finds that a function which only prefetches does nothing, and drops it. */
#define sk_prefetch(address) (__builtin_prefetch((const void *)(address)), ({ __asm__ volatile(""); }))

/* After these the compiler cannot tell where a value came from, or what memory holds. */
#define sk_opaque(value) ({ int64_t held = (value); __asm__("" : "+r"(held)); held; })
#define sk_forget_memory() __asm__ volatile("" ::: "memory")

#define sk_unlikely(condition) __builtin_expect(!!(condition), 0)
#define sk_leading_zeros(bits) __builtin_clzll(bits)

#define sk_atomic_load(cell) __atomic_load_n(cell, __ATOMIC_SEQ_CST)
#define sk_atomic_swap(cell, value) __atomic_exchange_n(cell, value, __ATOMIC_SEQ_CST)
#define sk_atomic_add(cell, value) __atomic_fetch_add(cell, value, __ATOMIC_SEQ_CST)
#define sk_atomic_or(cell, value) __atomic_fetch_or(cell, value, __ATOMIC_SEQ_CST)
#define sk_atomic_replace(cell, old, value) __sync_bool_compare_and_swap(cell, old, value)

#if defined(__x86_64__)
#define sk_pause() __builtin_ia32_pause()
/* Every CPU with these three has the rest of x86-64-v3, which not every compiler can test. */
#define sk_cpu_has_avx2() \
    (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2"))
#elif defined(__aarch64__)
#define sk_pause() __asm__ volatile("isb" ::: "memory") /* most cores take `yield` for a no-op */
#define sk_cpu_has_avx2() 0
#else
#define sk_pause() sk_forget_memory()
#define sk_cpu_has_avx2() 0
#endif

/* Each converts a prefix of the items and returns its length; portable code does the rest. */
#if defined(__F16C__)
#include <immintrin.h>

static inline ptrdiff_t sk_widen_halves(const void *halves, float *floats, ptrdiff_t n)
{
    for (ptrdiff_t i = 0; i < n / 8; i++)
        _mm256_storeu_ps(floats + 8 * i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)halves + i)));
    return n / 8 * 8;
}

static inline ptrdiff_t sk_narrow_floats(void *halves, const float *floats, ptrdiff_t n)
{
    for (ptrdiff_t i = 0; i < n / 8; i++)
        _mm_storeu_si128((__m128i_u *)halves + i, _mm256_cvtps_ph(_mm256_loadu_ps(floats + 8 * i), 0));
    return n / 8 * 8;
}
#else
#define sk_widen_halves(halves, floats, n) 0
#define sk_narrow_floats(halves, floats, n) 0
#endif

#endif
