/* Rows whose channels are adjacent, in one pass with AVX2, F16C and FMA. */
#include "cpu/rope/rows.h"

#ifdef __x86_64__

#include <cpuid.h>
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,f16c,fma")))

enum { SPLIT_CHANNELS = 2 * RL_LANES };

/* Constant in each copy of the loops. */
typedef struct variant {
    rl_dtype dtype;
    bool interleaved, streams;
    bool split; /* bf16, with each 16 coefficients sorted into even and odd channels */
} variant;

/* One run of a row's pairs. */
typedef struct row {
    const void *x;
    void *y;
    const float *own, *other;
} row;

AVX2 RL_INLINE __m256 load(variant kind, const void *x, int64_t at) {
    const void *from = rl_element_at(x, kind.dtype, at);
    if (kind.dtype == RL_F32)
        return _mm256_loadu_ps(from);
    const __m128i halves = _mm_loadu_si128(from);
    if (kind.dtype == RL_F16)
        return _mm256_cvtph_ps(halves);
    const __m256i widen = _mm256_setr_epi16(-1, 0x0100, -1, 0x0302, -1, 0x0504, -1, 0x0706, -1,
                                            0x0908, -1, 0x0b0a, -1, 0x0d0c, -1, 0x0f0e);
    return _mm256_castsi256_ps(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(halves), widen));
}

/* To nearest even. A NaN here is the processor's own, a coefficient's or a bf16 input's. Each has
 * zeros in its low half, so no carry can turn it into a number. */
AVX2 RL_INLINE __m256i round_to_bf16(__m256 values) {
    const __m256i bits = _mm256_castps_si256(values);
    const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    const __m256i nudged = _mm256_add_epi32(bits, _mm256_set1_epi32(0x7fff));
    return _mm256_srli_epi32(_mm256_add_epi32(nudged, odd), 16);
}

AVX2 RL_INLINE void store_bits(variant kind, __m128i *to, __m128i bits) {
    if (kind.streams)
        _mm_stream_si128(to, bits);
    else
        _mm_storeu_si128(to, bits);
}

AVX2 RL_INLINE void store_wide(variant kind, __m128i *to, __m256i bits) {
    if (kind.streams) {
        _mm_stream_si128(to, _mm256_castsi256_si128(bits));
        _mm_stream_si128(to + 1, _mm256_extracti128_si256(bits, 1));
    } else {
        _mm256_storeu_si256((__m256i *)to, bits);
    }
}

AVX2 RL_INLINE __m256i pack_bf16(__m256 low, __m256 high) {
    const __m256i packed = _mm256_packus_epi32(round_to_bf16(low), round_to_bf16(high));
    return _mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0));
}

/* Stores one vector or two. */
AVX2 RL_INLINE void store(variant kind, void *y, int64_t at, const __m256 *values, int64_t count) {
    __m128i *to = rl_element_at(y, kind.dtype, at);
    if (kind.dtype == RL_BF16 && count == 2)
        store_wide(kind, to, pack_bf16(values[0], values[1]));
    else if (kind.dtype == RL_BF16)
        store_bits(kind, to, _mm256_castsi256_si128(pack_bf16(values[0], values[0])));
    else if (kind.dtype == RL_F16)
        for (int64_t i = 0; i < count; i++)
            store_bits(kind, to + i, _mm256_cvtps_ph(values[i], _MM_FROUND_TO_NEAREST_INT));
    else
        for (int64_t i = 0; i < count; i++)
            store_wide(kind, to + 2 * i, _mm256_castps_si256(values[i]));
}

AVX2 RL_INLINE __m256 mix(row row, int64_t at, __m256 x, __m256 partner) {
    return _mm256_fmadd_ps(_mm256_loadu_ps(row.own + at), x,
                           _mm256_mul_ps(_mm256_loadu_ps(row.other + at), partner));
}

/* Rotates `count` vectors from channel `first`, and with half pairing their partners too. */
AVX2 RL_INLINE void rotate_vectors(variant kind, row row, int64_t pairs, int64_t first,
                                   int64_t count) {
    __m256 y_u[2], y_v[2];
    for (int64_t i = 0; i < count; i++) {
        const int64_t u = first + i * RL_LANES;
        const __m256 x_u = load(kind, row.x, u);
        const __m256 x_v = kind.interleaved ? _mm256_permute_ps(x_u, _MM_SHUFFLE(2, 3, 0, 1))
                                            : load(kind, row.x, u + pairs);
        y_u[i] = mix(row, u, x_u, x_v);
        if (!kind.interleaved)
            y_v[i] = mix(row, u + pairs, x_v, x_u);
    }
    store(kind, row.y, first, y_u, count);
    if (!kind.interleaved)
        store(kind, row.y, first + pairs, y_v, count);
}

/* Even and odd bf16 channels widen and narrow where they lie, which saves most shuffles. */
typedef struct split_vector {
    __m256 even, odd;
} split_vector;

AVX2 RL_INLINE split_vector load_split(const void *x, int64_t at) {
    const __m256i bits = _mm256_loadu_si256(rl_element_at(x, RL_BF16, at));
    return (split_vector){_mm256_castsi256_ps(_mm256_slli_epi32(bits, 16)),
                          _mm256_castsi256_ps(_mm256_and_si256(bits, _mm256_set1_epi32(~0xffff)))};
}

/* Rounds as round_to_bf16 does. The top bit of the average is the carry out of the low half. */
AVX2 RL_INLINE void mix_split(variant kind, row row, int64_t at, split_vector x,
                              split_vector partner) {
    const __m256i even = _mm256_castps_si256(mix(row, at, x.even, partner.even));
    const __m256i odd = _mm256_castps_si256(mix(row, at + RL_LANES, x.odd, partner.odd));
    const __m256i high = _mm256_blend_epi16(_mm256_srli_epi32(even, 16), odd, 0xaa);
    const __m256i low = _mm256_blend_epi16(even, _mm256_slli_epi32(odd, 16), 0xaa);
    const __m256i nudge =
        _mm256_or_si256(_mm256_and_si256(high, _mm256_set1_epi16(1)), _mm256_set1_epi16(0x7ffe));
    const __m256i carry = _mm256_srli_epi16(_mm256_avg_epu16(low, nudge), 15);
    store_wide(kind, rl_element_at(row.y, RL_BF16, at), _mm256_add_epi16(high, carry));
}

AVX2 RL_INLINE void rotate_split(variant kind, row row, int64_t pairs) {
    for (int64_t u = 0; u < (kind.interleaved ? 2 * pairs : pairs); u += SPLIT_CHANNELS) {
        const split_vector x_u = load_split(row.x, u);
        const split_vector x_v =
            kind.interleaved ? (split_vector){x_u.odd, x_u.even} : load_split(row.x, u + pairs);
        mix_split(kind, row, u, x_u, x_v);
        if (!kind.interleaved)
            mix_split(kind, row, u + pairs, x_v, x_u);
    }
}

AVX2 void rl_avx2_split(float *coefficients, int64_t count) {
    const __m256i order = _mm256_setr_epi32(0, 1, 4, 5, 2, 3, 6, 7);
    for (float *at = coefficients; at < coefficients + count; at += SPLIT_CHANNELS) {
        const __m256 a = _mm256_loadu_ps(at), b = _mm256_loadu_ps(at + RL_LANES);
        const __m256 even = _mm256_shuffle_ps(a, b, _MM_SHUFFLE(2, 0, 2, 0));
        const __m256 odd = _mm256_shuffle_ps(a, b, _MM_SHUFFLE(3, 1, 3, 1));
        _mm256_storeu_ps(at, _mm256_permutevar8x32_ps(even, order));
        _mm256_storeu_ps(at + RL_LANES, _mm256_permutevar8x32_ps(odd, order));
    }
}

AVX2 RL_INLINE void rotate_pair(rl_dtype dtype, row row, int64_t u, int64_t v) {
    const float x_u = rl_load_f32(row.x, dtype, u), x_v = rl_load_f32(row.x, dtype, v);
    rl_store_f32(row.y, dtype, u, fmaf(row.own[u], x_u, row.other[u] * x_v));
    rl_store_f32(row.y, dtype, v, fmaf(row.own[v], x_v, row.other[v] * x_u));
}

AVX2 RL_INLINE void rotate_slice(variant kind, row row, int64_t pairs) {
    const int64_t end = kind.interleaved ? 2 * pairs : pairs, step = 2 * (int64_t)RL_LANES;
    int64_t u = 0;
    for (; u + step <= end; u += step)
        rotate_vectors(kind, row, pairs, u, 2);
    if (u + RL_LANES <= end) {
        rotate_vectors(kind, row, pairs, u, 1);
        u += RL_LANES;
    }
    for (; !kind.streams && u < end; u += kind.interleaved ? 2 : 1)
        rotate_pair(kind.dtype, row, u, u + (kind.interleaved ? 1 : pairs));
}

AVX2 RL_INLINE void stream_bytes(char *y, const char *x, int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; at += RL_STREAM_BYTES)
        _mm_stream_si128((__m128i *)(y + at), _mm_loadu_si128((const __m128i *)(x + at)));
}

AVX2 RL_INLINE void rotate_runs(variant kind, row slice, const int32_t *run_ends, int64_t pairs) {
    for (int64_t first = 0; first < pairs; first = *run_ends++) {
        const row run = {rl_element_at(slice.x, kind.dtype, 2 * first),
                         rl_element_at(slice.y, kind.dtype, 2 * first), slice.own + 2 * first,
                         slice.other + 2 * first};
        if (kind.split)
            rotate_split(kind, run, *run_ends - first);
        else
            rotate_slice(kind, run, *run_ends - first);
    }
}

AVX2 RL_INLINE void rotate_rows(variant kind, const rl_rope_problem *problem, const rl_rows *from) {
    const rl_rows rows = *from; /* a copy, which the stores cannot alias */
    const int64_t size = rl_size_of(kind.dtype), pairs = problem->slice.pairs;
    const int64_t begin = problem->slice.offset * size, end = begin + 2 * pairs * size;
    const int64_t row_bytes = problem->slice.head_dim * size;
    const bool passes = !problem->inplace && end - begin < row_bytes;
    for (int64_t i = 0; i < rows.outer.count; i++) {
        const char *x = rl_element_at(rows.x, kind.dtype, i * rows.outer.x_step);
        char *y = rl_element_at(rows.y, kind.dtype, i * rows.outer.y_step);
        const float *own = rows.coefficients + i * rows.outer.coefficient_step;
        for (int64_t j = 0; j < rows.inner.count; j++) {
            for (int64_t at = 0; kind.streams && at < row_bytes; at += RL_CACHE_LINE)
                __builtin_prefetch(x + at + rows.prefetch_bytes);
            if (kind.streams && passes)
                stream_bytes(y, x, 0, begin);
            rotate_runs(kind, (row){x + begin, y + begin, own, own + 2 * pairs},
                        problem->axes.run_ends, pairs);
            if (kind.streams && passes)
                stream_bytes(y, x, end, row_bytes);
            else if (passes)
                rl_pass_channels(problem, from, y, x);
            x += rows.inner.x_step * size;
            y += rows.inner.y_step * size;
            own += rows.inner.coefficient_step;
        }
    }
}

AVX2 RL_INLINE void rotate_dtype(rl_dtype dtype, bool streams, bool split,
                                 const rl_rope_problem *problem, const rl_rows *rows) {
    if (problem->slice.interleaved)
        rotate_rows((variant){dtype, true, streams, split}, problem, rows);
    else
        rotate_rows((variant){dtype, false, streams, split}, problem, rows);
}

AVX2 RL_INLINE void rotate_any(bool streams, const rl_rope_problem *problem, const rl_rows *rows) {
    switch (problem->dtype) {
    case RL_F32: rotate_dtype(RL_F32, streams, false, problem, rows); break;
    case RL_F16: rotate_dtype(RL_F16, streams, false, problem, rows); break;
    default: rotate_dtype(RL_BF16, streams, false, problem, rows);
    }
}

AVX2 static void rotate_cached(const rl_rope_problem *problem, const rl_rows *rows) {
    rotate_any(false, problem, rows);
}

AVX2 static void rotate_streaming(const rl_rope_problem *problem, const rl_rows *rows) {
    rotate_any(true, problem, rows);
}

AVX2 static void rotate_split_cached(const rl_rope_problem *problem, const rl_rows *rows) {
    rotate_dtype(RL_BF16, false, true, problem, rows);
}

AVX2 static void rotate_split_streaming(const rl_rope_problem *problem, const rl_rows *rows) {
    rotate_dtype(RL_BF16, true, true, problem, rows);
}

/* Older Clangs have no name for F16C, and a virtual machine answers CPUID slowly. */
static bool has_f16c(void) {
    static _Atomic unsigned features;
    unsigned eax, ebx, ecx, edx;
    if (!features && __get_cpuid(1, &eax, &ebx, &ecx, &edx))
        features = ecx;
    return features & bit_F16C;
}

rl_rotate_rows *rl_avx2_rows(bool streams, bool split) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !has_f16c())
        return NULL;
    if (split)
        return streams ? rotate_split_streaming : rotate_split_cached;
    return streams ? rotate_streaming : rotate_cached;
}

void rl_finish_streaming(void) {
    _mm_sfence();
}

#else

rl_rotate_rows *rl_avx2_rows(bool streams, bool split) {
    (void)streams, (void)split;
    return NULL;
}

void rl_avx2_split(float *coefficients, int64_t count) {
    (void)coefficients, (void)count;
}

void rl_finish_streaming(void) {}

#endif
