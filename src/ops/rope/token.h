/* Where each token sits, for kernels on any device, at a whole position on one axis. site.h builds
 * the rest on it. Bad data never leads to a stray access. */
#ifndef RL_ROPE_TOKEN_H
#define RL_ROPE_TOKEN_H

#include "ops/rope/problem.h"

typedef struct rl_token {
    int64_t position;
    uint32_t batch, seq;
    bool rotates; /* false in no sequence, or outside the table: the row passes through */
} rl_token;

RL_INLINE int64_t rl_integer_at(const rl_integers *integers, int64_t index) {
    return rl_load_index(integers->data, integers->dtype, index * integers->stride);
}

RL_INLINE int64_t rl_wrapping_add(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

/* A valid boundary is below 2^31, so its first four bytes hold all of it, whatever its dtype. */
RL_INLINE int32_t rl_sequence_start(const rl_integers *boundaries, uint32_t sequence) {
    const int64_t step = boundaries->stride * (boundaries->dtype == RL_I64 ? 8 : 4);
    return *(const int32_t *)((const char *)boundaries->data + sequence * step);
}

typedef struct rl_sequence_range {
    uint32_t first, count;
} rl_sequence_range;

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
/* A warp's tokens lie close together, so it narrows the range for them all, 32 probes at a time. */
static __device__ __forceinline__ rl_sequence_range rl_narrow_as_warp(const rl_integers *boundaries,
                                                                      rl_sequence_range range,
                                                                      int32_t token) {
    const uint32_t warp = 0xffffffff;
    if (range.count <= 4 || __activemask() != warp)
        return range;
    const int32_t least = __reduce_min_sync(warp, token), most = __reduce_max_sync(warp, token);
    uint32_t lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    for (;;) {
        const uint32_t gap = (range.count + 31) / 32, probe = lane * gap;
        const int32_t start =
            probe < range.count ? rl_sequence_start(boundaries, range.first + probe) : INT32_MAX;
        const uint32_t before_all = max(__popc(__ballot_sync(warp, start <= least)), 1);
        const uint32_t before_some = max(__popc(__ballot_sync(warp, start <= most)), 1);
        const uint32_t skipped = (before_all - 1) * gap;
        range.first += skipped;
        range.count = min(range.count, before_some * gap) - skipped;
        if (before_all != before_some || range.count <= 2)
            return range;
    }
}
#endif

/* The last sequence that starts at or before a global token, else 0. */
RL_INLINE uint32_t rl_sequence_of(const rl_rope_places *positions, int32_t token) {
    rl_sequence_range range = {0, (uint32_t)positions->sequences};
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    range = rl_narrow_as_warp(&positions->boundaries, range, token);
#endif
    for (; range.count > 1; range.count -= range.count / 2) {
        const uint32_t middle = range.first + range.count / 2;
        range.first =
            rl_sequence_start(&positions->boundaries, middle) <= token ? middle : range.first;
    }
    return range.first;
}

/* Sets a token's position by counting from the start of its sequence. */
RL_INLINE void rl_count_position(const rl_rope_problem *problem, rl_token *token) {
    const rl_rope_places *positions = &problem->positions;
    const uint32_t ranks = positions->cp_size.divisor;
    uint32_t sequence = token->batch, index = token->seq, length = (uint32_t)problem->seq;
    if (positions->boundaries.data) {
        const int32_t global = (int32_t)(token->seq * ranks);
        sequence = rl_sequence_of(positions, global);
        const int64_t start = rl_integer_at(&positions->boundaries, sequence);
        const int64_t end =
            rl_integer_at(&positions->boundaries, sequence + (positions->sequences > 0));
        token->rotates = start <= global && global < end;
        if (!token->rotates)
            return;
        index = rl_divide((uint32_t)global - (uint32_t)start, positions->cp_size);
        length = rl_divide((uint32_t)end - (uint32_t)start, positions->cp_size);
    }
    const uint32_t chunk = length / 2, rank = (uint32_t)positions->cp_rank;
    const uint32_t chunks_skipped = index < chunk ? rank : 2 * ranks - 2 - rank;
    const int64_t offset =
        positions->offsets.data ? rl_integer_at(&positions->offsets, sequence) : positions->offset;
    token->position = rl_wrapping_add(offset, index + chunks_skipped * chunk);
}

RL_INLINE rl_token rl_find_token(const rl_rope_problem *problem, uint32_t batch, uint32_t seq) {
    const rl_rope_places *positions = &problem->positions;
    const rl_integers *ids = &positions->ids;
    rl_token token = {rl_wrapping_add(positions->offset, seq), batch, seq, true};
    if (ids->data)
        token.position = rl_load_index(ids->data, ids->dtype,
                                       batch * positions->ids_batch_stride + seq * ids->stride);
    else if (!positions->counted_from_offset)
        rl_count_position(problem, &token);
    return token;
}

/* `reports` is true in one thread for each token, since a report crosses to the host's memory. */
RL_INLINE bool rl_table_has_row(const rl_rope_angles *angles, int64_t position, rl_report *report,
                                bool reports) {
    if ((uint64_t)position < (uint64_t)angles->rows)
        return true;
    if (reports)
        rl_report_add(report, RL_POSITION_OUTSIDE_TABLE, position, angles->rows);
    return false;
}

/* Keeps a token on one axis out of a table that has no row for it. */
RL_INLINE void rl_check_table_row(const rl_rope_angles *angles, rl_token *token, rl_report *report,
                                  bool reports) {
    if (angles->per_token)
        token->position = token->seq;
    else if (token->rotates)
        token->rotates = rl_table_has_row(angles, token->position, report, reports);
}

/* Checks cu_seqlens, as one of several workers that share the job. */
RL_INLINE void rl_check_boundaries(const rl_rope_problem *problem, int64_t worker,
                                   int64_t workers) {
    const rl_rope_places *positions = &problem->positions;
    if (!positions->boundaries.data)
        return;
    const uint32_t ranks = positions->cp_size.divisor;
    const int64_t tokens = (int64_t)problem->seq * ranks;
    RL_ROLLED
    for (int64_t i = worker; i <= positions->sequences; i += workers) {
        const int64_t end = rl_integer_at(&positions->boundaries, i);
        const int64_t start = i ? rl_integer_at(&positions->boundaries, i - 1) : 0;
        const uint32_t length = (uint32_t)end - (uint32_t)start;
        if (i == 0 && end != 0)
            rl_report_add(problem->report, RL_BOUNDARY_FIRST_NOT_ZERO, end, 0);
        else if (end < start)
            rl_report_add(problem->report, RL_BOUNDARY_DECREASES, end, 0);
        else if (end > tokens)
            rl_report_add(problem->report, RL_BOUNDARY_PAST_END, end, tokens);
        else if (ranks > 1 && rl_divide(length, positions->cp_size) / 2 * 2 * ranks != length)
            rl_report_add(problem->report, RL_BOUNDARY_UNEVEN_CHUNKS, length, 2 * (int64_t)ranks);
    }
}

#endif
