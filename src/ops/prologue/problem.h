/* The one description of a prologue's call that every kernel takes. */
#ifndef RL_PROLOGUE_PROBLEM_H
#define RL_PROLOGUE_PROBLEM_H

#include "ops/rope/rotation.h"

enum { RL_SLOT_PAST_END };
enum { RL_OF_WEIGHT, RL_OF_BIAS, RL_AFFINE };
enum { RL_TO_TENSOR, RL_TO_CACHE, RL_SINKS };

/* A cache has pages and rows where others have batch and seq. A weight has neither. */
typedef struct rl_view {
    void *data; /* NULL when absent */
    int64_t strides[RL_ROPE_DIMS];
    rl_dtype dtype;
} rl_view;

typedef struct rl_sink {
    rl_view view;
    bool is_scaled;
    float scale;
    const float *scales; /* in place of `scale` */
    int64_t scale_step;
} rl_sink;

/* Of a weight or a bias. Workers each write a row of `partials`, and those are summed in order. */
typedef struct rl_gradient {
    void *data; /* dense; NULL when not wanted */
    rl_dtype dtype;
    bool by_head;
    int32_t count, partial_rows;
    float *partials;
} rl_gradient;

/* Q, K or V. */
typedef struct rl_part {
    rl_view x, dy, affine[RL_AFFINE];
    rl_sink sink[RL_SINKS]; /* backward writes dx to the first */
    rl_gradient gradient[RL_AFFINE];
    int32_t heads, width;
    int32_t normed;       /* the first channels; 0 without a norm */
    int32_t first, pairs; /* the slice that rotates; V has no pairs */
    float inverse_count;  /* of the values under one norm */
    rl_divider page_rows;
    uint32_t slot_count;
    bool has_cache, is_key;
} rl_part;

typedef struct rl_prologue_problem {
    rl_rope_problem rope; /* its operands are unused */
    rl_part part[RL_PROLOGUE_TENSORS];
    int32_t parts; /* those that have elements come first */
    uint32_t tokens;
    rl_divider seq;
    bool is_layer, over_token, is_after;
    float eps, weight_offset;
    rl_integers slots;
    int64_t slots_batch_stride;
    rl_report *report; /* set by the device's launcher */
} rl_prologue_problem;

/* A token, in a tensor or in a cache. */
typedef struct rl_row {
    uint32_t outer, inner;
} rl_row;

#define RL_NO_ROW UINT32_MAX

RL_INLINE rl_row rl_row_of_token(rl_divider length, uint32_t token) {
    const uint32_t seq = rl_take_digit(&token, length);
    const rl_row row = {token, seq};
    return row;
}

RL_INLINE int64_t rl_view_offset(const rl_view *view, rl_row row, uint32_t head) {
    return rl_row_offset(view->strides, row.outer, row.inner, head);
}

RL_INLINE int64_t rl_slot_of(const rl_prologue_problem *problem, rl_row token) {
    const rl_integers *slots = &problem->slots;
    return rl_load_index(slots->data, slots->dtype,
                         token.outer * problem->slots_batch_stride + token.inner * slots->stride);
}

/* False where nothing may be stored. `reports` is true in one thread for each token. */
RL_INLINE bool rl_find_cache_row(rl_row *row, int64_t slot, rl_divider page_rows,
                                 uint32_t slot_count, rl_report *report, bool reports) {
    row->outer = (uint32_t)slot;
    row->inner = rl_take_digit(&row->outer, page_rows);
    if (!RL_RARELY((uint64_t)slot >= slot_count))
        return true;
    if (slot >= 0 && reports)
        rl_report_add(report, RL_SLOT_PAST_END, slot, slot_count);
    return false;
}

/* Its `outer` is RL_NO_ROW where nothing may be stored. */
RL_INLINE rl_row rl_row_of_slot(const rl_prologue_problem *problem, const rl_part *part,
                                int64_t slot, bool reports) {
    rl_row row;
    if (!rl_find_cache_row(&row, slot, part->page_rows, part->slot_count, problem->report, reports))
        row.outer = RL_NO_ROW;
    return row;
}

RL_INLINE float rl_scale_of(const rl_sink *sink, uint32_t head) {
    return sink->scales ? sink->scales[head * sink->scale_step] : sink->scale;
}

/* The forward rotation of a pair of a token that rotates. Backward is its transpose. */
RL_INLINE rl_matrix rl_matrix_of_pair(const rl_rope_problem *rope, const rl_site *site, bool is_key,
                                      uint32_t head, int32_t pair) {
    const rl_gain gain = rl_gain_of_pair(rope, site, is_key, pair);
    return rl_rotation(rl_angles_of_pair(rope, site, head, pair, false),
                       rl_apply_exponent(gain.scale, gain.exponent), false);
}

/* The general kernel's lane is a pair, or up to two channels that pass through. */
RL_INLINE uint32_t rl_lane_count(const rl_part *part) {
    return (uint32_t)(part->width + 1) / 2;
}

/* A missing channel is -1. */
RL_INLINE rl_channels rl_channels_of_lane(const rl_rope_problem *rope, const rl_part *part,
                                          int32_t lane) {
    rl_channels channels;
    if (lane < part->pairs) {
        channels = rl_channels_of(rope, lane);
        channels.u += part->first, channels.v += part->first;
        return channels;
    }
    const int32_t width = 2 * part->pairs, passing = part->width - width;
    const int32_t u = lane - part->pairs, v = u + (passing + 1) / 2;
    channels.u = u < part->first ? u : u + width;
    channels.v = v >= passing ? -1 : v < part->first ? v : v + width;
    return channels;
}

typedef struct rl_prologue_kernels {
    /* Fills in what the config leaves open. */
    rl_status (*choose)(const rl_prologue_problem *problem, rl_prologue_choice *choice);
    rl_status (*run)(const rl_prologue_problem *problem, const rl_rope_config *config,
                     const rl_tensor *workspace);
} rl_prologue_kernels;

RL_BEGIN_C

extern const rl_prologue_kernels rl_cpu_prologue_kernels, rl_cuda_prologue_kernels;

rl_status rl_prologue_explain_finding(int32_t finding, long long value, long long limit);

RL_END_C

#endif
