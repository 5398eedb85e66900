/* Runs the staged GPU kernel's steps on the CPU, block by block, on drawn problems. All but its
 * barriers and copy instructions are the kernel's own code. An argument sets the count of cases. */
#include "ops/rope/call.h"
#include "ops/rope/launch.h"
#include "ops/rope/staged_seat.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t state;
static int32_t seed;

#define CHECK(call)                                                                                \
    ((call) == RL_OK ? (void)0 : (fprintf(stderr, "seed %d: %s\n", seed, rl_last_error()), abort()))

static int32_t below(int64_t limit) {
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (int32_t)((state >> 33) % (uint64_t)limit);
}

static double between(double low, double high) {
    return low + (high - low) * below(1 << 30) / (1 << 30);
}

/* ---- The kernel ---- */

/* Gives the bytes. */
static uint32_t transfer(char *in_tile, char *in_tensor, uint32_t bytes, uint32_t alignment,
                         bool loads) {
    assert(bytes > 0 && ((uintptr_t)in_tensor | (uintptr_t)in_tile | bytes) % alignment == 0);
    memcpy(loads ? in_tile : in_tensor, loads ? in_tensor : in_tile, bytes);
    return bytes;
}

static void copy_tile(const rl_staged_grid *grid, const rl_tile *tile, char *rows, bool loads) {
    const bool bulk = loads ? grid->loads_in_bulk : grid->stores_in_bulk;
    uint32_t bytes = 0;
    for (int32_t tensor = 0; tensor < RL_ROPE_MAX_TENSORS; tensor++) {
        if (!tile->heads[tensor])
            continue;
        const rl_staged_side *side = loads ? &grid->x[tensor] : &grid->y[tensor];
        const rl_box_copy copy = rl_box_copy_of(grid, side, tile, tensor);
        const uint32_t width = side->vector_bytes;
        char *box = rows + side->box.start;
        assert(side->box.start + side->vector_count * width <= grid->sites_offset);
        for (int64_t i = 0; bulk && i < copy.count[1]; i++)
            bytes += transfer(box + i * side->level[0].count, copy.start + i * side->step[1],
                              copy.count[0], RL_WIDEST_VECTOR_BYTES, loads);
        for (uint32_t i = 0; !bulk && i < side->vector_count; i++) {
            char *in_tensor;
            if (rl_find_vector(&in_tensor, side, &copy, i))
                bytes += transfer(box + (size_t)i * width, in_tensor, width, width, loads);
        }
    }
    /* A barrier that expects any other count would wait for ever. */
    assert(bytes == rl_tile_bytes(grid, tile));
}

static void transpose(const rl_staged_grid *grid, const rl_tile *tile, char *rows, uint32_t size) {
    for (int32_t tensor = 0; tensor < RL_ROPE_MAX_TENSORS; tensor++)
        for (uint32_t i = 0; i < tile->tokens * grid->channels.divisor; i++) {
            const rl_column column = rl_column_at(grid, tensor, size, i);
            for (uint32_t turn = 0; turn < tile->heads[tensor]; turn++) {
                const size_t head = turn ^ column.swizzle;
                memcpy(rows + column.to + head * grid->y[tensor].box.head,
                       rows + column.from + head * grid->x[tensor].box.head, size);
            }
        }
}

static void rotate(char *u_at, char *v_at, rl_dtype dtype, rl_matrix matrix, int32_t exponent) {
    float u = rl_load_f32(u_at, dtype, 0), v = rl_load_f32(v_at, dtype, 0);
    rl_rotate_pair(matrix, &u, &v);
    rl_store_f32(u_at, dtype, 0, ldexpf(u, exponent));
    rl_store_f32(v_at, dtype, 0, ldexpf(v, exponent));
}

static void run_seat(const rl_rope_problem *problem, const rl_staged_plan *plan,
                     const rl_tile *tile, char *rows, uint32_t index) {
    const rl_staged_grid *grid = &plan->grid;
    const rl_site *sites = (rl_site *)(rows + grid->sites_offset);
    const rl_staged_seat seat = rl_take_seat(problem, grid, tile, plan->angles, index);
    for (uint32_t token = seat.token; token < tile->tokens;) {
        const rl_rotations all =
            rl_rotations_of(problem, grid, tile, sites, &seat, token, plan->angles, problem->dtype,
                            plan->tokens_at_once);
        for (int32_t k = 0; k < plan->tokens_at_once; k++, token += grid->token_slots)
            for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && all.applies[k]; i++) {
                rl_seat_walk walk = rl_walk_of(grid, tile, &seat, token, i);
                for (; walk.at < walk.end; walk.at += walk.step) {
                    char *u = rows + (walk.at ^ walk.swizzle);
                    rotate(u, u + walk.partner, problem->dtype,
                           all.matrix[plan->angles == RL_STAGED_ANY ? i : k], all.exponent[i]);
                }
            }
    }
}

static void run_block(const rl_rope_problem *problem, const rl_staged_plan *plan, uint32_t block) {
    const rl_staged_grid *grid = &plan->grid;
    const rl_tile tile = rl_tile_of(grid, block);
    char *rows = malloc(plan->shared_bytes);
    assert(rows && plan->shared_bytes <= 47 * 1024);
    memset(rows, 0xff, plan->shared_bytes);
    rl_site *sites = (rl_site *)(rows + grid->sites_offset);
    assert(grid->sites_offset + tile.tokens * sizeof *sites <= plan->shared_bytes);
    copy_tile(grid, &tile, rows, true);
    if (grid->transposes)
        transpose(grid, &tile, rows, (uint32_t)rl_size_of(problem->dtype));
    for (uint32_t token = 0; token < tile.tokens; token++)
        sites[token] = rl_tile_site(problem, grid, &tile, token);
    for (uint32_t i = 0; i < grid->seats + RL_WARP; i++) /* with some threads that have none */
        run_seat(problem, plan, &tile, rows, i);
    copy_tile(grid, &tile, rows, false);
    free(rows);
}

/* ---- Drawn problems ---- */

enum { MOST_BUFFERS = 16 };

typedef struct buffer {
    rl_tensor view;
    char *memory;
    size_t bytes;
} buffer;

static buffer buffers[MOST_BUFFERS];
static int32_t buffer_count;
static bool swaps; /* channels need not be innermost, even in a tidy tensor */

/* In a drawn order of dimensions, with drawn gaps, inside memory that is drawn too. */
static rl_tensor *draw_tensor(int32_t ndim, const int64_t *shape, rl_dtype dtype, double low,
                              double high, int32_t untidiness) {
    int32_t order[] = {0, 1, 2, 3};
    for (int32_t i = ndim - (untidiness > 2 || swaps ? 1 : 2); i > 0 && untidiness > 0; i--) {
        const int32_t other = below(i + 1), kept = order[i];
        order[i] = order[other], order[other] = kept;
    }
    const int64_t unit = untidiness > 2 ? 1 : 8, shift = untidiness > 1 ? below(3) * unit : 0;
    int64_t strides[4], reach = 1;
    for (int32_t i = ndim - 1; i >= 0; i--) {
        strides[order[i]] = reach;
        reach = reach * shape[order[i]] + (untidiness > 1 ? below(2) * unit : 0);
    }
    buffer *made = &buffers[buffer_count++];
    made->bytes = (size_t)((shift + reach) * rl_size_of(dtype));
    made->memory = malloc(made->bytes);
    assert(made->memory);
    for (int64_t i = 0; i < shift + reach; i++)
        rl_store_f64(made->memory, dtype, i, between(low, high));
    CHECK(rl_tensor_wrap(&made->view, made->memory + shift * rl_size_of(dtype), ndim, shape,
                         strides, dtype, RL_CPU));
    return &made->view;
}

static rl_rope_options draw_plan(int64_t heads, rl_dtype dtype) {
    const int64_t pairs = below(2) ? 4 * (1 + below(5)) : 1 + below(20);
    rl_rope_options plan = {.rotary_dim = 2 * pairs, .pairing = below(2), .angles = !below(6)};
    plan.rotary_offset = below(3) ? 0 : below(9);
    plan.head_dim = plan.rotary_offset + 2 * pairs + (below(3) ? 0 : below(9));
    plan.head_dim += below(4) ? -plan.head_dim & 7 : 0;
    const rl_dtype table_dtype = below(2) ? RL_F32 : dtype;
    const int64_t table[] = {600, below(2) ? pairs : 2 * pairs};
    switch (below(7)) {
    case 0:
        plan.inv_freq = draw_tensor(3, (int64_t[]){1 + below(4), below(2) ? heads : 1, pairs},
                                    RL_F64, -2, 2, 0);
        return plan;
    case 1: plan.xpos_scale_base = below(2) ? 64 : -2, plan.xpos_center = 20; return plan;
    case 2:
        plan.angles = RL_ANGLES_EXACT;
        plan.freqs = draw_tensor(2, (int64_t[]){600, 2 * pairs}, table_dtype, -9, 9, below(4));
        break;
    case 3:
        plan.angles = RL_ANGLES_EXACT;
        plan.cos = draw_tensor(2, table, table_dtype, -1, 1, below(2) * 3);
        plan.sin = draw_tensor(2, table, table_dtype, -1, 1, 0);
        break;
    default: break;
    }
    plan.section_count = below(5);
    int64_t counts[RL_ROPE_MAX_AXES] = {0};
    for (int64_t i = 0; i < pairs && plan.section_count; i++)
        counts[below(plan.section_count)]++;
    memcpy(plan.sections, counts, sizeof plan.sections);
    plan.fourth_section = counts[3];
    plan.pairing = plan.section_count && !below(3) ? RL_PAIRING_SECTION_HALF : plan.pairing;
    return plan;
}

static void draw_places(rl_rope_call *call, rl_rope_grid *grid, const rl_rope_options *plan,
                        int32_t axes, const int64_t *shape) {
    const bool has_table = plan->freqs || plan->cos, whole = has_table || below(2);
    const bool has_axes = plan->inv_freq || plan->section_count;
    const int64_t sizes[] = {axes, below(3) ? shape[0] : 1, shape[1]};
    switch (below(4)) {
    case 0: call->offset = below(50); break;
    case 1: call->offsets = draw_tensor(1, shape, RL_I32, 0, 50, 0); break;
    case 2:
        call->positions = draw_tensor(2 + has_axes, sizes + !has_axes, whole ? RL_I64 : RL_F32,
                                      has_table ? 0 : -90, 90, below(4));
        break;
    default:
        *grid = (rl_rope_grid){.ndim = 2, .prefix = below(shape[1])};
        grid->shape[0] = 1 + below(shape[1] - grid->prefix);
        grid->shape[1] = (shape[1] - grid->prefix) / grid->shape[0];
        for (int32_t axis = 0; axis < axes; axis++) {
            grid->axes[axis] = below(2);
            grid->start[axis] = whole ? below(9) : between(-9, 9);
            grid->step[axis] = whole ? below(3) : between(-1, 1);
        }
        call->grid = grid;
    }
}

/* The same view of a copy of the memory. */
static rl_tensor *twin_of(const rl_tensor *view) {
    const buffer *from = (const buffer *)view;
    buffer *made = &buffers[buffer_count++];
    *made = *from;
    made->memory = malloc(from->bytes);
    assert(made->memory);
    memcpy(made->memory, from->memory, from->bytes);
    made->view.data = made->memory + ((char *)view->data - from->memory);
    return &made->view;
}

static void judge(rl_rope_options options, rl_rope_call call, int32_t i, const rl_tensor *before) {
    const rl_tensor *written = call.inplace ? call.x[i] : call.y[i];
    call.x[0] = call.inplace ? before : call.x[i];
    call.y[0] = written;
    call.x[1] = call.y[1] = NULL;
    options.xpos_scale_base *= i ? -1 : 1;
    rl_rope *rope;
    rl_verdict verdict;
    CHECK(rl_rope_create(&rope, &options));
    CHECK(rl_rope_check(rope, &call, &(rl_tolerance){0}, NULL, &verdict));
    rl_rope_destroy(rope);
    CHECK(rl_tensor_copy(before, written));
    const buffer *a = (const buffer *)before, *b = (const buffer *)written;
    if (verdict.mismatches || memcmp(a->memory, b->memory, a->bytes) != 0) {
        fprintf(stderr, "seed %d: %s\n", seed, verdict.mismatches ? "wrong" : "a stray write");
        abort();
    }
}

/* Returns whether it used bulk copies. */
static bool run_case(void) {
    const int64_t heads = below(8) ? 1 + below(below(3) ? 5 : 40) : 8 * (1 + below(9));
    swaps = !below(4);
    const rl_dtype dtype = (rl_dtype[]){RL_F32, RL_F16, RL_BF16}[below(3)];
    const rl_rope_options options = draw_plan(heads, dtype);
    int64_t shape[] = {1 + below(3), 1 + below(heads < 3 ? 200 : 12), heads, options.head_dim};
    rl_rope *rope;
    rl_rope_grid grid;
    rl_rope_call call = {.inplace = !below(3), .backward = below(2)};
    CHECK(rl_rope_create(&rope, &options));
    draw_places(&call, &grid, &options, rl_rope_axis_count(rope), shape);
    const int32_t tensors = 1 + below(2), untidiness = below(1 + below(5)) % 4;
    const rl_tensor *before[RL_ROPE_MAX_TENSORS];
    for (int32_t i = 0; i < tensors; i++) {
        shape[RL_HEAD] = i && !options.inv_freq ? 1 + below(heads) : heads;
        call.x[i] = draw_tensor(4, shape, dtype, -1, 1, untidiness);
        call.y[i] = call.inplace ? NULL : draw_tensor(4, shape, dtype, 7, 8, untidiness);
        before[i] = twin_of(call.inplace ? call.x[i] : call.y[i]);
    }

    rl_report report = {0};
    rl_rope_problem problem;
    CHECK(rl_rope_validate(rope, &call));
    CHECK(rl_rope_describe(&problem, rope, &call));
    problem.report = &report;
    rl_treat_batch_as_heads(&problem);
    const rl_rope_config config = {.stage_bytes =
                                       1 + below(RL_MAX_STAGE_BYTES >> below(1 + below(9))),
                                   .heads_per_thread = (1 << below(7)) / 2,
                                   .block_size = RL_WARP * below(9),
                                   .vector_bytes = below(8) ? 0 : rl_size_of(dtype),
                                   .no_bulk = !below(4)};
    rl_fused_plan plan;
    CHECK(rl_fused_plan_make(&plan, &problem, &config, 132));
    assert(plan.kernel == RL_KERNEL_STAGED);
    for (int64_t block = 0; block < plan.staged.blocks; block++)
        run_block(&problem, &plan.staged, (uint32_t)block);
    CHECK(rl_report_take(&report, rl_rope_explain_finding));
    for (int32_t i = 0; i < tensors; i++)
        judge(options, call, i, before[i]);
    rl_rope_destroy(rope);
    while (buffer_count > 0)
        free(buffers[--buffer_count].memory);
    return plan.staged.grid.loads_in_bulk;
}

int main(int argc, char **argv) {
    const int32_t cases = argc > 1 ? (int32_t)strtol(argv[1], NULL, 10) : 2000;
    int32_t in_bulk = 0;
    for (seed = 1; seed <= cases; seed++) {
        state = (uint64_t)seed * UINT64_C(0x9e3779b97f4a7c15);
        in_bulk += run_case();
    }
    assert(in_bulk > cases / 10 && in_bulk < cases * 9 / 10);
    printf("staged kernel, %d cases, %d in bulk: ok\n", cases, in_bulk);
    return 0;
}
