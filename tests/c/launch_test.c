/* The fused GPU kernels' launch plans. */
#include "made_up_problems.h"

#include <stdio.h>
#include <stdlib.h>

static void test_widths(void) {
    const rl_rope_problem dense = large_problem(RL_BF16, bshd, bshd);
    rl_rope_problem problem = large_problem(RL_F32, bhsd, sbhd);
    assert(rl_direct_widest(&dense) == 8 && rl_direct_widest(&problem) == 4);
    for (int32_t width = 1; width <= 8; width *= 2) {
        for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS; i++) {
            problem = dense, problem.operand[i].x = address(2 * width);
            assert(rl_direct_widest(&problem) == width);
            problem = dense, problem.operand[i].y = address(2 * width);
            assert(rl_direct_widest(&problem) == width);
            for (int32_t axis = RL_BATCH; axis <= RL_HEAD; axis++) {
                problem = dense, problem.operand[i].x_strides[axis] += width;
                assert(rl_direct_widest(&problem) == width);
                problem = dense, problem.operand[i].y_strides[axis] += width;
                assert(rl_direct_widest(&problem) == width);
            }
        }
        problem = dense, problem.slice.pairs = 32 + width;
        assert(rl_direct_widest(&problem) == width);
        problem.slice.pairs = 32, problem.slice.offset = width;
        assert(rl_direct_widest(&problem) == width);
    }
    for (int64_t stride = 0; stride <= 2; stride += 2) {
        problem = dense, problem.operand[1].x_strides[RL_CHANNEL] = stride;
        assert(rl_direct_widest(&problem) == 1);
    }
}

static void test_swapped_sides(void) {
    for (int32_t sides = 1; sides <= 3; sides++) {
        const bool x = sides & 1, y = sides & 2;
        const rl_rope_problem problem =
            large_problem(RL_F16, x ? swapped : bshd, y ? swapped : bshd);
        const rl_fused_plan plan = plan_of(&problem);
        assert(plan.kernel == RL_KERNEL_STAGED && plan.staged.grid.transposes == (x != y));
        assert(plan.staged.grid.loads_in_bulk && plan.staged.grid.stores_in_bulk);
    }
}

static void test_angle_paths(void) {
    rl_rope_problem problem = large_problem(RL_BF16, bshd, bshd);
    const rl_rope_table table = {address(0), 0, 128, 1};
    const struct {
        uint32_t uses;
        rl_angle_path path;
    } exact[] = {{RL_USES_IDS, RL_PATH_TURNS},
                 {RL_USES_BOUNDARIES, RL_PATH_SOUGHT_TURNS},
                 {RL_USES_AXES | RL_USES_GRID, RL_PATH_AXES},
                 {RL_USES_FRACTIONS, RL_PATH_AXES},
                 {RL_USES_XPOS, RL_PATH_MIXED},
                 {UINT32_C(1) << 31, RL_PATH_NONE}};
    for (size_t i = 0; i < sizeof exact / sizeof *exact; i++) {
        problem.uses = exact[i].uses;
        assert(rl_direct_path(&problem, 4) == exact[i].path);
    }
    problem.uses = 0;
    problem.angles.source = RL_FROM_F32_PRODUCT;
    assert(rl_direct_path(&problem, 4) == RL_PATH_F32_ANGLES);
    problem.angles = (rl_rope_angles){.source = RL_FROM_ANGLE_TABLE, .cos = table, .rows = 9};
    assert(rl_direct_path(&problem, 4) == RL_PATH_F32_ANGLES);

    const rl_rope_table awkward[] = {
        {address(4), 0, 128, 1}, {address(0), 0, 130, 1}, {address(0), 0, 256, 2}};
    for (size_t i = 0; i < sizeof awkward / sizeof *awkward; i++) {
        problem.angles.cos = awkward[i];
        assert(rl_direct_path(&problem, 4) == RL_PATH_GATHERED);
    }
}

static const char *kernel_of(const rl_rope_problem *problem, rl_rope_config config) {
    rl_fused_plan plan;
    const rl_status status = rl_fused_plan_make(&plan, problem, &config, MULTIPROCESSORS);
    return status == RL_OK ? rl_fused_kernel_name(&plan) : "refused";
}

static void test_choice_of_kernel(void) {
    const rl_rope_problem dense = large_problem(RL_BF16, bshd, bshd);
    rl_rope_problem awkward = dense, middle = dense, unknown = dense, vast = dense;
    awkward.slice.pairs = 9;
    middle.slice.pairs = middle.slice.offset = 32;
    unknown.uses = UINT32_C(1) << 31; /* a feature that the direct kernel has never heard of */
    vast.operand[1].x_strides[RL_SEQ] = INT64_C(1) << 31;
    const rl_rope_problem few_tokens =
        make_problem((shape){1, 2, {32, 8}, awkward.slice}, RL_BF16, bshd, bshd);
    const rl_rope_problem long_rows =
        make_problem((shape){1, 2, {1}, {1 << 16, 0, 1 << 15, false}}, RL_F32, bshd, bshd);
    const struct {
        const rl_rope_problem *problem;
        rl_rope_config config;
        const char *kernel;
    } rows[] = {{&dense, {0}, "direct"},
                {&dense, {.heads_per_thread = 8}, "bulk"},
                {&dense, {.stage_bytes = 4096}, "bulk"},
                {&dense, {.stage_bytes = 4096, .no_bulk = 1}, "staged"},
                {&dense, {.stage_bytes = 4096, .vector_bytes = 8}, "staged"},
                {&awkward, {0}, "bulk"},
                {&awkward, {.vector_bytes = 2}, "direct"},
                {&few_tokens, {0}, "direct"},
                {&middle, {0}, "bulk"},
                {&unknown, {0}, "bulk"},
                {&vast, {0}, "bulk"},
                {&long_rows, {0}, "naive"},
                {&long_rows, {.stage_bytes = 4096}, "refused"}};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        assert(strcmp(kernel_of(rows[i].problem, rows[i].config), rows[i].kernel) == 0);
}

static void test_refusals(void) {
    rl_rope_problem problem = large_problem(RL_F32, bshd, bshd);
    problem.operand[0].x = address(8);
    const struct {
        rl_rope_config config;
        rl_status status;
    } rows[] = {{{.vector_bytes = 2}, RL_ERROR_ARGUMENT},
                {{.vector_bytes = 12}, RL_ERROR_ARGUMENT},
                {{.vector_bytes = 16}, RL_ERROR_UNSUPPORTED},
                {{.heads_per_thread = 3}, RL_ERROR_ARGUMENT},
                {{.heads_per_thread = 64}, RL_ERROR_ARGUMENT},
                {{.block_size = 48}, RL_ERROR_ARGUMENT},
                {{.block_size = 2 * RL_MAX_BLOCK_SIZE}, RL_ERROR_ARGUMENT},
                {{.stage_bytes = 2 * RL_MAX_STAGE_BYTES}, RL_ERROR_ARGUMENT},
                {{.threads = 1}, RL_ERROR_ARGUMENT}};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        rl_fused_plan plan;
        const rl_status status =
            rl_fused_plan_make(&plan, &problem, &rows[i].config, MULTIPROCESSORS);
        assert(status == rows[i].status && strstr(rl_last_error(), "config."));
    }
}

static void test_batch_as_heads(void) {
    const rl_rope_slice slice = {16, 0, 8, false};
    rl_rope_problem plain = make_problem((shape){5, 3, {1, 1}, slice}, RL_F16, bshd, sbhd);
    rl_rope_problem folded = plain;
    rl_treat_batch_as_heads(&folded);
    assert(folded.batch == 1);
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS; i++) {
        const rl_rope_operand *before = &plain.operand[i], *after = &folded.operand[i];
        assert(after->heads == 5);
        assert(rl_row_offset(after->x_strides, 0, 2, 4) ==
               rl_row_offset(before->x_strides, 4, 2, 0));
        assert(rl_row_offset(after->y_strides, 0, 2, 4) ==
               rl_row_offset(before->y_strides, 4, 2, 0));
    }

    /* Heads share their angles, so sequences that differ in theirs must stay sequences. */
    rl_rope_problem kept[] = {plain, plain, plain};
    kept[0].uses = RL_USES_IDS;
    kept[0].positions.ids_batch_stride = 3;
    kept[1].uses = RL_USES_TOKEN_TABLES;
    kept[2].operand[1].heads = 2;
    for (size_t i = 0; i < sizeof kept / sizeof *kept; i++) {
        rl_treat_batch_as_heads(&kept[i]);
        assert(kept[i].batch == 5 && kept[i].operand[0].heads == 1);
    }
}

static void test_direct_positions(void) {
    rl_rope_problem problem = large_problem(RL_BF16, sbhd, sbhd);
    rl_direct_grid grid = plan_of(&problem).direct.grid;
    assert(grid.positions == RL_POSITION_COUNTED && grid.token_step == 0 && grid.line_step == 1);

    problem.uses = RL_USES_IDS;
    problem.positions.ids = (rl_integers){address(0), 1, RL_I64};
    problem.positions.ids_batch_stride = problem.seq;
    grid = plan_of(&problem).direct.grid;
    assert(grid.positions == RL_POSITION_I64 && grid.origin == (uintptr_t)address(0));
    assert(grid.token_step == 8 * 4096 && grid.line_step == 8);

    /* The plainest kernel has no wait in it. */
    rl_fused_plan plan;
    const rl_status status =
        rl_fused_plan_make(&plan, &problem, &(rl_rope_config){.overlap = 1}, MULTIPROCESSORS);
    assert(status == RL_OK && plan.direct.path == RL_PATH_OVERLAPPED_TURNS &&
           plan.direct.grid.overlap);

    problem.positions.ids_batch_stride = INT64_C(1) << 30;
    assert(plan_of(&problem).direct.grid.positions == RL_POSITION_SOUGHT);
}

/* Gives the bytes that the blocks fetch ahead, having checked that they lie in order in Q or K. */
static int64_t bytes_fetched_ahead(const rl_rope_problem *problem) {
    const rl_rope_config config = {.stage_bytes = 4096};
    rl_fused_plan plan;
    const rl_status status = rl_fused_plan_make(&plan, problem, &config, MULTIPROCESSORS);
    const rl_ahead *ahead = &plan.staged.grid.ahead;
    assert(status == RL_OK && ahead->blocks < plan.staged.blocks);
    int64_t fetched = 0;
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS; i++) {
        uintptr_t next = (uintptr_t)problem->operand[i].x;
        const uintptr_t end = next + (uintptr_t)problem->batch * (uintptr_t)problem->seq *
                                         (uintptr_t)problem->operand[i].heads *
                                         (uintptr_t)problem->slice.head_dim * 2;
        for (uint32_t block = 0; block < ahead->blocks; block++) {
            const rl_stretch stretch = rl_stretch_ahead(ahead, i, block);
            const uintptr_t start = (uintptr_t)stretch.start;
            assert(!stretch.bytes || (start >= next && start + stretch.bytes <= end &&
                                      start % RL_CACHE_LINE_BYTES == 0));
            next = start + stretch.bytes;
            fetched += stretch.bytes;
        }
    }
    return fetched;
}

static void test_looking_ahead(void) {
    for (int32_t heads = 1; heads < 40; heads += 3) {
        const shape shape = {7, 20011, {heads, heads / 5}, {72, 0, 18, false}};
        const int64_t bytes = INT64_C(7) * 20011 * (heads + heads / 5) * 72 * 2;
        rl_rope_problem problem = make_problem(shape, RL_BF16, sbhd, sbhd);
        problem.operand[0].x = address(2 * heads % 64);
        assert(llabs(bytes - RL_AHEAD_BYTES - bytes_fetched_ahead(&problem)) < RL_AHEAD_BYTES / 50);
        problem.inplace = true; /* which reads only the slice */
        assert(bytes_fetched_ahead(&problem) == 0);
        problem = make_problem(shape, RL_BF16, sbhd, bshd); /* blocks follow the output */
        assert(bytes_fetched_ahead(&problem) == 0);
    }
}

/* Users start from what `rope:config` reports, so giving it back must change nothing. */
static void test_config_round_trip(void) {
    for (int32_t tokens = 1; tokens <= 65536; tokens *= 2)
        for (int32_t heads = 1; heads <= 40; heads += 3)
            for (int32_t pairs = 1; pairs <= 256; pairs++) {
                const shape shape = {1, tokens, {heads}, {2 * pairs, 0, pairs, false}};
                const rl_rope_problem problem = make_problem(shape, RL_BF16, bshd, bshd);
                const rl_fused_plan plan = plan_of(&problem);
                rl_fused_plan again;
                const rl_status status =
                    rl_fused_plan_make(&again, &problem, &plan.config, MULTIPROCESSORS);
                assert(status == RL_OK && again.kernel == plan.kernel);
                assert(memcmp(&again.config, &plan.config, sizeof plan.config) == 0);
            }
}

/* `rope:config` plans them, though nothing is launched. */
static void test_empty_problems(void) {
    const rl_rope_slice slice = {128, 0, 64, false};
    const shape shapes[] = {
        {0, 5, {4}, slice}, {5, 0, {4, 2}, slice}, {0, 0, {1}, slice}, {2, 3, {0}, slice}};
    const int32_t *orders[] = {bshd, sbhd, bhsd, swapped};
    for (size_t i = 0; i < 4 * sizeof shapes / sizeof *shapes; i++) {
        const rl_rope_problem problem =
            make_problem(shapes[i / 4], RL_BF16, orders[i % 4], orders[i % 4]);
        assert(plan_of(&problem).config.heads_per_thread > 0);
    }
}

int main(void) {
    test_empty_problems();
    test_direct_positions();
    test_config_round_trip();
    test_looking_ahead();
    test_widths();
    test_swapped_sides();
    test_angle_paths();
    test_choice_of_kernel();
    test_refusals();
    test_batch_as_heads();
    puts("launch plans: ok");
    return 0;
}
