/* Where a staged tile lies in shared memory, and the loops that copy it. */
#include "core/tensor.h"
#include "ops/rope/launch.h"

enum { TOKENS, HEADS, CHANNELS };
/* Shorter stretches are too little work for one bulk copy. */
enum { LEAST_BULK_BYTES = 512 };
enum { BANK_BYTES = 4, ALL_BANKS_BYTES = 128 };

typedef struct box_shape {
    int64_t size[RL_BOX_LEVELS], lacking[RL_BOX_LEVELS]; /* the latter in the last tile */
    bool is_cut[RL_BOX_LEVELS];
    int32_t order[RL_BOX_LEVELS]; /* innermost first */
} box_shape;

/* In the order of `strides`. */
static box_shape shape_of(const rl_staged_grid *grid, int32_t tensor, const int64_t *strides) {
    const int64_t tokens = grid->tile_tokens, all_tokens = grid->lines.tokens;
    const int64_t heads = grid->tile_heads[tensor], all_heads = grid->heads[tensor];
    box_shape shape = {.size = {tokens, heads, grid->channels.divisor},
                       .lacking = {grid->token_tiles.divisor * tokens - all_tokens,
                                   rl_ceil_div(all_heads, heads) * heads - all_heads},
                       .is_cut = {tokens < all_tokens, heads < all_heads},
                       .order = {CHANNELS, HEADS, TOKENS}};
    rl_sort_dims(shape.order, RL_BOX_LEVELS,
                 (int64_t[]){strides[grid->lines.along], strides[RL_HEAD], strides[RL_CHANNEL]});
    return shape;
}

/* Puts it at `end`, and moves that on. */
static rl_box_layout place_box(const box_shape *shape, uint32_t *end, uint32_t element_bytes) {
    uint32_t steps[RL_BOX_LEVELS] = {0}, reach = element_bytes;
    for (int32_t i = 0; i < RL_BOX_LEVELS; i++) {
        steps[shape->order[i]] = reach;
        reach *= (uint32_t)shape->size[shape->order[i]];
    }
    rl_box_layout box = {*end, steps[TOKENS], steps[HEADS], steps[CHANNELS], BANK_BYTES};
    const uint64_t even_heads = (uint64_t)(shape->size[HEADS] | shape->lacking[HEADS]);
    if (box.head == element_bytes && box.channel > box.head)
        box.spread = (uint32_t)rl_max(BANK_BYTES,
                                      rl_lowest_bit(even_heads * element_bytes | ALL_BANKS_BYTES));
    *end += (uint32_t)rl_ceil_div(reach, ALL_BANKS_BYTES) * ALL_BANKS_BYTES;
    return box;
}

/* Dimensions that continue one another in the tensor become one level. Only the outermost of those
 * can be cut, so a last tile's counts are linear in what it lacks. */
static void describe_levels(rl_staged_side *side, const box_shape *shape, const int64_t *steps,
                            int64_t element_bytes) {
    for (int32_t level = 0; level < RL_BOX_LEVELS; level++)
        side->level[level].count = 1;
    side->step[0] = element_bytes;
    int32_t level = -1;
    bool is_open = false;
    for (int32_t i = 0; i < RL_BOX_LEVELS; i++) {
        const int32_t dim = shape->order[i];
        if (shape->size[dim] == 1)
            continue;
        if (!is_open || steps[dim] != side->level[level].count * side->step[level])
            side->step[++level] = steps[dim];
        rl_box_level *loop = &side->level[level];
        loop->per_token = dim == TOKENS ? loop->count : 0;
        loop->per_head = dim == HEADS ? loop->count : 0;
        loop->count *= (uint32_t)shape->size[dim];
        is_open = !shape->is_cut[dim];
    }
    rl_box_level *inner = &side->level[0];
    const uint32_t size = (uint32_t)element_bytes;
    *inner = (rl_box_level){inner->count * size, inner->per_token * size, inner->per_head * size};
}

static void describe_side(rl_staged_side *side, const rl_staged_grid *grid,
                          const rl_rope_problem *problem, const box_shape *shape, const void *data,
                          const int64_t *strides) {
    const int64_t size = rl_size_of(problem->dtype);
    const int64_t steps[] = {strides[grid->lines.along] * size, strides[RL_HEAD] * size,
                             strides[RL_CHANNEL] * size};
    side->data = (char *)data + (problem->inplace ? problem->slice.offset * steps[CHANNELS] : 0);
    side->line = grid->lines.count > 1 ? strides[grid->lines.across] * size : 0;
    side->token_tile = shape->is_cut[TOKENS] ? shape->size[TOKENS] * steps[TOKENS] : 0;
    side->head_tile = shape->is_cut[HEADS] ? shape->size[HEADS] * steps[HEADS] : 0;
    describe_levels(side, shape, steps, size);
    const rl_box_level inner = side->level[0];
    const int64_t edges = side->line | side->token_tile | side->head_tile | side->step[1] |
                          side->step[2] | inner.count | inner.per_token * shape->lacking[TOKENS] |
                          inner.per_head * shape->lacking[HEADS] |
                          (side->step[0] == size ? RL_WIDEST_VECTOR_BYTES : size);
    side->vector_bytes = (uint32_t)rl_lowest_bit((uintptr_t)side->data | (uint64_t)edges);
}

/* Gives whether they can move in bulk. */
static bool cut_into_vectors(rl_staged_side *sides, int32_t tensors, const rl_rope_config *config,
                             int64_t element_bytes) {
    /* The first tensor is usually the larger, and a stretch of the second is no worse in bulk. */
    bool bulk = !config->no_bulk && sides[0].level[0].count >= LEAST_BULK_BYTES;
    for (rl_staged_side *side = sides; side < sides + tensors; side++) {
        side->vector_bytes =
            (uint32_t)rl_max(element_bytes, rl_min(side->vector_bytes, config->vector_bytes));
        side->step[0] *= side->vector_bytes / element_bytes;
        side->vectors = rl_divider_make(side->level[0].count / side->vector_bytes);
        side->stretches = rl_divider_make(side->level[1].count);
        side->vector_count = side->vectors.divisor * side->level[1].count * side->level[2].count;
        bulk &= side->vector_bytes == RL_WIDEST_VECTOR_BYTES && side->level[2].count == 1;
    }
    return bulk;
}

uint32_t rl_staged_lay_out(rl_staged_grid *grid, const rl_rope_problem *problem,
                           rl_rope_config *config) {
    const uint32_t size = (uint32_t)rl_size_of(problem->dtype);
    uint32_t end = 0;
    int64_t widest = size;
    int32_t tensors = 0;
    for (; tensors < RL_ROPE_MAX_TENSORS && problem->operand[tensors].heads; tensors++) {
        const rl_rope_operand *from = &problem->operand[tensors];
        rl_staged_side *x = &grid->x[tensors], *y = &grid->y[tensors];
        box_shape shape = shape_of(grid, tensors, from->y_strides);
        x->box = y->box = place_box(&shape, &end, size);
        if (problem->uses & RL_USES_HEAD_ANGLES) /* a seat must then keep to its own head */
            y->box.spread = BANK_BYTES;
        describe_side(y, grid, problem, &shape, from->y, from->y_strides);
        if (grid->transposes) {
            shape = shape_of(grid, tensors, from->x_strides);
            x->box = place_box(&shape, &end, size);
        }
        describe_side(x, grid, problem, &shape, from->x, from->x_strides);
        widest = rl_max(widest, rl_max(x->vector_bytes, y->vector_bytes));
    }
    if (!config->vector_bytes || config->vector_bytes > widest)
        config->vector_bytes = (int32_t)widest;
    grid->loads_in_bulk = cut_into_vectors(grid->x, tensors, config, size);
    grid->stores_in_bulk = cut_into_vectors(grid->y, tensors, config, size);
    return end;
}
