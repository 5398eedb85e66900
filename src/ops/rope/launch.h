/* Which fused GPU kernel takes a problem, and how the general one divides it among threads.
 * Planning is a pure function of the problem and the device's size, and the kernel's indexing is
 * here too, so both run without a GPU.
 *
 * A row is one head of one token. A lane is two vectors of channels: the same stretch of each half
 * of the slice, or two vectors that pass through. A thread takes one lane of several rows of one
 * token, a few neighbouring rows at once, so that they share its index arithmetic and its angles.
 */
#ifndef RL_ROPE_LAUNCH_H
#define RL_ROPE_LAUNCH_H

#include "ops/rope/direct.h"
#include "ops/rope/staged.h"

enum { RL_WARP = 32, RL_WIDEST_VECTOR_BYTES = 16, RL_MAX_BLOCK_SIZE = 512 };
enum { RL_SWAPPED_HEADS = 4, RL_MAX_HEADS_PER_THREAD = 32 };

typedef enum rl_fused_kernel {
    RL_KERNEL_DIRECT,
    RL_KERNEL_GENERAL,
    RL_KERNEL_STAGED,
    RL_KERNEL_NAIVE /* for what only the staged one would take, if its rows were shorter */
} rl_fused_kernel;

/* How the kernels that work in registers get their angles, in whole vectors. */
typedef enum rl_angle_path {
    RL_PATH_TURNS,
    RL_PATH_F32_ANGLES,
    RL_PATH_COS_SIN,
    RL_PATH_NONE
} rl_angle_path;

/* One launch. The arrays are indexed by RL_BATCH, RL_SEQ and RL_HEAD, which here counts groups. */
typedef struct rl_fused_grid {
    uint32_t threads;
    rl_divider lanes, inner, middle; /* a thread's number has these digits, and an outer one */
    uint8_t digit_of[3];
    bool x_swapped, y_swapped; /* heads, not channels, are neighbours in memory */
    bool overlap;
    uint32_t origin[3];
    uint32_t q_groups, k_groups, rotating_lanes, passing_vectors;
} rl_fused_grid;

typedef struct rl_fused_plan {
    rl_fused_kernel kernel;
    rl_rope_config config;
    rl_staged_plan staged; /* the rest is for the two kernels that work in registers */
    int32_t width, widest; /* elements in a vector, and the most that it could have */
    int32_t heads_at_once;
    rl_angle_path path;
    rl_fused_grid grid;       /* all but what depends on the tile */
    int64_t size[3], tile[3]; /* a thread's number has 31 bits, so vast problems come in tiles */
    int32_t order[3];         /* the axes, innermost first */
    rl_direct_plan direct;
} rl_fused_plan;

typedef struct rl_fused_limits {
    int32_t multiprocessors;
    int64_t max_threads; /* in one launch */
} rl_fused_limits;

RL_BEGIN_C

/* Refuses values that no problem could take. */
rl_status rl_require_gpu_config(const rl_rope_config *wanted, int32_t element_bytes);

rl_status rl_fused_plan_make(rl_fused_plan *plan, const rl_rope_problem *problem,
                             const rl_rope_config *wanted, rl_fused_limits limits);
const char *rl_fused_kernel_name(const rl_fused_plan *plan);
/* The grid of launch number `index`; false when there is no such launch. */
bool rl_fused_plan_grid(const rl_fused_plan *plan, int64_t index, rl_fused_grid *grid);

RL_END_C

typedef struct rl_fused_work {
    uint32_t batch, seq, operand, lane;
    uint32_t head, head_step; /* its first head, and the distance to its next few */
    uint32_t first, second;   /* the channels at which its two vectors start */
    bool rotates, leads_token;
} rl_fused_work;

/* The channels of a row that are only copied. */
RL_INLINE int32_t rl_passing_channels(const rl_rope_problem *problem) {
    return problem->inplace ? 0 : problem->slice.head_dim - 2 * problem->slice.pairs;
}

RL_INLINE uint32_t rl_passing_channel(rl_rope_slice slice, uint32_t index) {
    return index < (uint32_t)slice.offset ? index : index + 2 * (uint32_t)slice.pairs;
}

/* Renumbers threads so that 2^bits neighbours take the same lane of neighbouring groups of heads.
 * Where heads are neighbours in memory, a warp then uses whole sectors on both sides. */
RL_INLINE uint32_t rl_fused_heads_first(const rl_fused_grid *grid, uint32_t bits, uint32_t thread) {
    uint32_t run = thread >> bits;
    const uint32_t lane = rl_take_digit(&run, grid->lanes), lanes = grid->lanes.divisor;
    const uint32_t first_group = run << bits, groups = 1u << bits;
    if ((first_group + groups) * lanes > grid->threads)
        return thread; /* the last few groups stay as they are */
    return (first_group + (thread & (groups - 1))) * lanes + lane;
}

RL_INLINE rl_fused_work rl_fused_locate(const rl_fused_grid *grid, rl_rope_slice slice,
                                        uint32_t width, uint32_t heads, uint32_t thread) {
    rl_fused_work work;
    work.lane = rl_take_digit(&thread, grid->lanes);
    const uint32_t inner = rl_take_digit(&thread, grid->inner);
    const uint32_t middle = rl_take_digit(&thread, grid->middle);
    uint32_t at[3];
    for (int32_t axis = 0; axis < 3; axis++) {
        const uint32_t digit = grid->digit_of[axis];
        at[axis] = grid->origin[axis] + (digit == 0 ? inner : digit == 1 ? middle : thread);
    }
    work.batch = at[RL_BATCH];
    work.seq = at[RL_SEQ];
    work.operand = at[RL_HEAD] >= grid->q_groups;
    work.head = (at[RL_HEAD] - (work.operand ? grid->q_groups : 0)) * heads;
    work.head_step = (work.operand ? grid->k_groups : grid->q_groups) * heads;
    work.leads_token = (at[RL_HEAD] | work.lane) == 0;

    work.rotates = work.lane < grid->rotating_lanes;
    if (work.rotates) {
        const bool lone_pair = width == 1 && slice.interleaved;
        work.first = (uint32_t)slice.offset + work.lane * (lone_pair ? 2 : width);
        work.second = work.first + (lone_pair ? 1 : (uint32_t)slice.pairs);
    } else {
        const uint32_t vector = work.lane - grid->rotating_lanes;
        const uint32_t partner = vector + grid->lanes.divisor - grid->rotating_lanes;
        work.first = rl_passing_channel(slice, vector * width);
        /* An odd vector out is copied twice, which costs less than a branch in every thread. */
        work.second = partner < grid->passing_vectors ? rl_passing_channel(slice, partner * width)
                                                      : work.first;
    }
    return work;
}

#endif
