/* A few pairs' angles from tables, at any places, for the fused GPU kernels. All the loads come
 * after one branch, so that they overlap. On a GPU `dtype` and `count` are constants. */
#ifndef RL_ROPE_GATHER_H
#define RL_ROPE_GATHER_H

#include "ops/rope/rotation.h"

/* Whether the two tables can share 32-bit offsets. */
static inline bool rl_can_gather(const rl_rope_problem *problem) {
    const rl_rope_angles *angles = &problem->angles;
    const rl_rope_table *cos = &angles->cos;
    const rl_rope_table *sin = angles->source == RL_FROM_COS_SIN ? &angles->sin : cos;
    const int64_t reach = problem->batch * cos->batch_stride + angles->rows * cos->row_stride +
                          problem->slice.head_dim * cos->column_stride;
    return angles->source >= RL_FROM_ANGLE_TABLE && angles->rows > 0 && reach <= INT32_MAX &&
           cos->batch_stride == sin->batch_stride && cos->row_stride == sin->row_stride &&
           cos->column_stride == sin->column_stride;
}

/* The offsets of a pair's two entries. */
typedef struct rl_entries {
    uint32_t u, v;
} rl_entries;

RL_INLINE rl_entries rl_entries_of(const rl_rope_angles *angles, uint32_t batch, uint32_t row,
                                   uint32_t pair, rl_channels channels) {
    const rl_rope_table *table = &angles->cos;
    const uint32_t first =
        batch * (uint32_t)table->batch_stride + row * (uint32_t)table->row_stride;
    const uint32_t step = (uint32_t)table->column_stride;
    const rl_entries entries = {first + step * (angles->full_width ? (uint32_t)channels.u : pair),
                                first + step * (uint32_t)channels.v};
    return entries;
}

RL_INLINE float rl_entry_at(const rl_rope_table *table, rl_dtype dtype, uint32_t at) {
#ifdef __CUDA_ARCH__
    if (dtype == RL_F16) {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(((const uint16_t *)table->data)[at]));
        return value;
    }
#endif
    return rl_load_f32(table->data, dtype, at);
}

RL_INLINE void rl_read_entries(rl_pair_angles *out, const rl_rope_table *cos,
                               const rl_rope_table *sin, rl_dtype dtype, bool full_width,
                               const rl_entries *entries, int32_t count) {
    RL_UNROLL
    for (int32_t i = 0; i < count; i++) {
        const uint32_t u = entries[i].u, v = full_width ? entries[i].v : u;
        const rl_pair_angles read = {{rl_entry_at(sin, dtype, u), rl_entry_at(cos, dtype, u)},
                                     {rl_entry_at(sin, dtype, v), rl_entry_at(cos, dtype, v)}};
        out[i] = read;
    }
}

/* `dtype` is the input's. */
RL_INLINE void rl_gather_cos_sin(rl_pair_angles *out, const rl_rope_angles *angles, rl_dtype dtype,
                                 const rl_entries *entries, int32_t count) {
    const bool is_f32 = dtype == RL_F32 || angles->table_dtype == RL_F32;
    if (angles->full_width && is_f32)
        rl_read_entries(out, &angles->cos, &angles->sin, RL_F32, true, entries, count);
    else if (angles->full_width)
        rl_read_entries(out, &angles->cos, &angles->sin, dtype, true, entries, count);
    else if (is_f32)
        rl_read_entries(out, &angles->cos, &angles->sin, RL_F32, false, entries, count);
    else
        rl_read_entries(out, &angles->cos, &angles->sin, dtype, false, entries, count);
}

RL_INLINE void rl_gather_angles(rl_pair_angles *out, const rl_rope_angles *angles, rl_dtype dtype,
                                const rl_entries *entries, int32_t count) {
    if (dtype == RL_F32 || angles->table_dtype == RL_F32)
        rl_read_entries(out, &angles->cos, &angles->cos, RL_F32, true, entries, count);
    else
        rl_read_entries(out, &angles->cos, &angles->cos, dtype, true, entries, count);
    bool is_rare = false;
    RL_UNROLL
    for (int32_t i = 0; i < count; i++)
        is_rare |= (out[i].u.cos != out[i].v.cos) | !(fabsf(out[i].u.cos) <= RL_MODERATE_ANGLE);
    if (RL_RARELY(is_rare)) {
        RL_UNROLL
        for (int32_t i = 0; i < count; i++) {
            out[i].u =
                rl_sincos_of_moderate_angle(rl_moderate_angle(out[i].u.cos), dtype != RL_F32);
            out[i].v =
                rl_sincos_of_moderate_angle(rl_moderate_angle(out[i].v.cos), dtype != RL_F32);
        }
        return;
    }
    RL_UNROLL
    for (int32_t i = 0; i < count; i++)
        out[i].u = out[i].v = rl_sincos_of_moderate_angle(out[i].u.cos, dtype != RL_F32);
}

#endif
