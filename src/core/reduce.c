/* Reductions: checked here, run by a device's kernels. */
#include "core/tensor.h"

/* A pass aims for this many independent parts, each of at least this many elements. The CPU has
 * few threads, so it takes one more part only for each CPU_GRAIN elements of the tensor. */
enum { PARTS = 1 << 17, PART_LENGTH = 64, CPU_GRAIN = 1 << 15 };

static int64_t count_parts(const rl_reduction *job) {
    const int64_t kept = job->kept.count, folded = job->folded.count;
    const int64_t most = job->kept.device == RL_CPU ? kept * folded / CPU_GRAIN : PARTS;
    return rl_max(1, rl_min(most, rl_min(PARTS / kept, folded / PART_LENGTH)));
}

/* `kept` and `folded` are views of one tensor, each with the other's dimensions cut to 1. */
static rl_status reduce(double *out, rl_op op, const rl_tensor *kept, const rl_tensor *folded) {
    rl_reduction job = {.kept = rl_loop_make(RL_ROW_MAJOR, kept, NULL, NULL),
                        .folded = rl_loop_make(RL_MEMORY_ORDER, folded, NULL, NULL),
                        .out = out,
                        .op = op};
    job.parts = count_parts(&job);
    const rl_kernels *kernels = rl_backend_of(kept->device)->kernels;
    if (job.parts == 1)
        return kernels->reduce(&job);

    RL_TEMPORARY(partial);
    RL_TRY(
        rl_tensor_empty(&partial, 2, (int64_t[]){job.parts, job.kept.count}, RL_F64, kept->device));
    job.out = partial.data;
    RL_TRY(kernels->reduce(&job));
    rl_tensor elements = partial, parts = partial;
    elements.shape[0] = parts.shape[1] = 1;
    return reduce(out, op, &elements, &parts);
}

rl_status rl_tensor_reduce(const rl_tensor *out, rl_op op, const rl_tensor *tensor) {
    RL_REQUIRE(op == RL_OP_ADD || op == RL_OP_MAX || op == RL_OP_MIN,
               "a reduction adds or takes the maximum or the minimum");
    RL_TRY(rl_tensor_use(tensor, "the tensor"));
    RL_TRY(rl_tensor_use_on(out, "the output", tensor->device));
    RL_REQUIRE(out->dtype == RL_F64 && rl_tensor_is_contiguous(out) && out->ndim == tensor->ndim &&
                   !rl_tensors_overlap(out, tensor),
               "the output must be a separate, dense f64 tensor with %d dimensions", tensor->ndim);
    rl_tensor kept = *tensor, folded = *tensor;
    for (int32_t dim = 0; dim < tensor->ndim; dim++) {
        RL_REQUIRE(out->shape[dim] == 1 || out->shape[dim] == tensor->shape[dim],
                   "shape %s does not reduce to %s", rl_tensor_text(tensor).text,
                   rl_tensor_text(out).text);
        (out->shape[dim] == 1 ? &kept : &folded)->shape[dim] = 1;
    }
    if (rl_tensor_numel(tensor) > 0)
        return reduce(out->data, op, &kept, &folded);
    RL_REQUIRE(op == RL_OP_ADD || rl_tensor_numel(out) == 0, "an empty tensor has no %s",
               op == RL_OP_MAX ? "maximum" : "minimum");
    return rl_tensor_fill(out, &(rl_fill){.kind = RL_FILL_CONSTANT});
}
