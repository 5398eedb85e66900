/* The fused CPU kernel. Threads share runs of tokens. A token's coefficients are worked out once
 * and serve all its heads, which are visited in the order of the output's memory. */
#include "cpu/rope/rows.h"

#include <omp.h>
#include <stdlib.h>

/* Where heads lie far apart, a run has enough tokens to make long stretches of each head, and
 * few enough that their coefficients stay in the nearest cache. */
enum { RUN_COEFFICIENTS = 4096, MAX_THREADS = 1024 };

/* One thread's state. Tokens form a grid whose inner axis is the one closer in memory. */
typedef struct worker {
    const rl_rope_problem *problem;
    rl_rotate_rows *rotate[RL_ROPE_MAX_TENSORS];
    int32_t inner_axis;
    int64_t run_length, token_floats;
    float *coefficients, *scratch;
    rl_token cached; /* whose coefficients the first slot holds, if it rotates */
} worker;

static rl_rows rows_at(const worker *worker, const rl_rope_operand *operand, const rl_token *token,
                       uint32_t head) {
    const rl_dtype dtype = worker->problem->dtype;
    return (rl_rows){
        .x = rl_element_at(operand->x, dtype,
                           rl_row_offset(operand->x_strides, token->batch, token->seq, head)),
        .y = rl_element_at(operand->y, dtype,
                           rl_row_offset(operand->y_strides, token->batch, token->seq, head)),
        .x_stride = operand->x_strides[RL_CHANNEL],
        .y_stride = operand->y_strides[RL_CHANNEL],
        .coefficients = worker->coefficients,
        .scratch = worker->scratch,
    };
}

static void pass_token(const worker *worker, const rl_token *token) {
    const rl_rope_problem *problem = worker->problem;
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && !problem->inplace; i++) {
        for (int32_t head = 0; head < problem->operand[i].heads; head++) {
            const rl_rows row = rows_at(worker, &problem->operand[i], token, (uint32_t)head);
            rl_cpu_move_row(row.y, row.y_stride, row.x, row.x_stride, problem->dtype,
                            problem->slice.head_dim);
        }
    }
}

/* After one head's stretch of tokens comes the next head's, and then the first head's next. */
static int64_t bytes_to_next_stretch(const worker *worker, const rl_rope_operand *operand,
                                     int64_t head, int64_t count) {
    const int64_t *strides = operand->x_strides;
    const int64_t elements = head + 1 < operand->heads
                                 ? strides[RL_HEAD]
                                 : count * strides[worker->inner_axis] - head * strides[RL_HEAD];
    return elements * rl_size_of(worker->problem->dtype);
}

/* Rotates `count` neighbouring tokens, whose coefficients are ready. */
static void rotate_tokens(const worker *worker, const rl_token *first, int64_t count) {
    const int32_t axis = count > 1 ? worker->inner_axis : RL_HEAD;
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS; i++) {
        const rl_rope_operand *operand = &worker->problem->operand[i];
        const int64_t calls = count > 1 ? operand->heads : operand->heads > 0;
        for (int64_t head = 0; count > 0 && head < calls; head++) {
            rl_rows rows = rows_at(worker, operand, first, (uint32_t)head);
            rows.count = count > 1 ? count : operand->heads;
            rows.x_step = operand->x_strides[axis];
            rows.y_step = operand->y_strides[axis];
            rows.coefficient_step = count > 1 ? worker->token_floats : 0;
            rows.prefetch_bytes =
                count > 1 ? bytes_to_next_stretch(worker, operand, head, count) : RL_PREFETCH_BYTES;
            worker->rotate[i](worker->problem, &rows);
        }
    }
}

static bool is_cached(const worker *worker, const rl_token *token) {
    const rl_token *cached = &worker->cached;
    return cached->rotates && !worker->problem->angles.per_token && cached->t == token->t &&
           cached->h == token->h && cached->w == token->w;
}

static void process_run(worker *worker, uint32_t outer, uint32_t begin, uint32_t end) {
    const bool along_seq = worker->inner_axis == RL_SEQ;
    rl_token first = {0};
    int64_t ready = 0;
    for (uint32_t inner = begin; inner < end; inner++) {
        const rl_token token = rl_find_safe_token(worker->problem, along_seq ? outer : inner,
                                                  along_seq ? inner : outer, true);
        if (!token.rotates) {
            rotate_tokens(worker, &first, ready);
            pass_token(worker, &token);
            ready = 0;
            continue;
        }
        if (ready > 0 || !is_cached(worker, &token))
            rl_compute_coefficients(worker->coefficients + ready * worker->token_floats,
                                    worker->scratch, worker->problem, &token);
        if (ready++ == 0)
            first = worker->cached = token;
    }
    rotate_tokens(worker, &first, ready);
}

static worker plan_work(const rl_rope_problem *problem) {
    const int64_t *strides = problem->operand[0].y_strides;
    const bool along_batch =
        problem->seq == 1 || (problem->batch > 1 && strides[RL_BATCH] < strides[RL_SEQ]);
    worker worker = {.problem = problem,
                     .inner_axis = along_batch ? RL_BATCH : RL_SEQ,
                     .run_length = 1,
                     .token_floats = 4 * (int64_t)problem->slice.pairs};
    if (problem->operand[0].heads == 1 || strides[RL_HEAD] > strides[worker.inner_axis])
        worker.run_length = rl_max(1, RUN_COEFFICIENTS / worker.token_floats);
    return worker;
}

rl_status rl_cpu_rope_config(const rl_rope_problem *problem, rl_rope_config *config) {
    RL_REQUIRE(!config->vector_bytes && !config->heads_per_thread && !config->block_size &&
                   !config->overlap,
               "config takes only threads on a CPU; its other keys apply on a GPU");
    RL_REQUIRE(config->threads >= 0 && config->threads <= MAX_THREADS,
               "config.threads must be from 1 to %d, got %d", MAX_THREADS, config->threads);
    const int64_t heads = (int64_t)problem->operand[0].heads + problem->operand[1].heads;
    const int64_t elements = heads * problem->batch * problem->seq * problem->slice.head_dim;
    config->threads = config->threads ? rl_cpu_grant_threads(config->threads)
                                      : rl_cpu_threads_if(elements >= RL_PARALLEL_ELEMENTS);
    return RL_OK;
}

rl_status rl_cpu_rope_fused(const rl_rope_problem *problem, const rl_rope_config *wanted) {
    rl_rope_config config = *wanted;
    RL_TRY(rl_cpu_rope_config(problem, &config));
    rl_report report;
    rl_rope_problem prepared;
    RL_TRY(rl_cpu_prepare(&prepared, problem, &report));
    rl_treat_batch_as_heads(&prepared);
    problem = &prepared;

    worker plan = plan_work(&prepared);
    RL_TRY(rl_choose_rows(plan.rotate, problem));
    const int64_t inner = plan.inner_axis == RL_SEQ ? problem->seq : problem->batch;
    const int64_t runs_per_line = rl_ceil_div(inner, plan.run_length);
    const int64_t runs =
        runs_per_line * (plan.inner_axis == RL_SEQ ? problem->batch : problem->seq);
    /* Whole cache lines for each thread. */
    const int64_t floats = rl_ceil_div((plan.run_length + 1) * plan.token_floats, 16) * 16;
    float *memory = aligned_alloc(64, (size_t)(config.threads * floats) * sizeof(float));
    if (!memory)
        return RL_FAIL(RL_ERROR_MEMORY, "out of memory on cpu");
#pragma omp parallel num_threads(config.threads)
    {
        worker worker = plan;
        worker.scratch = memory + omp_get_thread_num() * floats;
        worker.coefficients = worker.scratch + plan.token_floats;
#pragma omp for schedule(static) nowait
        for (int64_t run = 0; run < runs; run++) {
            const int64_t begin = run % runs_per_line * plan.run_length;
            process_run(&worker, (uint32_t)(run / runs_per_line), (uint32_t)begin,
                        (uint32_t)rl_min(begin + plan.run_length, inner));
        }
        rl_finish_streaming();
    }
    free(memory);
    return rl_report_take(&report, rl_rope_explain_finding);
}
