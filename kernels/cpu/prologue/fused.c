/* Shares a prologue's tokens among CPU threads. */
#include "core/tensor.h"
#include "cpu/prologue/token.h"

#include <omp.h>

/* Each chunk of tokens has sums of its own, so the number of threads changes no bit. */
enum { SUMMED_CHUNKS = 128, CHUNKS_FOR_EACH_THREAD = 4 };

typedef struct memory {
    rl_tensor affine[RL_PROLOGUE_TENSORS][RL_AFFINE];
    rl_tensor buffers; /* a row for each thread */
    rl_tensor sums;    /* a row for each chunk */
    int64_t width, group_floats;
} memory;

static void release(memory *memory) {
    for (int32_t i = 0; i < RL_PROLOGUE_TENSORS * RL_AFFINE; i++)
        rl_tensor_release(&memory->affine[i / RL_AFFINE][i % RL_AFFINE]);
    rl_tensor_release(&memory->buffers);
    rl_tensor_release(&memory->sums);
}

static rl_status widen_affine(rl_tensor *out, const rl_prologue_problem *problem,
                              const rl_part *part, int32_t which) {
    const rl_view *view = &part->affine[which];
    RL_TRY(rl_tensor_empty(out, 2, (int64_t[]){part->heads, part->normed}, RL_F32, RL_CPU));
    float *values = out->data;
    for (int64_t head = 0; head < part->heads; head++)
        rl_cpu_load_row(values + head * part->normed,
                        rl_element_at(view->data, view->dtype, head * view->strides[RL_HEAD]),
                        view->dtype, view->strides[RL_CHANNEL], part->normed);
    for (int64_t i = 0; which == RL_OF_WEIGHT && i < rl_tensor_numel(out); i++)
        values[i] += problem->weight_offset;
    return RL_OK;
}

static rl_status allocate(memory *memory, const rl_prologue_problem *problem, int64_t threads) {
    int64_t columns = 0;
    for (int32_t index = 0; index < problem->parts; index++) {
        const rl_part *part = &problem->part[index];
        memory->width = rl_max(memory->width, part->width);
        memory->group_floats =
            rl_max(memory->group_floats, (int64_t)rl_heads_of_group(problem, part) * part->width);
        for (int32_t which = 0; which < RL_AFFINE; which++) {
            columns += part->gradient[which].count;
            if (part->affine[which].data)
                RL_TRY(widen_affine(&memory->affine[index][which], problem, part, which));
        }
    }
    const int64_t floats = 2 * memory->group_floats + 3 * memory->width + RL_CACHE_LINE;
    const int64_t chunks =
        rl_min(problem->tokens, columns ? SUMMED_CHUNKS : threads * CHUNKS_FOR_EACH_THREAD);
    RL_TRY(rl_tensor_empty(&memory->buffers, 2, (int64_t[]){threads, floats}, RL_F32, RL_CPU));
    RL_TRY(rl_tensor_empty(&memory->sums, 2, (int64_t[]){chunks, columns + 1}, RL_F64, RL_CPU));
    return rl_tensor_fill(&memory->sums, &(rl_fill){.kind = RL_FILL_CONSTANT});
}

static void run_chunk(const rl_prologue_problem *problem, const memory *memory, int64_t chunk) {
    rl_worker worker = {.problem = problem};
    worker.x = (float *)memory->buffers.data + omp_get_thread_num() * memory->buffers.shape[1];
    worker.g = worker.x + memory->group_floats;
    worker.own = worker.g + memory->group_floats;
    worker.other = worker.own + memory->width;
    worker.row = worker.other + memory->width;
    double *sums = (double *)memory->sums.data + chunk * memory->sums.shape[1];
    for (int32_t index = 0; index < problem->parts; index++)
        for (int32_t which = 0; which < RL_AFFINE; which++) {
            worker.affine[index][which] = memory->affine[index][which].data;
            worker.sums[index][which] = sums;
            sums += problem->part[index].gradient[which].count;
        }
    const int64_t chunks = memory->sums.shape[0], end = (chunk + 1) * problem->tokens / chunks;
    for (int64_t token = chunk * problem->tokens / chunks; token < end; token++)
        rl_cpu_prologue_token(&worker, rl_row_of_token(problem->seq, (uint32_t)token));
}

static void store_gradients(const rl_prologue_problem *problem, const rl_tensor *sums) {
    double *totals = sums->data;
    for (int64_t chunk = 1; chunk < sums->shape[0]; chunk++)
        for (int64_t column = 0; column < sums->shape[1]; column++)
            totals[column] += totals[chunk * sums->shape[1] + column];
    for (int32_t index = 0; index < problem->parts; index++)
        for (int32_t which = 0; which < RL_AFFINE; which++) {
            const rl_gradient *gradient = &problem->part[index].gradient[which];
            rl_cpu_store_f64(gradient->data, totals, gradient->dtype, 1, gradient->count);
            totals += gradient->count;
        }
}

static rl_status choose(const rl_prologue_problem *problem, rl_prologue_choice *choice) {
    const char *unused;
    choice->kernel = "portable";
    return rl_cpu_rope_config(&problem->rope, &choice->config, &unused);
}

static rl_status run(const rl_prologue_problem *given, const rl_rope_config *config,
                     const rl_tensor *workspace) {
    (void)workspace;
    rl_prologue_choice choice = {.config = *config};
    RL_TRY(choose(given, &choice));
    rl_report of_rope, of_slots = {0};
    rl_prologue_problem problem = *given;
    problem.report = &of_slots;
    RL_TRY(rl_cpu_prepare(&problem.rope, &given->rope, &of_rope));
    __attribute__((cleanup(release))) memory memory = {0};
    RL_TRY(allocate(&memory, &problem, choice.config.threads));
#pragma omp parallel for schedule(static) num_threads(choice.config.threads)
    for (int64_t chunk = 0; chunk < memory.sums.shape[0]; chunk++)
        run_chunk(&problem, &memory, chunk);
    store_gradients(&problem, &memory.sums);
    RL_TRY(rl_report_take(&of_rope, rl_rope_explain_finding));
    return rl_report_take(&of_slots, rl_prologue_explain_finding);
}

const rl_prologue_kernels rl_cpu_prologue_kernels = {.choose = choose, .run = run};
