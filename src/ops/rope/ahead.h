/* On large tensors a block has the L2 cache fetch what a later one will load. Memory then stays
 * busy however long the blocks spend on anything else. No line may be asked for twice: that costs
 * more than the rest gains. */
#ifndef RL_ROPE_AHEAD_H
#define RL_ROPE_AHEAD_H

#include "ops/rope/lines.h"

/* At three times this distance, an H200 drops some of it before it is used. */
enum { RL_AHEAD_BYTES = 4000000 };
enum { RL_CACHE_LINE_BYTES = 128, RL_AHEAD_FRACTION_BITS = 16 };

/* Blocks share each input evenly, in the order of their numbers. */
typedef struct rl_ahead {
    uint32_t blocks;                    /* the later ones have nothing to fetch */
    uint32_t step[RL_ROPE_MAX_TENSORS]; /* cache lines for each block, in fixed point */
    const char *start[RL_ROPE_MAX_TENSORS];
} rl_ahead;

typedef struct rl_stretch {
    const char *start;
    uint32_t bytes;
} rl_stretch;

RL_INLINE rl_stretch rl_stretch_ahead(const rl_ahead *ahead, int32_t tensor, uint32_t block) {
    const uint64_t first = (uint64_t)block * ahead->step[tensor] >> RL_AHEAD_FRACTION_BITS;
    const uint64_t end = (uint64_t)(block + 1) * ahead->step[tensor] >> RL_AHEAD_FRACTION_BITS;
    const rl_stretch stretch = {ahead->start[tensor] + first * RL_CACHE_LINE_BYTES,
                                (uint32_t)(end - first) * RL_CACHE_LINE_BYTES};
    return stretch;
}

RL_BEGIN_C

/* For blocks that take the tokens in the order of `lines`. It has no blocks unless the inputs are
 * dense in that order, and read whole. */
rl_ahead rl_ahead_of(const rl_rope_problem *problem, const rl_lines *lines, int64_t blocks);

RL_END_C

#endif
