/* The fused GPU kernel's threads must visit each element once, whatever the plan. */
#include "made_up_problems.h"

#include <stdio.h>
#include <stdlib.h>

static rl_fused_work locate(const rl_fused_plan *plan, const rl_rope_problem *problem,
                            const rl_fused_grid *grid, uint32_t thread) {
    const rl_fused_work work = rl_fused_locate(grid, problem->slice, (uint32_t)plan->width,
                                               (uint32_t)plan->heads_at_once, thread);
    assert(work.batch < (uint32_t)problem->batch && work.seq < (uint32_t)problem->seq);
    assert(work.head < (uint32_t)problem->operand[work.operand].heads);
    return work;
}

static bool in_slice(rl_rope_slice slice, int32_t channel) {
    return channel >= slice.offset && channel < slice.offset + 2 * slice.pairs;
}

static void visit_vector(int32_t *row, rl_rope_slice slice, int32_t first, int32_t width,
                         bool rotates) {
    assert(first % width == 0 && first + width <= slice.head_dim);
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

static void visit(int32_t *visits, const rl_fused_plan *plan, const rl_rope_problem *problem,
                  rl_fused_work work) {
    const rl_rope_slice slice = problem->slice;
    const int64_t counters = counters_per_token(problem);
    int32_t *token = visits + ((int64_t)work.batch * problem->seq + work.seq) * counters;
    token[counters - 1] += work.leads_token;
    if (work.rotates && slice.interleaved) /* no pair is split between threads */
        assert((work.first - (uint32_t)slice.offset) % 2 == 0 &&
               (plan->width > 1 || work.second == work.first + 1));
    else if (work.rotates)
        assert(work.second == work.first + (uint32_t)slice.pairs);

    /* Only the kernel that takes two heads at once goes round again. */
    const int64_t heads = problem->operand[work.operand].heads;
    const int64_t step = plan->heads_at_once == 2 ? work.head_step : heads;
    assert(work.head < heads);
    for (int64_t head = work.head; head < heads; head++) {
        if ((head - work.head) % step >= plan->heads_at_once)
            continue;
        int32_t *row =
            token + (head + (work.operand ? problem->operand[0].heads : 0)) * slice.head_dim;
        visit_vector(row, slice, (int32_t)work.first, plan->width, work.rotates);
        if (work.second != work.first)
            visit_vector(row, slice, (int32_t)work.second, plan->width, work.rotates);
    }
}

/* Returns the number of launches; 0 where the config does not suit the problem. */
static int64_t check_coverage(const rl_rope_problem *problem, rl_rope_config config,
                              int64_t max_threads) {
    rl_fused_plan plan;
    if (rl_fused_plan_make(&plan, problem, &config, (rl_fused_limits){1, max_threads}) != RL_OK) {
        assert(config.vector_bytes);
        return 0;
    }
    const int64_t counters = counters_per_token(problem);
    const int64_t count = counters * problem->batch * problem->seq;
    int32_t *visits = calloc((size_t)count, sizeof *visits);
    assert(visits);
    int64_t launches = 0;
    for (rl_fused_grid grid; rl_fused_plan_grid(&plan, launches, &grid); launches++) {
        assert(grid.threads > 0 && grid.threads <= max_threads);
        for (uint32_t thread = 0; thread < grid.threads; thread++)
            visit(visits, &plan, problem, locate(&plan, problem, &grid, thread));
    }
    for (int64_t i = 0; i < count; i++) {
        const int32_t channel = (int32_t)(i % counters % problem->slice.head_dim);
        const bool is_leader = i % counters == counters - 1;
        assert(visits[i] == (is_leader || !problem->inplace || in_slice(problem->slice, channel)));
    }
    free(visits);
    return launches;
}

static int64_t check_each_config(const rl_rope_problem *problem) {
    static const int64_t max_threads[] = {INT32_MAX, 700, 101, 48};
    int64_t most_launches = 0;
    for (int32_t bytes = 0; bytes <= 16; bytes = bytes ? 2 * bytes : 2)
        for (int32_t heads = 0; heads <= 8; heads = heads ? 2 * heads : 1)
            for (size_t i = 0; i < sizeof max_threads / sizeof *max_threads; i++) {
                const rl_rope_config config = {.vector_bytes = bytes, .heads_per_thread = heads};
                most_launches =
                    rl_max(most_launches, check_coverage(problem, config, max_threads[i]));
            }
    return most_launches;
}

static void test_coverage(void) {
    const shape shapes[] = {{3, 5, {4}, {32, 0, 16, false}},    {2, 3, {8, 4}, {56, 8, 16, false}},
                            {3, 2, {5, 3}, {80, 0, 10, false}}, {1, 7, {3, 1}, {13, 3, 3, false}},
                            {5, 1, {7}, {33, 0, 16, false}},    {9, 11, {1}, {2, 0, 1, false}}};
    const int32_t *orders[] = {bshd, sbhd, bhsd, swapped};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        for (int32_t choice = 0; choice < 128; choice++) {
            rl_rope_problem problem = make_problem(shapes[i], choice & 16 ? RL_F32 : RL_BF16,
                                                   orders[choice & 3], orders[choice >> 2 & 3]);
            problem.slice.interleaved = choice & 32;
            problem.inplace = choice & 64;
            const int64_t most_launches = check_each_config(&problem);
            assert(most_launches > 1);
        }
}

static void test_long_axes(void) {
    const rl_rope_slice slice = {4, 0, 2, false};
    const shape shapes[] = {
        {65537, 2, {1}, slice}, {2, 65536, {1}, slice}, {1, 2, {70001, 3}, slice}};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        const rl_rope_problem problem = make_problem(shapes[i], RL_F16, bshd, bshd);
        const int64_t whole = check_coverage(&problem, automatic, INT32_MAX);
        const int64_t tiled = check_coverage(&problem, automatic, 9999);
        assert(whole == 1 && tiled > 1);
    }
}

/* Q of a packed buffer [tokens, 3, heads, head_dim] has few elements, but offsets past 2^31. */
static void test_vast_strides(void) {
    const int64_t tokens = 99866, heads = 56, head_dim = 128, token_stride = 3 * heads * head_dim;
    rl_rope_problem problem = make_problem(
        (shape){1, (int32_t)tokens, {(int32_t)heads}, {128, 0, 64, false}}, RL_F16, bshd, bshd);
    rl_rope_operand *q = &problem.operand[0];
    q->x_strides[RL_SEQ] = q->y_strides[RL_SEQ] = token_stride;
    const rl_fused_plan plan = plan_of(&problem);
    rl_fused_grid grid;
    const bool has_launch = rl_fused_plan_grid(&plan, 0, &grid);
    assert(has_launch && plan.config.vector_bytes == 16);
    const rl_fused_work last = locate(&plan, &problem, &grid, grid.threads - 1);
    const int64_t offset = rl_row_offset(q->x_strides, last.batch, last.seq, last.head);
    assert(offset > INT32_MAX && offset / token_stride == tokens - 1);
    assert(offset % token_stride < heads * head_dim);
}

static int64_t row_of(const rl_rope_problem *problem, rl_fused_work work) {
    const int64_t *strides = problem->operand[0].y_strides;
    return rl_row_offset(strides, work.batch, work.seq, work.head) / problem->slice.head_dim;
}

/* Too large to walk, so the ends of each launch must hold the rows that its size implies. */
static void test_vast_problems(void) {
    const rl_rope_slice slice = {128, 0, 64, false};
    const shape shapes[] = {{1, 524290, {32}, slice},
                            {1, (1 << 30) - 1, {3}, slice},
                            {70001, 1, {70001}, slice},
                            {1, 1, {(1 << 30) - 1}, slice}};
    for (size_t i = 0; i < 2 * sizeof shapes / sizeof *shapes; i++) {
        const shape shape = shapes[i / 2];
        const rl_rope_problem problem = make_problem(shape, RL_BF16, bshd, bshd);
        const rl_rope_config config = {.vector_bytes = i % 2 ? 2 : 16, .heads_per_thread = 1};
        rl_fused_plan plan;
        const rl_status status = rl_fused_plan_make(&plan, &problem, &config, limits);
        assert(status == RL_OK);
        const int64_t lanes = slice.pairs / plan.width;
        int64_t rows = 0;
        rl_fused_grid grid;
        for (int64_t launch = 0; rl_fused_plan_grid(&plan, launch, &grid); launch++) {
            assert(grid.threads <= INT32_MAX && grid.threads % lanes == 0);
            assert(row_of(&problem, locate(&plan, &problem, &grid, 0)) == rows);
            rows += grid.threads / lanes;
            const rl_fused_work last = locate(&plan, &problem, &grid, grid.threads - 1);
            assert(row_of(&problem, last) == rows - 1);
            assert(last.second + (uint32_t)plan.width == (uint32_t)slice.head_dim);
        }
        assert(rows == (int64_t)shape.batch * shape.seq * shape.heads[0]);
    }
}

static void test_renumbering(void) {
    enum { MOST_LANES = 12, MOST_GROUPS = 20 };
    for (uint32_t lanes = 1; lanes <= MOST_LANES; lanes++) {
        for (uint32_t groups = 1; groups <= MOST_GROUPS; groups++) {
            const rl_fused_grid grid = {.threads = lanes * groups, .lanes = rl_divider_make(lanes)};
            bool taken[MOST_LANES * MOST_GROUPS] = {0};
            for (uint32_t thread = 0; thread < grid.threads; thread++) {
                const uint32_t number = rl_fused_heads_first(&grid, 3, thread);
                assert(number < grid.threads && !taken[number]);
                taken[number] = true;
            }
            assert(groups < 8 || rl_fused_heads_first(&grid, 3, 1) == lanes);
        }
    }
}

int main(void) {
    test_renumbering();
    test_coverage();
    test_long_axes();
    test_vast_strides();
    test_vast_problems();
    puts("indexing: ok");
    return 0;
}
