/* Where each token sits, for kernels on any device. Bad data never leads to a stray access. */
#ifndef RL_ROPE_TOKEN_H
#define RL_ROPE_TOKEN_H

#include "rope/problem.h"

typedef struct rl_token {
    int64_t t, h, w; /* its positions; equal without M-RoPE */
    uint32_t batch, seq;
    bool rotates; /* false in no sequence, or outside the table: the row passes through */
} rl_token;

RL_INLINE int64_t rl_token_position(const rl_token *token, uint32_t axis) {
    return axis == 0 ? token->t : axis == 1 ? token->h : token->w;
}

RL_INLINE int64_t rl_integer_at(const rl_integers *integers, int64_t index) {
    return rl_load_i64(integers->data, integers->dtype, index * integers->stride);
}

RL_INLINE int64_t rl_wrapping_add(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

/* The last sequence that starts at or before a global token, else 0. Every thread searches, so the
 * loop is kept short: a valid boundary is below 2^31, and its first four bytes hold all of it. */
RL_INLINE uint32_t rl_sequence_of(const rl_rope_places *positions, int32_t token) {
    const rl_integers *boundaries = &positions->boundaries;
    const int64_t step = boundaries->stride * rl_size_of(boundaries->dtype);
    uint32_t first = 0;
    for (uint32_t span = (uint32_t)positions->sequences; span > 1; span -= span / 2) {
        const uint32_t middle = first + span / 2;
        const int32_t start = *(const int32_t *)((const char *)boundaries->data + middle * step);
        first = start <= token ? middle : first;
    }
    return first;
}

/* Sets a token's `t` by counting from the start of its sequence. */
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
    token->t = rl_wrapping_add(offset, index + chunks_skipped * chunk);
}

RL_INLINE rl_token rl_find_token(const rl_rope_problem *problem, uint32_t batch, uint32_t seq) {
    const rl_rope_places *positions = &problem->positions;
    const rl_integers *ids = &positions->ids;
    rl_token token = {rl_wrapping_add(positions->offset, seq), 0, 0, batch, seq, true};
    if (!positions->counted_from_offset && ids->data) {
        const int64_t at = batch * positions->ids_batch_stride + seq * ids->stride;
        token.t = token.h = token.w = rl_load_i64(ids->data, ids->dtype, at);
        if (positions->ids_axis_stride) {
            token.h = rl_load_i64(ids->data, ids->dtype, at + positions->ids_axis_stride);
            token.w = rl_load_i64(ids->data, ids->dtype, at + 2 * positions->ids_axis_stride);
        }
        return token;
    }
    if (!positions->counted_from_offset)
        rl_count_position(problem, &token);
    token.h = token.w = token.t;
    return token;
}

/* Keeps a token out of a table that has no row for it. */
RL_INLINE void rl_check_table_rows(const rl_rope_problem *problem, rl_token *token, bool reports) {
    const uint64_t rows = (uint64_t)problem->angles.rows;
    if (problem->angles.per_token) {
        token->t = token->h = token->w = token->seq;
        return;
    }
    const int64_t suspect = (uint64_t)token->t >= rows   ? token->t
                            : (uint64_t)token->h >= rows ? token->h
                                                         : token->w;
    if (token->rotates && (uint64_t)suspect >= rows) {
        token->rotates = false;
        if (reports)
            rl_report_add(problem->report, RL_POSITION_OUTSIDE_TABLE, suspect, (int64_t)rows);
    }
}

/* For kernels that learn the source of angles only at run time. `reports` is true in one thread
 * for each token, since a report crosses to the host's memory. */
RL_INLINE rl_token rl_find_safe_token(const rl_rope_problem *problem, uint32_t batch, uint32_t seq,
                                      bool reports) {
    rl_token token = rl_find_token(problem, batch, seq);
    if (problem->angles.source >= RL_FROM_ANGLE_TABLE)
        rl_check_table_rows(problem, &token, reports);
    return token;
}

/* Checks cu_seqlens, as one of several workers that share the job. */
RL_INLINE void rl_check_boundaries(const rl_rope_problem *problem, int64_t worker,
                                   int64_t workers) {
    const rl_rope_places *positions = &problem->positions;
    if (!positions->boundaries.data)
        return;
    const uint32_t ranks = positions->cp_size.divisor;
    const int64_t tokens = (int64_t)problem->seq * ranks;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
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
