/* The prologue's C API, and its launch plans for a GPU. */
#include "ops/prologue/call.h"
#include "ops/prologue/launch.h"

#include <assert.h>
#include <stdlib.h>

enum { H100 = 132 };

static void test_call(void) {
    float x[] = {3, 4, 0, 0}, weight[] = {1, 2, 1, 1};
    uint8_t pages[2][4] = {{0}};
    int32_t slot = 1;
    rl_tensor k, w, cache, slots;
    assert(!rl_tensor_wrap(&k, x, 4, (int64_t[]){1, 1, 1, 4}, NULL, RL_F32, RL_CPU));
    assert(!rl_tensor_wrap(&w, weight, 1, (int64_t[]){4}, NULL, RL_F32, RL_CPU));
    assert(!rl_tensor_wrap(&cache, pages, 3, (int64_t[]){1, 2, 4}, NULL, RL_F8E4M3, RL_CPU));
    assert(!rl_tensor_wrap(&slots, &slot, 1, (int64_t[]){1}, NULL, RL_I32, RL_CPU));
    rl_rope *rope;
    assert(!rl_rope_create(&rope, &(rl_rope_options){.head_dim = 4}));
    static const rl_rope_call from_zero;
    rl_prologue_call call = {.rotation = &from_zero, .slots = &slots};
    call.tensor[RL_PROLOGUE_K] = (rl_prologue_tensor){
        .x = &k, .weight = &w, .y = {.tensor = &k}, .cache = {.tensor = &cache, .scale = 0.4}};
    assert(!rl_prologue_apply(rope, &(rl_norm){0}, &call));
    assert(fabsf(x[0] - 1.2f) < 1e-6f && fabsf(x[1] - 3.2f) < 1e-6f);
    assert(pages[1][0] == 0x44 && pages[1][1] == 0x50 && pages[0][0] == 0); /* 3 and 8 */

    assert(rl_prologue_apply(rope, NULL, &call) == RL_ERROR_ARGUMENT);
    assert(rl_prologue_apply(rope, &(rl_norm){.type = 2}, &call) == RL_ERROR_ARGUMENT);
    assert(rl_prologue_apply(rope, &(rl_norm){.eps = NAN}, &call) == RL_ERROR_ARGUMENT);
    call.rotation = NULL;
    assert(rl_prologue_apply(rope, &(rl_norm){0}, &call) == RL_ERROR_ARGUMENT);
    rl_rope_destroy(rope);
}

/* Dense bf16, at address 0. */
static rl_prologue_problem problem_of(uint32_t tokens, int32_t heads, int32_t width, int32_t pairs,
                                      bool over_token) {
    static char somewhere;
    rl_prologue_problem problem = {.parts = 2, .tokens = tokens, .over_token = over_token};
    problem.rope.dtype = RL_BF16;
    for (int32_t run = 0; run < RL_ROPE_MAX_AXES; run++)
        problem.rope.axes.run_ends[run] = pairs;
    for (int32_t i = 0; i < problem.parts; i++) {
        problem.part[i] = (rl_part){.heads = i ? (heads + 3) / 4 : heads,
                                    .width = width,
                                    .normed = width,
                                    .first = width - 2 * pairs,
                                    .pairs = pairs};
        problem.part[i].gradient[RL_OF_WEIGHT] = (rl_gradient){.data = &somewhere, .count = width};
    }
    return problem;
}

static rl_prologue_plan plan_of(rl_prologue_problem *problem) {
    rl_prologue_plan plan;
    assert(!rl_prologue_plan_make(&plan, problem, &(rl_rope_config){0}, H100));
    return plan;
}

static int32_t vector_of(rl_prologue_problem problem) {
    return plan_of(&problem).vector;
}

static void test_choices(void) {
    assert(vector_of(problem_of(8192, 32, 128, 64, false)) == 8);
    assert(vector_of(problem_of(8192, 40, 128, 64, true)) == 8);
    assert(vector_of(problem_of(8192, 128, 576, 32, false)) == 8);
    assert(vector_of(problem_of(8192, 16, 72, 36, false)) == 4);
    assert(vector_of(problem_of(1, 32, 128, 64, false)) == 4);
    assert(vector_of(problem_of(8192, 128, 128, 64, true)) == 1); /* no block holds its token */
    rl_prologue_problem unheard_of = problem_of(8192, 32, 128, 64, false);
    unheard_of.rope.uses = UINT32_C(1) << 31;
    assert(vector_of(unheard_of) == 1);
}

static void assert_channels_shared(const rl_prologue_problem *problem, int32_t vector) {
    const rl_part *part = &problem->part[0];
    char *owners = calloc((size_t)part->width, 1);
    for (int32_t lane = 0; lane < (int32_t)rl_lane_count(part, vector); lane++) {
        const rl_channels runs = rl_channels_of_lane(&problem->rope, part, vector, lane);
        for (int32_t i = 0; i < vector; i++) {
            owners[runs.u + i]++;
            if (runs.v >= 0)
                owners[runs.v + i]++;
        }
    }
    for (int32_t channel = 0; channel < part->width; channel++)
        assert(owners[channel] == 1);
    free(owners);
}

static uint32_t draw(uint32_t count) {
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return (state >> 8) % count;
}

static void test_drawn_plans(void) {
    for (int32_t round = 0; round < 5000; round++) {
        const int32_t unit = 1 << draw(4), pairs = unit * (int32_t)(1 + draw(20));
        const int32_t width = 2 * pairs + unit * (int32_t)draw(9);
        rl_prologue_problem problem =
            problem_of(1 + draw(1U << draw(18)), (int32_t)(1 + draw(70)), width, pairs, draw(2));
        problem.rope.slice.interleaved = draw(2);
        const rl_prologue_plan plan = plan_of(&problem);
        const uint32_t block = (uint32_t)plan.config.block_size;
        assert(block % RL_WARP == 0 && block <= RL_MAX_BLOCK_SIZE && plan.shared_bytes < 47 * 1024);
        assert_channels_shared(&problem, plan.vector);
        for (int32_t i = 0; plan.vector > 1 && i < problem.parts; i++) {
            const rl_part_tiles *tiles = &plan.grid.part[i];
            const uint32_t group = tiles->group, threads = tiles->token_threads.divisor;
            assert(group % RL_WARP == 0 || RL_WARP % group == 0);
            assert(threads % group == 0 && threads * tiles->tile_tokens <= block);
            assert(tiles->tile_heads * tiles->row_threads.divisor <= threads);
            assert(tiles->tile_heads * tiles->head_tiles.divisor >=
                   (uint32_t)problem.part[i].heads);
            assert(tiles->tile_tokens * tiles->token_tiles >= problem.tokens);
            assert(tiles->strands >= 1 && tiles->strands <= tiles->token_tiles);
        }
        /* Backward's blocks all start at once. */
        assert(plan.vector == 1 || plan.blocks <= H100 * (RL_MAX_BLOCK_SIZE / block));
    }
}

int main(void) {
    test_call();
    test_choices();
    test_drawn_plans();
    return 0;
}
