/* The fused GPU kernel that works in registers.
 *
 * A row is one head of one token. A lane is two vectors of channels: the same stretch of each half
 * of the slice, or two vectors that pass through. A thread takes one lane of a group of heads of
 * one token, so that they share its index arithmetic and its angles.
 *
 * It reads its lane, group and token straight off the launch grid, because on a few megabytes a
 * kernel's time is the length of one thread's code. That indexing is here, to run without a GPU. */
#ifndef RL_ROPE_DIRECT_H
#define RL_ROPE_DIRECT_H

#include "ops/rope/ahead.h"

/* How it gets its angles. The first five are for whole positions on one axis, and the rest for any
 * place. */
typedef enum rl_angle_path {
    RL_PATH_TURNS,            /* with no branch, for a position that need not be sought */
    RL_PATH_OVERLAPPED_TURNS, /* the same, with all that it can before the wait */
    RL_PATH_SOUGHT_TURNS,
    RL_PATH_F32_ANGLES,
    RL_PATH_COS_SIN,
    RL_PATH_AXES,     /* turns, each on one axis */
    RL_PATH_MIXED,    /* turns, summed over axes, for each head, or with xPos */
    RL_PATH_GATHERED, /* tables, entry by entry */
    RL_PATH_NONE
} rl_angle_path;

/* Whether there is a kernel. With eight pairs, most angles would crowd the registers. */
RL_CONSTANT bool rl_path_takes(rl_angle_path path, int32_t width) {
    const bool reads_rows = path == RL_PATH_F32_ANGLES || path == RL_PATH_COS_SIN;
    const bool has_room = path <= RL_PATH_SOUGHT_TURNS || path == RL_PATH_COS_SIN;
    return width >= (reads_rows || path == RL_PATH_AXES ? 2 : 1) && width <= (has_room ? 8 : 4);
}

/* Whether a thread's vectors wait in shared memory while it works out its angles. The compiler
 * tracks all loads into registers that outlast a branch as one, so the angles' own would wait for
 * them. */
RL_CONSTANT bool rl_path_parks(rl_angle_path path, int32_t vector_bytes) {
    return path >= RL_PATH_SOUGHT_TURNS && vector_bytes >= 4;
}

/* Steps are in bytes. Within a line, an offset has 32 bits. */
typedef struct rl_direct_side {
    char *data;
    uint32_t token, line, head, channel;
} rl_direct_side;

typedef struct rl_direct_operand {
    rl_direct_side x, y;
} rl_direct_operand;

/* Where a whole position on one axis comes from. */
enum {
    RL_POSITION_COUNTED = 0, /* `origin`, plus the steps */
    RL_POSITION_I32 = 1,     /* the id at that address; there is a bit for each of its words */
    RL_POSITION_I64 = 3,
    RL_POSITION_SOUGHT = 4 /* as in token.h */
};

/* A block's x is the lane. Its y and z, with the grid's x and y, are the group and the token, in
 * the order of the output's memory. The grid's z is the line.
 *
 * Each 64 bytes of parameters that a kernel touches add about 35 ns to it, so all that the
 * commonest problems read is packed before `lines`. */
typedef struct rl_direct_grid {
    uint32_t inner_count, outer_count;
    uint32_t q_groups, pairs;
    uint32_t rotating, passing[2]; /* lane 0's channels; the next lane's are one vector on */
    bool heads_are_inner, is_interleaved, has_runs, overlap, looks_ahead;
    uint8_t positions, fold_shift;
    int32_t heads[RL_ROPE_MAX_TENSORS];
    float cos_scale, sin_scale;
    uint32_t token_step, line_step, fold_multiplier; /* see rl_direct_position_steps */
    uint64_t origin;
    const uint64_t *turns;
    rl_direct_operand operand[RL_ROPE_MAX_TENSORS];
    rl_lines lines;
    rl_ahead ahead;
} rl_direct_grid;

typedef struct rl_direct_plan {
    rl_direct_grid grid;
    uint32_t blocks[3], threads[3];
    int32_t width, heads; /* of a vector, and of a group */
    rl_angle_path path;
    uint32_t shared_bytes;
} rl_direct_plan;

RL_BEGIN_C

/* The most elements that a vector can have. */
int32_t rl_direct_widest(const rl_rope_problem *problem);
rl_angle_path rl_direct_path(const rl_rope_problem *problem, int32_t width);

/* For a config with nothing left open. False where the problem needs the staged kernel. */
bool rl_direct_plan_make(rl_direct_plan *plan, const rl_rope_problem *problem,
                         const rl_rope_config *config);

RL_END_C

/* The channels of a row that are only copied. */
RL_INLINE int32_t rl_passing_channels(const rl_rope_problem *problem) {
    return problem->inplace ? 0 : problem->slice.head_dim - 2 * problem->slice.pairs;
}

/* As many as a thread's registers hold. */
RL_CONSTANT int32_t rl_direct_most_heads(int32_t vector_bytes) {
    return vector_bytes < 16 ? 4 : 2;
}

/* A thread's heads share their angles. */
RL_INLINE int32_t rl_direct_heads_allowed(const rl_rope_problem *problem, int32_t vector_bytes) {
    return problem->uses & RL_USES_HEAD_ANGLES ? 1 : rl_direct_most_heads(vector_bytes);
}

typedef struct rl_direct_work {
    uint32_t token, operand, head;
    uint32_t first, second; /* the channels at which its two vectors start */
    bool rotates, leads_token;
} rl_direct_work;

RL_INLINE rl_direct_work rl_direct_locate(const rl_direct_grid *grid,
                                          const rl_rope_problem *problem, rl_angle_path path,
                                          uint32_t width, uint32_t heads, uint32_t lane,
                                          uint32_t inner, uint32_t outer) {
    rl_direct_work work;
    const uint32_t group = grid->heads_are_inner ? inner : outer;
    work.token = grid->heads_are_inner ? outer : inner;
    work.operand = group >= grid->q_groups;
    work.head = (group - (work.operand ? grid->q_groups : 0)) * heads;
    work.leads_token = (group | lane) == 0;
    work.rotates = lane * width < grid->pairs;
    const bool is_lone_pair = width == 1 && grid->is_interleaved && work.rotates;
    const uint32_t along = lane * (is_lone_pair ? 2 : width);
    const uint32_t partner = grid->rotating + (is_lone_pair ? 1 : grid->pairs);
    work.first = along + (work.rotates ? grid->rotating : grid->passing[0]);
    work.second = along + (work.rotates ? partner : grid->passing[1]);
    if (path >= RL_PATH_AXES && grid->has_runs && work.rotates) {
        const rl_channels channels = rl_channels_of(problem, (int32_t)along);
        work.first = grid->rotating + (uint32_t)channels.u;
        work.second = grid->rotating + (uint32_t)channels.v;
    }
    return work;
}

/* A joined line takes `line_step` at each fold. */
RL_INLINE uint32_t rl_direct_position_steps(const rl_direct_grid *grid, uint32_t line,
                                            uint32_t token) {
    const rl_divider fold = {0, grid->fold_multiplier, grid->fold_shift};
    return token * grid->token_step + (line + rl_divide(token, fold)) * grid->line_step;
}

RL_INLINE char *rl_direct_line(const rl_direct_side *side, uint32_t line) {
    return side->data + (uint64_t)line * side->line;
}

RL_INLINE uint32_t rl_direct_row(const rl_direct_side *side, const rl_direct_work *work) {
    return work->token * side->token + work->head * side->head;
}

#endif
