/* The CPU's general kernels, and what operators' kernels share with them. */
#ifndef RL_KERNELS_CPU_H
#define RL_KERNELS_CPU_H

#include "core/backend.h"
#include "core/process.h"

/* Below this many elements, waking the threads costs more than they save. */
enum { RL_PARALLEL_ELEMENTS = 1 << 15 };

/* Outputs from this size bypass the cache. A smaller one may still be there for its reader. */
enum { RL_STREAMED_BYTES = 16 << 20, RL_CACHE_LINE = 64, RL_PREFETCH_BYTES = 2048 };

/* Compiles a function for AVX2 as well, and picks the version when the program loads. Only for
 * static functions: Clang 14 gives the others no symbol that another file can call. */
#if defined(__x86_64__) && defined(__GLIBC__)
#define RL_VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define RL_VECTORISED
#endif

#pragma omp declare reduction(merge:rl_verdict : rl_verdict_merge(&omp_out, &omp_in))              \
    initializer(omp_priv = rl_verdict_empty())

rl_status rl_cpu_copy_bytes(rl_device device, void *to, const void *from, int64_t bytes);
rl_status rl_cpu_fill(const rl_loop *loop, const rl_fill *fill);
rl_status rl_cpu_map(const rl_map *job);
rl_status rl_cpu_reduce(const rl_reduction *job);
rl_status rl_cpu_matmul(const rl_product *job);
rl_status rl_cpu_gather(const rl_gather *job);
rl_status rl_cpu_compare(const rl_comparison *job, rl_verdict *verdict);

/* Convert `count` strided elements of f32, f16 or bf16. */
void rl_cpu_load_row(float *to, const void *from, rl_dtype dtype, int64_t stride, int64_t count);
void rl_cpu_store_row(void *to, const float *from, rl_dtype dtype, int64_t stride, int64_t count);
void rl_cpu_move_row(void *to, int64_t to_stride, const void *from, int64_t from_stride,
                     rl_dtype dtype, int64_t count);

/* Convert `count` strided elements of any dtype. */
void rl_cpu_load_f64(double *to, const void *from, rl_dtype dtype, int64_t stride, int64_t count);
void rl_cpu_store_f64(void *to, const double *from, rl_dtype dtype, int64_t stride, int64_t count);

/* The elements as dense f64: where they are, if they are that already, and else in the buffer. */
static inline const double *rl_cpu_read_f64(double *buffer, const void *from, rl_dtype dtype,
                                            int64_t stride, int64_t count) {
    if (dtype == RL_F64 && stride == 1)
        return from;
    rl_cpu_load_f64(buffer, from, dtype, stride, count);
    return buffer;
}

static inline void *rl_element_at(const void *data, rl_dtype dtype, int64_t index) {
    return (char *)data + index * rl_size_of(dtype);
}

/* Threads share a loop in pieces: stretches of its innermost dimension. */
enum { RL_PIECE = 1024 };

typedef struct rl_piece {
    int64_t first, count;
    rl_loop_offsets at;
} rl_piece;

static inline int64_t rl_piece_count(const rl_loop *loop) {
    return loop->count / loop->shape[0] * rl_ceil_div(loop->shape[0], RL_PIECE);
}

static inline rl_piece rl_piece_at(const rl_loop *loop, int64_t index) {
    const int64_t per_row = rl_ceil_div(loop->shape[0], RL_PIECE);
    const int64_t column = index % per_row * RL_PIECE;
    const int64_t first = index / per_row * loop->shape[0] + column;
    return (rl_piece){first, rl_min(RL_PIECE, loop->shape[0] - column),
                      rl_loop_locate(loop, first)};
}

/* Where the piece's element i is. */
static inline rl_loop_offsets rl_piece_step(const rl_loop *loop, rl_piece piece, int64_t i) {
    for (int32_t k = 0; k < RL_LOOP_OPERANDS; k++)
        piece.at.of[k] += i * loop->operand[k].strides[0];
    return piece.at;
}

#endif
