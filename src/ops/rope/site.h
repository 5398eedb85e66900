/* A token's coordinates in any problem, for kernels on any device. */
#ifndef RL_ROPE_SITE_H
#define RL_ROPE_SITE_H

#include "ops/rope/token.h"

/* A coordinate is whole + fraction. Apart, the whole part keeps its exact phase at any size. Axes
 * that the plan lacks hold 0. */
typedef struct rl_site {
    int64_t whole[RL_ROPE_MAX_AXES];
    double fraction[RL_ROPE_MAX_AXES];
    uint32_t batch, seq;
    bool rotates;
} rl_site;

/* Without an index, which would take a GPU's copy of the site out of its registers. */
#define RL_ON_AXIS(values, axis)                                                                   \
    ((axis) & 2 ? ((axis) & 1 ? (values)[3] : (values)[2])                                         \
                : ((axis) & 1 ? (values)[1] : (values)[0]))

RL_INLINE void rl_set_coordinate(rl_site *site, int32_t axis, double value) {
    site->whole[axis] = (int64_t)value;
    site->fraction[axis] = value - (double)site->whole[axis];
}

/* These steps have no branch for each axis, so that a GPU overlaps the axes' work. On an axis that
 * the plan lacks, the grid is all zeros. */
RL_INLINE void rl_place_on_grid(const rl_rope_problem *problem, rl_site *site) {
    site->rotates = site->seq - problem->grid.prefix < problem->grid.tokens;
    const uint32_t token = site->rotates ? site->seq - problem->grid.prefix : 0;
    RL_UNROLL
    for (int32_t axis = 0; axis < RL_ROPE_MAX_AXES; axis++) {
        const rl_grid_axis *along = &problem->grid.axis[axis];
        uint32_t steps = rl_divide(token, along->stride);
        rl_set_coordinate(site, axis,
                          along->start + along->step * rl_take_digit(&steps, along->size));
    }
}

RL_INLINE void rl_read_whole(const rl_rope_problem *problem, rl_site *site, int64_t at,
                             rl_dtype dtype) {
    RL_UNROLL
    for (int32_t axis = 0; axis < RL_ROPE_MAX_AXES;
         axis++, at += problem->positions.ids_axis_stride)
        if (axis == 0 || axis < problem->axes.count)
            site->whole[axis] = rl_load_index(problem->positions.ids.data, dtype, at);
}

RL_INLINE void rl_read_fractions(const rl_rope_problem *problem, rl_site *site, int64_t at,
                                 rl_dtype dtype) {
    double values[RL_ROPE_MAX_AXES];
    RL_UNROLL
    for (int32_t axis = 0; axis < RL_ROPE_MAX_AXES; axis++) {
        values[axis] = rl_load_f64(problem->positions.ids.data, dtype, at);
        at += axis + 1 < problem->axes.count ? problem->positions.ids_axis_stride : 0;
    }
    RL_UNROLL
    for (int32_t axis = 0; axis < RL_ROPE_MAX_AXES; axis++) {
        site->rotates &= fabs(values[axis]) < 0x1p63;
        rl_set_coordinate(site, axis,
                          site->rotates && axis < problem->axes.count ? values[axis] : 0);
    }
}

RL_INLINE void rl_read_coordinates(const rl_rope_problem *problem, rl_site *site, bool reports) {
    const rl_integers *ids = &problem->positions.ids;
    const int64_t at = site->batch * problem->positions.ids_batch_stride + site->seq * ids->stride;
    if (ids->dtype == RL_I64)
        rl_read_whole(problem, site, at, RL_I64);
    else if (ids->dtype == RL_I32)
        rl_read_whole(problem, site, at, RL_I32);
    else if (ids->dtype == RL_F64)
        rl_read_fractions(problem, site, at, RL_F64);
    else
        rl_read_fractions(problem, site, at, RL_F32);
    if (!site->rotates && reports)
        rl_report_add(problem->report, RL_POSITION_OUT_OF_RANGE, site->seq, site->batch);
}

RL_INLINE void rl_count_coordinates(const rl_rope_problem *problem, rl_site *site) {
    const rl_token token = rl_find_token(problem, site->batch, site->seq);
    site->rotates = token.rotates;
    RL_UNROLL
    for (int32_t axis = 0; axis < RL_ROPE_MAX_AXES; axis++)
        site->whole[axis] = axis < problem->axes.count ? token.position : 0;
}

/* `reports` is as for rl_table_has_row. */
RL_INLINE rl_site rl_find_site(const rl_rope_problem *problem, uint32_t batch, uint32_t seq,
                               bool reports) {
    rl_site site = {{0}, {0}, batch, seq, true};
    if (problem->uses & RL_USES_GRID)
        rl_place_on_grid(problem, &site);
    else if (problem->positions.ids.data)
        rl_read_coordinates(problem, &site, reports);
    else
        rl_count_coordinates(problem, &site);
    if (problem->angles.source < RL_FROM_ANGLE_TABLE || !site.rotates)
        return site;
    uint64_t furthest = 0;
    RL_UNROLL
    for (int32_t axis = 0; axis < RL_ROPE_MAX_AXES; axis++)
        furthest = (uint64_t)site.whole[axis] > furthest ? (uint64_t)site.whole[axis] : furthest;
    site.rotates = rl_table_has_row(&problem->angles, (int64_t)furthest, problem->report, reports);
    return site;
}

#endif
