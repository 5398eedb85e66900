/* Matrix products: checked here, run by a device's kernels. */
#include "core/tensor.h"

static int64_t rows_of(const rl_tensor *matrices) {
    return matrices->shape[matrices->ndim - 2];
}

static int64_t columns_of(const rl_tensor *matrices) {
    return matrices->shape[matrices->ndim - 1];
}

static rl_matrix_strides strides_of(const rl_tensor *matrices) {
    const int64_t *last = &matrices->strides[matrices->ndim - 1];
    return (rl_matrix_strides){last[-1], last[0]};
}

/* The first element of each matrix. */
static rl_tensor batch_of(const rl_tensor *matrices) {
    rl_tensor batch = rl_tensor_borrow(matrices);
    batch.ndim -= 2;
    return batch;
}

rl_status rl_tensor_matmul(const rl_tensor *out, const rl_tensor *a, const rl_tensor *b) {
    RL_TRY(rl_tensor_use_as_output(out, "the output", out ? out->device : RL_CPU));
    RL_TRY(rl_tensor_use_as_input(a, "the first operand", out));
    RL_TRY(rl_tensor_use_as_input(b, "the second operand", out));
    RL_REQUIRE(out->ndim >= 2 && a->ndim >= 2 && b->ndim >= 2 && columns_of(a) == rows_of(b) &&
                   rows_of(a) == rows_of(out) && columns_of(b) == columns_of(out),
               "shapes %s and %s do not multiply to %s", rl_tensor_text(a).text,
               rl_tensor_text(b).text, rl_tensor_text(out).text);
    const rl_tensor batch = batch_of(out), a_batch = batch_of(a), b_batch = batch_of(b);
    rl_tensor left, right;
    RL_TRY(rl_tensor_expand(&left, &a_batch, batch.ndim, batch.shape));
    RL_TRY(rl_tensor_expand(&right, &b_batch, batch.ndim, batch.shape));
    if (rl_tensor_numel(out) == 0 || columns_of(a) == 0)
        return rl_tensor_fill(out, &(rl_fill){.kind = RL_FILL_CONSTANT});
    const rl_product job = {.batch = rl_loop_make(RL_ROW_MAJOR, &batch, &left, &right),
                            .m = rows_of(a),
                            .n = columns_of(b),
                            .k = columns_of(a),
                            .out = strides_of(out),
                            .a = strides_of(a),
                            .b = strides_of(b)};
    return rl_backend_of(out->device)->kernels->matmul(&job);
}
