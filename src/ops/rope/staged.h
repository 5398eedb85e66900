/* The fused GPU kernel that takes any problem, by way of shared memory.
 *
 * A block copies a tile of rows in, rotates them there, and copies them out. So the width of its
 * accesses depends on whole rows, and not on the slice; and a token's place and angles are worked
 * out once for the tile, while the copy is in flight. The steps are in staged_steps.h. */
#ifndef RL_ROPE_STAGED_H
#define RL_ROPE_STAGED_H

#include "ops/rope/site.h"

enum { RL_MAX_STAGE_BYTES = 32768, RL_MAX_STAGED_TOKENS = 128 };

/* How much of a tile is one stretch of memory. */
typedef enum rl_stretch { RL_STRETCH_ROW, RL_STRETCH_INNER, RL_STRETCH_TILE } rl_stretch;

/* An input or an output. Steps are in bytes. */
typedef struct rl_staged_side {
    char *data; /* the first staged channel */
    int64_t line, token, head;
    int64_t inner, outer; /* `token` and `head` again, in the tile's order */
    int64_t vector;
    rl_stretch stretch;
} rl_staged_side;

/* A tile's rows lie in shared memory as [outer][inner], which are its tokens and its heads in the
 * order of the output's memory. */
typedef struct rl_staged_operand {
    rl_staged_side x, y;
    uint32_t heads, tile_heads, tile_tokens;
    bool heads_are_inner;
    rl_divider head_tiles, token_tiles; /* the first two digits of a block's number */
    rl_divider inner_rows;
    rl_divider groups; /* of heads; each works out the angles again */
} rl_staged_operand;

/* Tokens form lines along whichever of batch and seq is nearer in memory. Where the strides allow,
 * they all form one line, which `fold` then cuts back into batch and seq. */
typedef struct rl_staged_grid {
    uint32_t line_tokens, first_blocks; /* the blocks after those take the second tensor */
    rl_divider fold;
    bool lines_follow_seq, overlap;
    uint32_t row_bytes, slice_channel; /* in place, a row is only its slice */
    uint32_t vector_bytes, sites_offset;
    rl_divider row_vectors, pairs;
    rl_staged_operand operand[RL_ROPE_MAX_TENSORS];
} rl_staged_grid;

typedef struct rl_staged_plan {
    rl_staged_grid grid;
    int64_t blocks;
    uint32_t shared_bytes;
    bool bulk; /* each stretch moves by one instruction, where the GPU has that */
} rl_staged_plan;

RL_BEGIN_C

/* The widest vectors that whole rows allow, in bytes. */
int32_t rl_staged_widest(const rl_rope_problem *problem);

/* Fills in what `config` leaves open. False where a row is too long, or the tiles too many. */
bool rl_staged_plan_make(rl_staged_plan *plan, const rl_rope_problem *problem,
                         rl_rope_config *config, int32_t multiprocessors);

RL_END_C

#endif
