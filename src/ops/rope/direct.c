#include "ops/rope/gather.h"
#include "ops/rope/tuning.h"

/* Blocks of several tokens idle at the end of each line, so lines shorter than this are joined. */
enum { LINE_BLOCKS = 16 };

static const uint32_t plain_places = RL_USES_OFFSET | RL_USES_IDS;
static const uint32_t counted_places = RL_USES_OFFSETS | RL_USES_BOUNDARIES | RL_USES_RANKS;
static const uint32_t of_tables = RL_USES_F32_ANGLES | RL_USES_TABLES | RL_USES_TOKEN_TABLES;
static const uint32_t of_axes =
    RL_USES_AXES | RL_USES_SECTION_HALVES | RL_USES_GRID | RL_USES_FRACTIONS;
static const uint32_t of_mixing = RL_USES_MIXED_AXES | RL_USES_HEAD_ANGLES | RL_USES_XPOS;

static uint64_t element_address(const void *data, rl_dtype dtype) {
    return (uintptr_t)data >> __builtin_ctz((unsigned)rl_size_of(dtype));
}

static uint64_t edges_of(const void *data, rl_dtype dtype, const int64_t *strides) {
    return element_address(data, dtype) | (strides[RL_CHANNEL] != 1) |
           (uint64_t)(strides[RL_BATCH] | strides[RL_SEQ] | strides[RL_HEAD]);
}

int32_t rl_direct_widest(const rl_rope_problem *problem) {
    const rl_rope_slice slice = problem->slice;
    const int32_t *ends = problem->axes.run_ends;
    uint64_t edges = (uint64_t)(slice.offset | slice.pairs | rl_passing_channels(problem) |
                                ends[0] | ends[1] | ends[2]);
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && problem->operand[i].heads; i++) {
        const rl_rope_operand *operand = &problem->operand[i];
        edges |= edges_of(operand->x, problem->dtype, operand->x_strides) |
                 edges_of(operand->y, problem->dtype, operand->y_strides);
    }
    return (int32_t)rl_lowest_bit(edges |
                                  (uint64_t)(RL_WIDEST_VECTOR_BYTES / rl_size_of(problem->dtype)));
}

static bool has_vectors(const rl_rope_table *table, rl_dtype dtype, int32_t width) {
    const uint64_t rows =
        element_address(table->data, dtype) | (uint64_t)(table->batch_stride | table->row_stride);
    const int32_t needed = (int32_t)rl_min(width, RL_WIDEST_VECTOR_BYTES / rl_size_of(dtype));
    return table->column_stride == 1 && rl_lowest_bit(rows | (uint64_t)needed) == needed;
}

static rl_angle_path path_of_tables(const rl_rope_problem *problem, uint32_t uses, int32_t width) {
    const rl_rope_angles *angles = &problem->angles;
    const bool has_sines = angles->source == RL_FROM_COS_SIN;
    if (width > 1 && !(uses & ~of_tables) &&
        (angles->source == RL_FROM_F32_PRODUCT ||
         (has_vectors(&angles->cos, angles->table_dtype, width) &&
          (!has_sines || has_vectors(&angles->sin, angles->table_dtype, width)))))
        return has_sines ? RL_PATH_COS_SIN : RL_PATH_F32_ANGLES;
    return !(uses & ~(of_tables | of_axes)) && rl_can_gather(problem) ? RL_PATH_GATHERED
                                                                      : RL_PATH_NONE;
}

static bool seeks_positions(const rl_rope_problem *problem) {
    const rl_rope_places *places = &problem->positions;
    const int64_t reach =
        problem->batch * places->ids_batch_stride + problem->seq * places->ids.stride;
    return problem->uses & counted_places || reach > UINT32_MAX / (int64_t)sizeof(int64_t);
}

rl_angle_path rl_direct_path(const rl_rope_problem *problem, int32_t width) {
    const uint32_t uses = problem->uses & ~(plain_places | counted_places);
    if (problem->angles.source != RL_FROM_TURNS)
        return path_of_tables(problem, uses, width);
    if (!uses)
        return seeks_positions(problem) ? RL_PATH_SOUGHT_TURNS : RL_PATH_TURNS;
    if (!(uses & ~of_axes) && width > 1)
        return RL_PATH_AXES;
    return uses & ~(of_axes | of_mixing) ? RL_PATH_NONE : RL_PATH_MIXED;
}

/* False where a line's step, or an offset within it, has more than 32 bits. */
static bool describe_side(rl_direct_side *side, const rl_lines *lines, const void *data,
                          rl_dtype dtype, const int64_t *strides, int64_t heads, int64_t channels) {
    const int64_t size = rl_size_of(dtype), token = strides[lines->along] * size;
    const int64_t line = lines->count > 1 ? strides[lines->across] * size : 0;
    const int64_t head = strides[RL_HEAD] * size, channel = strides[RL_CHANNEL] * size;
    *side = (rl_direct_side){(char *)data, (uint32_t)token, (uint32_t)line, (uint32_t)head,
                             (uint32_t)channel};
    const int64_t last =
        (lines->tokens - 1) * token + (heads - 1) * head + (channels - 1) * channel;
    return (line | last) <= UINT32_MAX;
}

/* Gives the count of lanes; 0 where channels pass through on both sides of the slice. */
static uint32_t place_lanes(rl_direct_grid *grid, const rl_rope_problem *problem, uint32_t width) {
    const uint32_t first = (uint32_t)problem->slice.offset, pairs = (uint32_t)problem->slice.pairs;
    const uint32_t passing = (uint32_t)rl_passing_channels(problem), vectors = passing / width;
    grid->pairs = pairs;
    grid->rotating = first;
    /* An odd vector out is copied twice, which costs less than a branch in every thread. */
    grid->passing[0] = (first ? 0 : 2 * pairs) - pairs;
    grid->passing[1] = grid->passing[0] + vectors / 2 * width;
    return first && first < passing ? 0 : pairs / width + (vectors + 1) / 2;
}

static uint8_t describe_positions(rl_direct_grid *grid, const rl_rope_problem *problem) {
    const rl_rope_places *places = &problem->positions;
    const rl_lines *lines = &grid->lines;
    const int64_t id_bytes = places->ids.dtype == RL_I64 ? 8 : 4;
    int64_t steps[] = {[RL_BATCH] = 0, [RL_SEQ] = 1};
    grid->origin = (uint64_t)places->offset;
    if (places->ids.data) {
        grid->origin = (uintptr_t)places->ids.data;
        steps[RL_BATCH] = places->ids_batch_stride * id_bytes;
        steps[RL_SEQ] = places->ids.stride * id_bytes;
    }
    const int64_t folded = lines->fold.divisor < lines->tokens ? lines->fold.divisor : 0;
    grid->token_step = (uint32_t)steps[lines->along];
    grid->line_step = (uint32_t)(steps[lines->across] - folded * steps[lines->along]);
    grid->fold_multiplier = lines->fold.multiplier, grid->fold_shift = (uint8_t)lines->fold.shift;
    return !places->ids.data ? RL_POSITION_COUNTED
           : id_bytes == 8   ? RL_POSITION_I64
                             : RL_POSITION_I32;
}

/* Gives the groups of heads of both tensors. */
static uint32_t group_heads(rl_direct_plan *plan, const rl_rope_problem *problem) {
    const int32_t heads = plan->heads, shift = __builtin_ctz((unsigned)heads);
    uint32_t all = 0;
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS; i++) {
        const int32_t own = problem->operand[i].heads, groups = (own + heads - 1) >> shift;
        plan->grid.heads[i] = own;
        plan->grid.q_groups = all;
        all += (uint32_t)groups;
    }
    return all;
}

/* False where the grid would be too large. */
static bool shape_blocks(rl_direct_plan *plan, const rl_rope_problem *problem, uint32_t groups,
                         uint32_t rows, int64_t enough_tokens) {
    rl_direct_grid *grid = &plan->grid;
    grid->lines = rl_lines_of(problem, enough_tokens);
    grid->heads_are_inner = rl_heads_are_inner(problem, &grid->lines);
    const uint32_t inner = grid->heads_are_inner ? groups : grid->lines.tokens;
    const uint32_t outer = grid->heads_are_inner ? grid->lines.tokens : groups;
    grid->inner_count = inner, grid->outer_count = outer;
    plan->blocks[0] = (inner + rows - 1) / rows;
    plan->threads[1] = (inner + plan->blocks[0] - 1) / plan->blocks[0];
    plan->threads[2] =
        (uint32_t)rl_max(1, rl_min(rl_min(rows / plan->threads[1], RL_MAX_BLOCK_Z), outer));
    plan->blocks[1] = (outer + plan->threads[2] - 1) / plan->threads[2];
    plan->blocks[2] = grid->lines.count;
    return (plan->blocks[1] | plan->blocks[2]) <= RL_MAX_GRID_YZ;
}

bool rl_direct_plan_make(rl_direct_plan *plan, const rl_rope_problem *problem,
                         const rl_rope_config *config) {
    const rl_rope_slice slice = problem->slice;
    const int32_t width = config->vector_bytes / rl_size_of(problem->dtype);
    const float amplitude = problem->angles.amplitude;
    *plan = (rl_direct_plan){.grid = {.is_interleaved = slice.interleaved,
                                      .has_runs = problem->uses & RL_USES_SECTION_HALVES,
                                      .overlap = config->overlap != 0,
                                      .turns = problem->angles.turns,
                                      .cos_scale = amplitude,
                                      .sin_scale = problem->backward ? -amplitude : amplitude},
                             .width = width,
                             .heads = config->heads_per_thread,
                             .path = rl_direct_path(problem, width)};
    if (plan->path == RL_PATH_TURNS && config->overlap)
        plan->path = RL_PATH_OVERLAPPED_TURNS;
    rl_direct_grid *grid = &plan->grid;
    plan->threads[0] = place_lanes(grid, problem, (uint32_t)width);
    const uint32_t rows = plan->threads[0] ? (uint32_t)config->block_size / plan->threads[0] : 0;
    const uint32_t groups = group_heads(plan, problem);
    const int32_t most_heads = rl_direct_heads_allowed(problem, config->vector_bytes);
    if (plan->path == RL_PATH_NONE || !rl_path_takes(plan->path, width) ||
        plan->heads > most_heads || !rows || !groups || !problem->batch || !problem->seq)
        return false;
    const int64_t enough = rows >= 2 * groups ? (int64_t)LINE_BLOCKS * (rows / groups) : 0;
    if (!shape_blocks(plan, problem, groups, rows, enough) &&
        !shape_blocks(plan, problem, groups, rows, 0))
        return false;
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && problem->operand[i].heads; i++) {
        const rl_rope_operand *from = &problem->operand[i];
        rl_direct_operand *to = &grid->operand[i];
        if (!describe_side(&to->x, &grid->lines, from->x, problem->dtype, from->x_strides,
                           from->heads, slice.head_dim) ||
            !describe_side(&to->y, &grid->lines, from->y, problem->dtype, from->y_strides,
                           from->heads, slice.head_dim))
            return false;
    }
    const bool seeks = plan->path >= RL_PATH_AXES || seeks_positions(problem);
    grid->positions = seeks ? RL_POSITION_SOUGHT : describe_positions(grid, problem);
    const int64_t warps =
        rl_ceil_div((int64_t)plan->threads[0] * plan->threads[1] * plan->threads[2], RL_WARP);
    if (!rl_path_parks(plan->path, config->vector_bytes))
        return true;
    plan->shared_bytes = (uint32_t)(warps * RL_WARP * 2 * plan->heads * config->vector_bytes);
    if (grid->heads_are_inner && !rl_splits_sectors(problem)) /* there it loses 1 to 3% */
        grid->ahead = rl_ahead_of(problem, &grid->lines,
                                  (int64_t)plan->blocks[0] * plan->blocks[1] * plan->blocks[2]);
    grid->looks_ahead = grid->ahead.blocks > 0;
    return true;
}
