/* The direct GPU kernel's threads must visit each element once, whatever the plan. */
#include "made_up_problems.h"

#include <stdio.h>
#include <stdlib.h>

static bool in_slice(rl_rope_slice slice, int32_t channel) {
    return channel >= slice.offset && channel < slice.offset + 2 * slice.pairs;
}

static void visit_vector(int32_t *row, rl_rope_slice slice, int32_t first, int32_t width,
                         bool rotates) {
    assert(first % width == 0 && first >= 0 && first + width <= slice.head_dim);
    for (int32_t channel = first; channel < first + width; channel++) {
        assert(in_slice(slice, channel) == rotates);
        row[channel]++;
    }
}

/* A token has a counter for each element, and a last one for the threads that lead it. */
static int64_t counters_per_token(const rl_rope_problem *problem) {
    const int64_t heads = problem->operand[0].heads + problem->operand[1].heads;
    return heads * problem->slice.head_dim + 1;
}

static rl_direct_work locate(const rl_direct_plan *plan, const rl_rope_problem *problem,
                             uint32_t lane, uint32_t inner, uint32_t outer) {
    return rl_direct_locate(&plan->grid, problem, plan->path, (uint32_t)plan->width,
                            (uint32_t)plan->heads, lane, inner, outer);
}

/* The kernel's short cuts must lead where the problem's own strides do. */
static void check_addresses(const rl_direct_plan *plan, const rl_rope_problem *problem,
                            uint32_t line, rl_direct_work work) {
    const rl_direct_grid *grid = &plan->grid;
    const rl_batch_seq at = rl_unfold(&grid->lines, line, work.token);
    const rl_rope_operand *operand = &problem->operand[work.operand];
    assert(at.batch < (uint32_t)problem->batch && at.seq < (uint32_t)problem->seq);
    for (int32_t output = 0; output < 2; output++) {
        const rl_direct_side *side =
            output ? &grid->operand[work.operand].y : &grid->operand[work.operand].x;
        const int64_t *strides = output ? operand->y_strides : operand->x_strides;
        assert((int64_t)line * side->line + rl_direct_row(side, &work) ==
               rl_row_offset(strides, at.batch, at.seq, work.head) * rl_size_of(problem->dtype));
    }
    assert(grid->positions != RL_POSITION_COUNTED ||
           rl_direct_position_steps(grid, line, work.token) == at.seq);
}

static void visit(int32_t *visits, const rl_direct_plan *plan, const rl_rope_problem *problem,
                  uint32_t line, rl_direct_work work) {
    const rl_rope_slice slice = problem->slice;
    const rl_batch_seq at = rl_unfold(&plan->grid.lines, line, work.token);
    const int64_t counters = counters_per_token(problem);
    check_addresses(plan, problem, line, work);
    int32_t *token = visits + ((int64_t)at.batch * problem->seq + at.seq) * counters;
    token[counters - 1] += work.leads_token;
    if (work.rotates && slice.interleaved) /* no pair is split between threads */
        assert((work.first - (uint32_t)slice.offset) % 2 == 0 &&
               (plan->width > 1 || work.second == work.first + 1));
    else if (work.rotates)
        assert(work.second == work.first + (uint32_t)slice.pairs);

    const int64_t heads = problem->operand[work.operand].heads;
    assert(work.head < heads);
    for (int64_t head = work.head; head < rl_min(heads, work.head + plan->heads); head++) {
        int32_t *row =
            token + (head + (work.operand ? problem->operand[0].heads : 0)) * slice.head_dim;
        visit_vector(row, slice, (int32_t)work.first, plan->width, work.rotates);
        visit_vector(row, slice, (int32_t)work.second, plan->width, work.rotates);
    }
}

static void check_launch(const rl_fused_plan *fused) {
    const rl_direct_plan *plan = &fused->direct;
    const uint32_t *threads = plan->threads, *blocks = plan->blocks;
    assert(threads[0] * threads[1] * threads[2] <= (uint32_t)fused->config.block_size);
    assert(threads[2] <= 64 && blocks[1] <= 65535 && blocks[2] <= 65535);
    assert((int64_t)blocks[0] * threads[1] >= plan->grid.inner_count);
    assert((int64_t)blocks[1] * threads[2] >= plan->grid.outer_count);
}

/* False where the config does not suit the problem, or the kernel does not. */
static bool check_coverage(const rl_rope_problem *problem, rl_rope_config config) {
    rl_fused_plan fused;
    if (rl_fused_plan_make(&fused, problem, &config, 1) != RL_OK ||
        fused.kernel != RL_KERNEL_DIRECT)
        return false;
    check_launch(&fused);
    const rl_direct_plan *plan = &fused.direct;
    const int64_t counters = counters_per_token(problem);
    const int64_t count = counters * problem->batch * problem->seq;
    int32_t *visits = calloc((size_t)count, sizeof *visits);
    assert(visits);
    for (uint32_t line = 0; line < plan->blocks[2]; line++)
        for (uint32_t outer = 0; outer < plan->grid.outer_count; outer++)
            for (uint32_t inner = 0; inner < plan->grid.inner_count; inner++)
                for (uint32_t lane = 0; lane < plan->threads[0]; lane++)
                    visit(visits, plan, problem, line, locate(plan, problem, lane, inner, outer));
    for (int64_t i = 0; i < count; i++) {
        const int32_t channel = (int32_t)(i % counters % problem->slice.head_dim);
        if (i % counters == counters - 1 || in_slice(problem->slice, channel))
            assert(visits[i] == 1);
        else /* an odd vector out is copied twice */
            assert(problem->inplace ? visits[i] == 0 : visits[i] == 1 || visits[i] == 2);
    }
    free(visits);
    return true;
}

static int32_t check_each_config(const rl_rope_problem *problem) {
    int32_t checked = 0;
    for (int32_t bytes = 0; bytes <= 16; bytes = bytes ? 2 * bytes : 2)
        for (int32_t heads = 0; heads <= 4; heads = heads ? 2 * heads : 1)
            for (int32_t block = 0; block <= 512; block = block ? 4 * block : 32)
                checked += check_coverage(problem, (rl_rope_config){.vector_bytes = bytes,
                                                                    .heads_per_thread = heads,
                                                                    .block_size = block});
    return checked;
}

static void test_coverage(void) {
    const shape shapes[] = {{3, 5, {4}, {32, 0, 16, false}},    {2, 3, {8, 4}, {56, 24, 16, false}},
                            {3, 2, {5, 3}, {80, 0, 10, false}}, {1, 7, {3, 1}, {13, 7, 3, false}},
                            {5, 1, {7}, {33, 0, 16, false}},    {9, 11, {1}, {2, 0, 1, false}}};
    const int32_t *orders[] = {bshd, sbhd, bhsd, swapped};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        for (int32_t choice = 0; choice < 128; choice++) {
            rl_rope_problem problem = make_problem(shapes[i], choice & 16 ? RL_F32 : RL_BF16,
                                                   orders[choice & 3], orders[choice >> 2 & 3]);
            problem.slice.interleaved = choice & 32;
            problem.inplace = choice & 64;
            const int32_t checked = check_each_config(&problem);
            assert(checked > 0);
        }
}

static void test_long_axes(void) {
    const rl_rope_slice slice = {4, 0, 2, false};
    const shape shapes[] = {
        {65537, 2, {1}, slice}, {2, 65536, {1}, slice}, {1, 2, {70001, 3}, slice}};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        const rl_rope_problem problem = make_problem(shapes[i], RL_F16, bshd, bshd);
        const bool checked = check_coverage(&problem, (rl_rope_config){.heads_per_thread = 1});
        assert(checked);
    }
}

/* Too large to walk. Past 32-bit offsets or a grid's limits, they must go to the staged kernel. */
static void test_vast_problems(void) {
    const rl_rope_slice slice = {128, 0, 64, false};
    const struct {
        shape shape;
        bool is_direct;
    } rows[] = {{{512, 65535, {32}, slice}, true},       {{1, 60000, {256}, slice}, true},
                {{1, 60000, {300}, slice}, false},       {{1, 524290, {32}, slice}, false},
                {{1, (1 << 30) - 1, {3}, slice}, false}, {{70001, 1, {70001}, slice}, false},
                {{1, 1, {(1 << 30) - 1}, slice}, false}};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        const rl_rope_problem problem = make_problem(rows[i].shape, RL_BF16, bshd, bshd);
        const rl_rope_config config = {.heads_per_thread = 1};
        rl_fused_plan fused;
        const rl_status status = rl_fused_plan_make(&fused, &problem, &config, MULTIPROCESSORS);
        assert(status == RL_OK);
        assert(fused.kernel == (rows[i].is_direct ? RL_KERNEL_DIRECT : RL_KERNEL_STAGED));
        if (!rows[i].is_direct)
            continue;
        const rl_direct_plan *plan = &fused.direct;
        check_launch(&fused);
        check_addresses(
            plan, &problem, plan->blocks[2] - 1,
            locate(plan, &problem, 0, plan->grid.inner_count - 1, plan->grid.outer_count - 1));
    }
}

int main(void) {
    test_coverage();
    test_long_axes();
    test_vast_problems();
    puts("indexing: ok");
    return 0;
}
