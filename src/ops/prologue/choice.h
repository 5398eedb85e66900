/* Which problems each of the prologue's GPU kernels can take. */
#ifndef RL_PROLOGUE_CHOICE_H
#define RL_PROLOGUE_CHOICE_H

#include "ops/prologue/launch.h"

/* Every tensor lies in whole vectors of so many elements, at offsets of 32 bits. */
bool rl_prologue_has_vectors(const rl_prologue_problem *problem, int32_t vector);

/* An RMS norm before the rotation, or none; exact angles; and one output for each tensor, which is
 * e4m3 or like its input. */
bool rl_prologue_is_plain(const rl_prologue_problem *problem);

/* Of a plain problem: heads of a common size, which rotate whole and are normed whole or not at
 * all, by shared weights. In backward, all must be normed and rotated. */
bool rl_prologue_is_direct(const rl_prologue_problem *problem);

static inline const rl_sink *rl_first_sink(const rl_part *part) {
    return &part->sink[part->sink[RL_TO_TENSOR].view.data ? RL_TO_TENSOR : RL_TO_CACHE];
}

#endif
