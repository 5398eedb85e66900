/* Selection by a tensor of indices: checked here, but for the indices, which the kernels check. */
#include "core/tensor.h"

rl_status rl_explain_bad_index(int32_t finding, long long index, long long size) {
    (void)finding;
    return RL_FAIL(RL_ERROR_ARGUMENT,
                   "index %lld is outside a dimension of %lld; index_select counts from 0", index,
                   size);
}

rl_status rl_tensor_index_select(const rl_tensor *out, const rl_tensor *tensor, int32_t dim,
                                 const rl_tensor *index) {
    RL_TRY(rl_tensor_use_as_output(out, "the output", out ? out->device : RL_CPU));
    RL_TRY(rl_tensor_use_as_input(tensor, "the tensor", out));
    RL_TRY(rl_tensor_use_as_input(index, "index", out));
    RL_TRY(rl_tensor_require_dim(tensor, dim));
    RL_REQUIRE(rl_is_index(index->dtype), "index must be i32 or i64, got %s",
               rl_dtype_name(index->dtype));
    RL_REQUIRE(out->dtype == tensor->dtype && out->ndim == tensor->ndim - 1 + index->ndim,
               "the output must be %s with %d dimensions", rl_dtype_name(tensor->dtype),
               tensor->ndim - 1 + index->ndim);

    /* Both take the output's shape, and each stands still along the other's dimensions. */
    rl_tensor source = *tensor, indices = *index;
    source.ndim = indices.ndim = out->ndim;
    for (int32_t i = 0; i < out->ndim; i++) {
        const bool indexed = i >= dim && i < dim + index->ndim;
        const int32_t own = indexed ? i - dim : i < dim ? i : i + 1 - index->ndim;
        source.shape[i] = indices.shape[i] = (indexed ? index : tensor)->shape[own];
        source.strides[i] = indexed ? 0 : tensor->strides[own];
        indices.strides[i] = indexed ? index->strides[own] : 0;
    }
    RL_REQUIRE(rl_tensor_has_shape(out, source.ndim, source.shape),
               "the output must have shape %s, got %s", rl_tensor_text(&source).text,
               rl_tensor_text(out).text);
    RL_REQUIRE(tensor->shape[dim] > 0 || rl_tensor_numel(index) == 0,
               "an empty dimension has nothing to select");
    const rl_gather job = {rl_loop_make(RL_MEMORY_ORDER, out, &source, &indices),
                           tensor->shape[dim], tensor->strides[dim]};
    return job.loop.count ? rl_backend_of(out->device)->kernels->gather(&job) : RL_OK;
}
