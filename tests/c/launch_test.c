/* The fused GPU kernel's launch plans. */
#include "made_up_problems.h"

#include <stdio.h>

static void test_widths(void) {
    const rl_rope_problem dense = large_problem(RL_BF16, bshd, bshd);
    rl_rope_problem problem = large_problem(RL_F32, bhsd, sbhd);
    assert(plan_of(&dense).width == 8 && plan_of(&problem).width == 4);
    for (int32_t width = 1; width <= 8; width *= 2) {
        for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS; i++) {
            problem = dense, problem.operand[i].x = address(2 * width);
            assert(plan_of(&problem).width == width);
            problem = dense, problem.operand[i].y = address(2 * width);
            assert(plan_of(&problem).width == width);
            for (int32_t axis = RL_BATCH; axis <= RL_HEAD; axis++) {
                problem = dense, problem.operand[i].x_strides[axis] += width;
                assert(plan_of(&problem).width == width);
                problem = dense, problem.operand[i].y_strides[axis] += width;
                assert(plan_of(&problem).width == width);
            }
        }
        /* With more heads, such slices would be staged. */
        problem = dense, problem.slice.pairs = 32 + width;
        problem.operand[0].heads = 2;
        assert(plan_of(&problem).width == width);
        problem.slice.pairs = 32, problem.slice.offset = width;
        assert(plan_of(&problem).width == width);
    }
    for (int64_t stride = 0; stride <= 2; stride += 2) {
        problem = dense, problem.operand[1].x_strides[RL_CHANNEL] = stride;
        assert(plan_of(&problem).width == 1);
    }
}

static void test_swapped_sides(void) {
    for (int32_t sides = 1; sides <= 3; sides++) {
        const bool x = sides & 1, y = sides & 2;
        rl_rope_problem problem = large_problem(RL_F16, x ? swapped : bshd, y ? swapped : bshd);
        rl_fused_plan plan = plan_of(&problem);
        assert(plan.grid.x_swapped == x && plan.grid.y_swapped == y);
        assert(plan.width == 8 && plan.config.heads_per_thread == RL_SWAPPED_HEADS);

        problem.operand[1].x = address(2);
        plan = plan_of(&problem);
        assert(!plan.grid.x_swapped && !plan.grid.y_swapped && plan.width == 1);
    }
}

static void test_angle_paths(void) {
    rl_rope_problem problem = large_problem(RL_BF16, bshd, bshd);
    const rl_rope_table table = {address(0), 0, 128, 1};
    assert(plan_of(&problem).path == RL_PATH_TURNS);
    problem.angles.source = RL_FROM_F32_PRODUCT;
    assert(plan_of(&problem).path == RL_PATH_F32_ANGLES);
    problem.angles = (rl_rope_angles){.source = RL_FROM_ANGLE_TABLE, .cos = table};
    assert(plan_of(&problem).path == RL_PATH_F32_ANGLES);

    const rl_rope_table awkward[] = {
        {address(4), 0, 128, 1}, {address(0), 0, 130, 1}, {address(0), 0, 256, 2}};
    for (size_t i = 0; i < sizeof awkward / sizeof *awkward; i++) {
        problem.angles.cos = awkward[i];
        assert(plan_of(&problem).kernel == RL_KERNEL_STAGED);
    }
}

static const char *kernel_of(const rl_rope_problem *problem, rl_rope_config config) {
    rl_fused_plan plan;
    const rl_status status = rl_fused_plan_make(&plan, problem, &config, limits);
    return status == RL_OK ? rl_fused_kernel_name(&plan) : "refused";
}

static void test_choice_of_kernel(void) {
    const rl_rope_problem dense = large_problem(RL_BF16, bshd, bshd);
    rl_rope_problem awkward = dense, few_heads, unknown = dense, long_rows;
    awkward.slice.pairs = 18;
    few_heads = awkward, few_heads.operand[0].heads = 1;
    unknown.uses = UINT32_C(1) << 31; /* a feature that the others have never heard of */
    long_rows = make_problem((shape){1, 2, {1}, {1 << 16, 0, 1 << 15, false}}, RL_F32, bshd, bshd);
    long_rows.uses = RL_USES_XPOS;
    const struct {
        const rl_rope_problem *problem;
        rl_rope_config config;
        const char *kernel;
    } rows[] = {{&dense, {0}, "general"},
                {&dense, {.stage_bytes = 4096}, "bulk"},
                {&dense, {.stage_bytes = 4096, .no_bulk = 1}, "staged"},
                {&dense, {.stage_bytes = 4096, .vector_bytes = 8}, "staged"},
                {&awkward, {0}, "bulk"},
                {&awkward, {.vector_bytes = 4}, "general"},
                {&few_heads, {0}, "general"},
                {&unknown, {0}, "bulk"},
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
        const rl_status status = rl_fused_plan_make(&plan, &problem, &rows[i].config, limits);
        assert(status == rows[i].status && strstr(rl_last_error(), "config."));
    }
}

static void test_batch_as_heads(void) {
    const rl_rope_slice slice = {16, 0, 8, false};
    rl_rope_problem plain = make_problem((shape){5, 3, {1, 1}, slice}, RL_F16, bshd, sbhd);
    plain.uses = 0;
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

static rl_rope_problem counted(rl_rope_problem problem) {
    problem.uses = 0;
    return problem;
}

static void test_direct_plans(void) {
    const rl_rope_problem plain = counted(large_problem(RL_BF16, sbhd, sbhd));
    const rl_fused_plan plan = plan_of(&plain);
    const rl_direct_plan direct = plan.direct;
    assert(plan.kernel == RL_KERNEL_DIRECT);
    assert(direct.block[0] == 16 && direct.block[1] == 2 && direct.problem.groups == 10);
    assert(direct.grid[0] == 5 && direct.grid[1] == 64 && direct.grid[2] == 4096);
    assert(direct.problem.ids.inner == 0 && direct.problem.ids.outer == 1);
    assert(!direct.problem.seq_is_inner);
    const rl_direct_side k = direct.problem.operand[1].y;
    assert(k.head == 256 && k.inner == 8 * 256 && k.outer == 64 * 8 * 256);

    const rl_rope_table table = {address(0), 0, 128, 1};
    rl_rope_problem tabled = counted(large_problem(RL_F16, bshd, bshd));
    tabled.angles = (rl_rope_angles){.source = RL_FROM_COS_SIN, .cos = table, .sin = table};
    assert(plan_of(&tabled).kernel == RL_KERNEL_DIRECT &&
           plan_of(&tabled).direct.problem.seq_is_inner);

    rl_rope_problem others[] = {plain,
                                plain,
                                plain,
                                plain,
                                plain,
                                tabled,
                                counted(large_problem(RL_BF16, bhsd, bhsd)),
                                counted(large_problem(RL_F32, swapped, bshd))};
    others[0].seq = 65536;
    others[1].operand[1].x_strides[RL_SEQ] = INT64_C(1) << 31;
    others[2].uses = RL_USES_BOUNDARIES;
    others[3].slice.pairs = 32;
    others[4].uses = UINT32_C(1) << 31; /* a feature that it has never heard of */
    others[5].angles.sin.column_stride = 2;
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        assert(plan_of(&others[i]).kernel != RL_KERNEL_DIRECT);
}

/* Users start from what `rope:config` reports, so giving it back must change nothing. */
static void test_config_round_trip(void) {
    for (int32_t tokens = 1; tokens <= 65536; tokens *= 2)
        for (int32_t heads = 1; heads <= 40; heads += 3)
            for (int32_t pairs = 4; pairs <= 256; pairs += 4) {
                const shape shape = {1, tokens, {heads}, {2 * pairs, 0, pairs, false}};
                const rl_rope_problem problem = counted(make_problem(shape, RL_BF16, bshd, bshd));
                const rl_fused_plan plan = plan_of(&problem);
                rl_fused_plan again;
                const rl_status status = rl_fused_plan_make(&again, &problem, &plan.config, limits);
                assert(status == RL_OK && again.kernel == plan.kernel);
                assert(memcmp(&again.config, &plan.config, sizeof plan.config) == 0);
            }
}

int main(void) {
    test_direct_plans();
    test_config_round_trip();
    test_widths();
    test_swapped_sides();
    test_angle_paths();
    test_choice_of_kernel();
    test_refusals();
    test_batch_as_heads();
    puts("launch plans: ok");
    return 0;
}
