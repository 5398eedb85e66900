/* The fused CPU kernel. Threads share tiles. A tile is a run of neighbouring tokens, whose
 * coefficients are worked out once. They serve all its heads and, where sequences have the same
 * angles, several sequences, which are visited in the order of the output's memory. */
#include "core/tensor.h"
#include "cpu/rope/rows.h"
#include "ops/rope/simple.h"

#include <omp.h>
#include <stdlib.h>

/* Where rows lie far apart, a run has enough tokens to make long stretches of memory, and few
 * enough that their coefficients stay in the nearest cache. */
enum { RUN_COEFFICIENTS = 4096, LONG_STRETCH_BYTES = 32768 };
enum { TILES_FOR_EACH_THREAD = 8, MAX_THREADS = 1024 };

/* One thread's state. */
typedef struct worker {
    const rl_rope_problem *problem;
    rl_row_kernels kernels;
    int32_t along, across; /* RL_SEQ and RL_BATCH, with the axis of the runs first */
    int64_t run_length, tile_lines, token_floats;
    float *coefficients, *scratch;
} worker;

typedef struct tile {
    int64_t first[RL_CHANNEL], count[RL_CHANNEL]; /* the heads' entries are unused */
} tile;

/* Follows a short stretch of memory to the next, which the processor would not guess. */
static int64_t bytes_to_prefetch(const rl_rope_problem *problem, const rl_row_loop *loops) {
    const int64_t size = rl_size_of(problem->dtype);
    int64_t stretch = problem->slice.head_dim;
    for (int32_t i = 0; i < RL_CHANNEL && stretch * size < LONG_STRETCH_BYTES; i++) {
        if (loops[i].count > 1 && loops[i].x_step != stretch)
            return loops[i].x_step * size * rl_ceil_div(RL_PREFETCH_BYTES, stretch * size);
        stretch *= loops[i].count;
    }
    return RL_PREFETCH_BYTES;
}

/* Rotates a tile whose coefficients are ready. */
static void rotate_tile(const worker *worker, tile tile) {
    const rl_rope_problem *problem = worker->problem;
    if (worker->kernels.arrange)
        worker->kernels.arrange(worker->coefficients,
                                tile.count[worker->along] * worker->token_floats);
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && problem->operand[i].heads; i++) {
        const rl_rope_operand *operand = &problem->operand[i];
        const int64_t *x_strides = operand->x_strides, *y_strides = operand->y_strides;
        tile.count[RL_HEAD] = operand->heads;
        int32_t order[] = {RL_HEAD, RL_SEQ, RL_BATCH};
        int64_t ranks[RL_CHANNEL];
        for (int32_t axis = 0; axis < RL_CHANNEL; axis++)
            ranks[axis] = tile.count[axis] > 1 ? y_strides[axis] : INT64_MAX;
        rl_sort_dims(order, RL_CHANNEL, ranks);
        rl_row_loop loops[RL_CHANNEL];
        for (int32_t level = 0; level < RL_CHANNEL; level++) {
            const int32_t axis = order[level];
            loops[level] = (rl_row_loop){tile.count[axis], x_strides[axis], y_strides[axis],
                                         axis == worker->along ? worker->token_floats : 0};
        }
        const uint32_t batch = (uint32_t)tile.first[RL_BATCH], seq = (uint32_t)tile.first[RL_SEQ];
        const int64_t x = rl_row_offset(x_strides, batch, seq, 0);
        const int64_t y = rl_row_offset(y_strides, batch, seq, 0);
        rl_rows rows = {.inner = loops[0],
                        .outer = loops[1],
                        .x_stride = x_strides[RL_CHANNEL],
                        .y_stride = y_strides[RL_CHANNEL],
                        .prefetch_bytes = bytes_to_prefetch(problem, loops),
                        .scratch = worker->scratch};
        for (int64_t k = 0; k < loops[2].count; k++) {
            rows.x = rl_element_at(operand->x, problem->dtype, x + k * loops[2].x_step);
            rows.y = rl_element_at(operand->y, problem->dtype, y + k * loops[2].y_step);
            rows.coefficients = worker->coefficients + k * loops[2].coefficient_step;
            worker->kernels.rotate[i](problem, &rows);
        }
    }
}

/* A token that has no coefficients: it passes through, or its amplitude is vast or tiny. */
static void finish_token(const rl_rope_problem *problem, const rl_site *site) {
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS; i++) {
        const rl_rope_operand *operand = &problem->operand[i];
        const int64_t *x_strides = operand->x_strides, *y_strides = operand->y_strides;
        for (uint32_t head = 0; head < (uint32_t)operand->heads; head++) {
            const int64_t x = rl_row_offset(x_strides, site->batch, site->seq, head);
            const int64_t y = rl_row_offset(y_strides, site->batch, site->seq, head);
            for (int32_t channel = 0; site->rotates && channel < problem->slice.head_dim; channel++)
                rl_rotate_element(problem, operand, site, head, channel);
            if (!site->rotates && !problem->inplace)
                rl_cpu_move_row(rl_element_at(operand->y, problem->dtype, y), y_strides[RL_CHANNEL],
                                rl_element_at(operand->x, problem->dtype, x), x_strides[RL_CHANNEL],
                                problem->dtype, problem->slice.head_dim);
        }
    }
}

static void process_tile(const worker *worker, tile whole) {
    const int32_t along = worker->along;
    tile ready = whole;
    ready.count[along] = 0;
    for (int64_t i = 0; i < whole.count[along]; i++) {
        rl_site site = rl_find_site(worker->problem,
                                    (uint32_t)(whole.first[RL_BATCH] + (along == RL_BATCH) * i),
                                    (uint32_t)(whole.first[RL_SEQ] + (along == RL_SEQ) * i), true);
        float *coefficients = worker->coefficients + ready.count[along] * worker->token_floats;
        if (site.rotates &&
            rl_compute_coefficients(coefficients, worker->scratch, worker->problem, &site)) {
            ready.count[along]++;
            continue;
        }
        if (ready.count[along] > 0)
            rotate_tile(worker, ready);
        for (int64_t line = 0; line < whole.count[worker->across]; line++, site.batch++)
            finish_token(worker->problem, &site);
        ready.first[along] = whole.first[along] + i + 1;
        ready.count[along] = 0;
    }
    if (ready.count[along] > 0)
        rotate_tile(worker, ready);
}

static rl_status plan_work(worker *plan, const rl_rope_problem *problem, int64_t threads) {
    const int64_t *strides = problem->operand[0].y_strides;
    const int64_t heads = (int64_t)problem->operand[0].heads + problem->operand[1].heads;
    const bool shared = rl_sequences_share_angles(problem);
    const bool batch_is_inner =
        problem->seq == 1 || (problem->batch > 1 && strides[RL_BATCH] < strides[RL_SEQ]);
    const bool along_batch = batch_is_inner && !shared;
    *plan = (worker){.problem = problem,
                     .along = along_batch ? RL_BATCH : RL_SEQ,
                     .across = along_batch ? RL_SEQ : RL_BATCH,
                     .tile_lines = 1,
                     .token_floats = 4 * (int64_t)problem->slice.pairs};
    const int64_t tokens = rl_max(1, (int64_t)problem->batch * problem->seq);
    const int64_t length = rl_max(1, along_batch ? problem->batch : problem->seq);
    const int64_t tiles = threads > 1 ? threads * TILES_FOR_EACH_THREAD : 1;
    plan->run_length = rl_min(rl_max(1, RUN_COEFFICIENTS / plan->token_floats),
                              rl_min(length, rl_ceil_div(tokens, tiles)));
    if (shared) {
        const int64_t groups = rl_ceil_div(tiles, rl_ceil_div(length, plan->run_length));
        plan->tile_lines = rl_max(1, problem->batch / groups);
    }
    return rl_choose_rows(&plan->kernels, problem, heads * plan->tile_lines);
}

rl_status rl_cpu_rope_config(const rl_rope_problem *problem, rl_rope_config *config,
                             const char **kernel) {
    RL_REQUIRE(!config->vector_bytes && !config->heads_per_thread && !config->block_size &&
                   !config->overlap && !config->stage_bytes && !config->no_bulk,
               "config takes only threads on a CPU; its other keys apply on a GPU");
    RL_REQUIRE(config->threads >= 0 && config->threads <= MAX_THREADS,
               "config.threads must be from 1 to %d, got %d", MAX_THREADS, config->threads);
    const int64_t heads = (int64_t)problem->operand[0].heads + problem->operand[1].heads;
    const int64_t elements = heads * problem->batch * problem->seq * problem->slice.head_dim;
    config->threads = config->threads ? rl_cpu_grant_threads(config->threads)
                                      : rl_cpu_threads_if(elements >= RL_PARALLEL_ELEMENTS);
    rl_row_kernels kernels;
    RL_TRY(rl_choose_rows(&kernels, problem, heads));
    *kernel = kernels.name;
    return RL_OK;
}

/* For a problem whose rows of one token all have the same coefficients. */
static rl_status run_tiles(const rl_rope_problem *problem, int32_t threads) {
    worker plan;
    RL_TRY(plan_work(&plan, problem, threads));
    const int64_t sizes[] = {[RL_BATCH] = problem->batch, [RL_SEQ] = problem->seq};
    const int64_t runs = rl_ceil_div(sizes[plan.along], plan.run_length);
    const int64_t tiles = runs * rl_ceil_div(sizes[plan.across], plan.tile_lines);
    /* Whole cache lines for each thread. */
    const int64_t floats = rl_ceil_div((plan.run_length + 1) * plan.token_floats, 16) * 16;
    float *memory = aligned_alloc(64, (size_t)(threads * floats) * sizeof(float));
    if (!memory)
        return RL_FAIL(RL_ERROR_MEMORY, "out of memory on cpu");
#pragma omp parallel num_threads(threads)
    {
        worker worker = plan;
        worker.scratch = memory + omp_get_thread_num() * floats;
        worker.coefficients = worker.scratch + plan.token_floats;
#pragma omp for schedule(static) nowait
        for (int64_t index = 0; index < tiles; index++) {
            tile tile = {{0}, {0}};
            tile.first[plan.along] = index % runs * plan.run_length;
            tile.first[plan.across] = index / runs * plan.tile_lines;
            tile.count[plan.along] =
                rl_min(plan.run_length, sizes[plan.along] - tile.first[plan.along]);
            tile.count[plan.across] =
                rl_min(plan.tile_lines, sizes[plan.across] - tile.first[plan.across]);
            process_tile(&worker, tile);
        }
        rl_finish_streaming();
    }
    free(memory);
    return RL_OK;
}

/* The problem of one head of each tensor, with that head's own frequencies. */
static rl_rope_problem head_alone(rl_rope_problem problem, int64_t head) {
    const int64_t first = head * problem.axes.head_step;
    problem.angles.turns += first;
    problem.angles.turns_high += first;
    problem.angles.frequencies += first;
    problem.axes.phase_rates += first;
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && problem.operand[i].heads; i++) {
        rl_rope_operand *operand = &problem.operand[i];
        operand->x = rl_element_at(operand->x, problem.dtype, head * operand->x_strides[RL_HEAD]);
        operand->y = rl_element_at(operand->y, problem.dtype, head * operand->y_strides[RL_HEAD]);
        operand->heads = 1;
    }
    return problem;
}

static rl_status run_heads(const rl_rope_problem *problem, int32_t threads) {
    if (!(problem->uses & RL_USES_HEAD_ANGLES))
        return run_tiles(problem, threads);
    for (int64_t head = 0; head < problem->operand[0].heads; head++) {
        const rl_rope_problem part = head_alone(*problem, head);
        RL_TRY(run_tiles(&part, threads));
    }
    return RL_OK;
}

rl_status rl_cpu_rope_fused(const rl_rope_problem *problem, const rl_rope_config *wanted) {
    rl_rope_config config = *wanted;
    const char *kernel;
    RL_TRY(rl_cpu_rope_config(problem, &config, &kernel));
    rl_report report;
    rl_rope_problem part;
    RL_TRY(rl_cpu_prepare(&part, problem, &report));
    if (problem->uses & RL_USES_XPOS && problem->operand[1].heads) { /* Q and K differ in gain */
        part.operand[1].heads = 0;
        RL_TRY(run_heads(&part, config.threads));
        part.operand[0] = problem->operand[1];
    }
    RL_TRY(run_heads(&part, config.threads));
    return rl_report_take(&report, rl_rope_explain_finding);
}
