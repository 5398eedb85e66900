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

RL_INLINE void rl_place_on_grid(const rl_rope_problem *problem, rl_site *site) {
    const uint32_t token = site->seq - problem->grid.prefix;
    site->rotates = token < problem->grid.tokens;
    RL_UNROLL
    for (int32_t axis = 0; axis < RL_ROPE_MAX_AXES; axis++) {
        const rl_grid_axis *along = &problem->grid.axis[axis];
        if (axis < problem->axes.count && site->rotates) {
            uint32_t steps = rl_divide(token, along->stride);
            const uint32_t index = rl_take_digit(&steps, along->size);
            rl_set_coordinate(site, axis, along->start + along->step * index);
        }
    }
}

RL_INLINE void rl_read_coordinates(const rl_rope_problem *problem, rl_site *site, bool reports) {
    const rl_rope_places *places = &problem->positions;
    const rl_integers *ids = &places->ids;
    const int64_t first = site->batch * places->ids_batch_stride + site->seq * ids->stride;
    RL_UNROLL
    for (int32_t axis = 0; axis < RL_ROPE_MAX_AXES; axis++) {
        const int64_t at = first + axis * places->ids_axis_stride;
        if (axis < problem->axes.count && problem->uses & RL_USES_FRACTIONS) {
            const double value = ids->dtype == RL_F64 ? ((const double *)ids->data)[at]
                                                      : ((const float *)ids->data)[at];
            site->rotates &= fabs(value) < 0x1p63;
            rl_set_coordinate(site, axis, site->rotates ? value : 0);
        } else if (axis < problem->axes.count) {
            site->whole[axis] = rl_load_index(ids->data, ids->dtype, at);
        }
    }
    if (!site->rotates && reports)
        rl_report_add(problem->report, RL_POSITION_OUT_OF_RANGE, site->seq, site->batch);
}

RL_INLINE void rl_count_coordinates(const rl_rope_problem *problem, rl_site *site) {
    const rl_token token = rl_find_token(problem, site->batch, site->seq);
    site->rotates = token.rotates;
    RL_UNROLL
    for (int32_t axis = 0; axis < RL_ROPE_MAX_AXES; axis++)
        site->whole[axis] = axis < problem->axes.count ? token.t : 0;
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
    if (problem->angles.source < RL_FROM_ANGLE_TABLE)
        return site;
    RL_UNROLL
    for (int32_t axis = 0; axis < RL_ROPE_MAX_AXES; axis++)
        site.rotates = site.rotates && rl_table_has_row(&problem->angles, site.whole[axis],
                                                        problem->report, reports);
    return site;
}

#endif
