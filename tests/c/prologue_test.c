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

static _Alignas(16) char somewhere[64];

static rl_view dense_view(const rl_prologue_problem *problem, const rl_part *part) {
    const int64_t token = (int64_t)part->heads * part->width;
    return (rl_view){somewhere, {0, token, part->width, 1}, problem->rope.dtype};
}

/* Q, and K with a quarter of the heads: dense bf16, normed, with the slice at the head's end. */
static rl_prologue_problem problem_of(uint32_t tokens, int32_t heads, int32_t width,
                                      int32_t pairs) {
    rl_prologue_problem problem = {
        .parts = 2, .tokens = tokens, .seq = rl_divider_make(tokens), .eps = 1e-6f};
    problem.rope.dtype = RL_BF16;
    problem.rope.slice.pairs = pairs;
    for (int32_t run = 0; run < RL_ROPE_MAX_AXES; run++)
        problem.rope.axes.run_ends[run] = pairs;
    for (int32_t i = 0; i < problem.parts; i++) {
        rl_part *part = &problem.part[i];
        *part = (rl_part){.heads = i ? (heads + 3) / 4 : heads,
                          .width = width,
                          .normed = width,
                          .first = width - 2 * pairs,
                          .pairs = pairs};
        part->x = part->sink[RL_TO_TENSOR].view = dense_view(&problem, part);
        part->affine[RL_OF_WEIGHT] = (rl_view){somewhere, {0, 0, 0, 1}, RL_BF16};
    }
    return problem;
}

static rl_prologue_plan plan_of(rl_prologue_problem problem) {
    rl_prologue_plan plan;
    assert(!rl_prologue_plan_make(&plan, &problem, &(rl_rope_config){0}, H100));
    return plan;
}

static void test_vectors(void) {
    assert(plan_of(problem_of(8192, 32, 128, 64)).vector == 8);
    assert(plan_of(problem_of(8192, 128, 576, 32)).vector == 8);
    assert(plan_of(problem_of(8192, 16, 72, 36)).vector == 4);
    assert(plan_of(problem_of(8192, 16, 72, 16)).vector == 4); /* nine vectors do not pair up */
    assert(plan_of(problem_of(1, 32, 96, 48)).vector == 4);
    assert(plan_of(problem_of(8192, 16, 60, 30)).vector == 1);
}

/* Changes Qwen3's problem, which is `p`. */
#define ASSERT_KERNEL(wanted, change)                                                              \
    do {                                                                                           \
        rl_prologue_problem p = problem_of(32, 32, 128, 64);                                       \
        change;                                                                                    \
        assert(plan_of(p).kernel == RL_PROLOGUE_##wanted);                                         \
    } while (0)

static void test_kernels(void) {
    ASSERT_KERNEL(DIRECT, p.rope.uses = RL_USES_IDS);
    ASSERT_KERNEL(DIRECT, p.weight_offset = 1);
    ASSERT_KERNEL(DIRECT, p.part[0].sink[RL_TO_TENSOR].view.dtype = RL_F8E4M3);
    ASSERT_KERNEL(DIRECT, p = problem_of(8192, 32, 128, 64));
    ASSERT_KERNEL(DIRECT, p.rope.backward = true);

    ASSERT_KERNEL(PLAIN, p = problem_of(8192, 2, 128, 64)); /* too few heads to fill a warp */
    ASSERT_KERNEL(PLAIN, p = problem_of(32, 32, 96, 48));
    ASSERT_KERNEL(PLAIN, p = problem_of(32, 32, 128, 32));
    ASSERT_KERNEL(PLAIN, (p.rope.backward = true, p.part[1].normed = 0));
    ASSERT_KERNEL(PLAIN, p.rope.uses = RL_USES_AXES | RL_USES_GRID);
    ASSERT_KERNEL(PLAIN, p.over_token = true);
    ASSERT_KERNEL(PLAIN, p.part[1].normed = 64);
    ASSERT_KERNEL(PLAIN, p.part[1].affine[RL_OF_WEIGHT].strides[RL_HEAD] = 128);

    ASSERT_KERNEL(VECTOR, p.is_layer = true);
    ASSERT_KERNEL(VECTOR, p.is_after = true);
    ASSERT_KERNEL(VECTOR, p.part[1].sink[RL_TO_TENSOR].is_scaled = true);
    ASSERT_KERNEL(VECTOR, p.eps = 0);
    ASSERT_KERNEL(VECTOR, p.weight_offset = 0.3f);
    ASSERT_KERNEL(VECTOR, p.rope.uses = RL_USES_TABLES);
    ASSERT_KERNEL(VECTOR, p.part[1].affine[RL_OF_WEIGHT].dtype = RL_F32);
    ASSERT_KERNEL(VECTOR, p.part[1].affine[RL_OF_BIAS] = p.part[1].affine[RL_OF_WEIGHT]);
    ASSERT_KERNEL(VECTOR, p.part[1].sink[RL_TO_TENSOR].scale_step = 1);
    ASSERT_KERNEL(VECTOR, p.part[1].sink[RL_TO_TENSOR].view.dtype = RL_F8E5M2);
    ASSERT_KERNEL(VECTOR, p.part[1].has_cache = true); /* as well as its tensor */

    ASSERT_KERNEL(GENERAL, p.rope.uses = RL_USES_XPOS);
    ASSERT_KERNEL(GENERAL, (p.tokens = 0, p.parts = 0));
    ASSERT_KERNEL(GENERAL, p.rope.uses = UINT32_C(1) << 31);
    ASSERT_KERNEL(GENERAL, p.part[1].x.data = somewhere + 2);
    ASSERT_KERNEL(GENERAL, p.part[1].x.strides[RL_HEAD] = -128);
    ASSERT_KERNEL(GENERAL, p.part[1].x.strides[RL_SEQ] = INT64_C(1) << 31); /* past 2^32 vectors */
    ASSERT_KERNEL(GENERAL, (p = problem_of(8192, 512, 128, 64), p.over_token = true));
}

static uint32_t draw(uint32_t count) {
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return (state >> 8) % count;
}

static rl_prologue_problem draw_problem(void) {
    const int32_t unit = 2 << draw(3), common = draw(3) ? 0 : 32 << draw(3);
    const int32_t pairs = common ? common : unit * (int32_t)(1 + draw(20));
    const int32_t passing = common ? 0 : unit * (int32_t)draw(9);
    rl_prologue_problem problem =
        problem_of(1 + draw(1U << draw(22)), (int32_t)(1 + draw(70)), 2 * pairs + passing, pairs);
    problem.over_token = !draw(3), problem.is_layer = !draw(4), problem.rope.backward = !draw(3);
    problem.part[0].first = problem.part[1].first = (int32_t)draw(passing / unit + 1) * unit;
    problem.part[draw(3)].normed = 0;
    problem.parts += (int32_t)draw(2);
    rl_part *v = &problem.part[2];
    *v = (rl_part){.heads = problem.part[1].heads,
                   .width = draw(2) ? problem.part[1].width : 16 * (int32_t)(1 + draw(9))};
    v->x = v->sink[RL_TO_TENSOR].view = dense_view(&problem, v);
    return problem;
}

static void assert_launch_fits(const rl_prologue_plan *plan, const rl_prologue_problem *problem) {
    const uint32_t *block = plan->block, *grid = plan->grid;
    assert(block[0] * block[1] * block[2] <= RL_MAX_BLOCK_SIZE && block[2] <= 64);
    assert(grid[1] <= 65535 && grid[2] <= 65535 && plan->shared_bytes <= 48 * 1024);
    if (plan->kernel == RL_PROLOGUE_DIRECT) { /* it has whole warps, each with its own angles */
        const uint32_t threads = block[0] * block[1];
        assert(threads % RL_WARP == 0 &&
               plan->shared_bytes >= threads / RL_WARP * plan->tiles.token_bytes);
    }
    if (problem->rope.backward) /* no block is without a tile */
        assert(plan->tiles.token_tiles * block[2] >= problem->tokens &&
               grid[1] <= plan->tiles.token_tiles);
    else
        assert((uint64_t)grid[1] * grid[2] * block[2] >= problem->tokens);
}

/* The threads under one norm lie in one block, as whole teams. */
static void assert_norm_has_teams(const rl_prologue_plan *plan, const rl_part_tiles *part,
                                  uint32_t first_bundle, uint32_t bundles) {
    const uint32_t lanes = plan->block[0], height = plan->block[1], team = plan->tiles.team;
    assert(first_bundle % height + bundles <= height && part->teams * team == bundles * lanes);
    assert(first_bundle % height * lanes % team == 0 && height * lanes % team == 0);
    assert(RL_WARP % team == 0 && (part->teams == 1 || plan->tiles.teams_meet));
}

static void assert_each_vector_has_one_owner(const rl_prologue_plan *plan,
                                             const rl_prologue_problem *problem, uint32_t index) {
    const rl_part *part = &problem->part[index];
    const rl_part_tiles *tiles = &plan->tiles.part[index];
    const uint32_t vector = (uint32_t)plan->vector, vectors = (uint32_t)part->width / vector;
    const uint32_t heads = (uint32_t)plan->heads, is_direct = plan->kernel == RL_PROLOGUE_DIRECT;
    const uint32_t bundles = plan->grid[0] * plan->block[1];
    char *owners = calloc((size_t)part->heads, vectors);
    for (uint32_t thread = 0; thread < bundles * plan->block[0]; thread++) {
        const uint32_t bundle = thread / plan->block[0], lane = thread % plan->block[0];
        if (rl_part_of_bundle(&plan->tiles, bundle) != index)
            continue;
        const rl_seat seat = rl_find_seat(tiles, lane, bundle, heads);
        assert(seat.head + seat.more_heads == (uint32_t)part->heads - 1);
        assert(seat.vector[0] < vectors && seat.vector[1] < vectors);
        assert(!seat.turns ||
               (seat.vector[0] * vector == part->first + lane * vector &&
                (seat.vector[1] - seat.vector[0]) * vector == (uint32_t)part->pairs));
        for (uint32_t at = 0; seat.is_taken && at < 2 * rl_least(heads, seat.more_heads + 1); at++)
            owners[(seat.head + at / 2) * vectors + seat.vector[at % 2]]++;
        if (seat.is_taken && part->normed && !is_direct)
            assert_norm_has_teams(plan, tiles, problem->over_token ? tiles->first_bundle : bundle,
                                  problem->over_token ? tiles->last_head / heads + 1 : 1);
    }
    for (uint32_t at = 0; at < (uint32_t)part->heads * vectors; at++)
        assert(owners[at] == 1);
    free(owners);
}

static void assert_each_channel_has_one_lane(const rl_prologue_problem *problem) {
    const rl_part *part = &problem->part[0];
    char *owners = calloc((size_t)part->width, 1);
    for (int32_t lane = 0; lane < (int32_t)rl_lane_count(part); lane++) {
        const rl_channels channels = rl_channels_of_lane(&problem->rope, part, lane);
        owners[channels.u]++;
        if (channels.v >= 0)
            owners[channels.v]++;
    }
    for (int32_t channel = 0; channel < part->width; channel++)
        assert(owners[channel] == 1);
    free(owners);
}

static void test_drawn_plans(void) {
    int32_t counts[RL_PROLOGUE_GENERAL + 1] = {0};
    for (int32_t round = 0; round < 5000; round++) {
        rl_prologue_problem problem = draw_problem();
        const rl_rope_config wanted = {.block_size =
                                           draw(2) ? 0 : RL_WARP * (int32_t)(1 + draw(16))};
        rl_prologue_plan plan;
        assert(!rl_prologue_plan_make(&plan, &problem, &wanted, H100));
        counts[plan.kernel]++;
        if (plan.kernel == RL_PROLOGUE_GENERAL) {
            assert_each_channel_has_one_lane(&problem);
            continue;
        }
        assert_launch_fits(&plan, &problem);
        for (int32_t i = 0; i < problem.parts; i++)
            assert_each_vector_has_one_owner(&plan, &problem, (uint32_t)i);
    }
    for (int32_t kernel = 0; kernel <= RL_PROLOGUE_GENERAL; kernel++)
        assert(counts[kernel] > 100);
}

int main(void) {
    test_call();
    test_vectors();
    test_kernels();
    test_drawn_plans();
    return 0;
}
