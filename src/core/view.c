/* Views: other shapes over the same storage. */
#include "core/storage.h"
#include "core/tensor.h"

rl_status rl_tensor_require_dim(const rl_tensor *tensor, int32_t dim) {
    RL_REQUIRE(dim >= 0 && dim < tensor->ndim, "shape %s has no dimension %d, counting from 0",
               rl_tensor_text(tensor).text, dim);
    return RL_OK;
}

/* An empty view keeps its address, which so never leaves the storage. */
static void advance(rl_tensor *view, int64_t elements) {
    if (rl_tensor_numel(view) > 0)
        view->data = (char *)view->data + elements * rl_size_of(view->dtype);
}

void rl_tensor_alias(rl_tensor *out, const rl_tensor *tensor) {
    rl_storage_retain(tensor->storage);
    *out = *tensor;
}

/* Gives `view` strides that visit the tensor's elements in the same order, if there are any. */
static bool find_strides(rl_tensor *view, const rl_tensor *tensor) {
    const rl_loop runs = rl_loop_make(RL_ROW_MAJOR, tensor, NULL, NULL);
    int32_t run = 0;
    int64_t covered = 1;
    for (int32_t dim = view->ndim - 1; dim >= 0; dim--) {
        if (covered == runs.shape[run] && run + 1 < runs.ndim) {
            run++;
            covered = 1;
        }
        view->strides[dim] = runs.operand[0].strides[run] * covered;
        covered *= view->shape[dim];
        if (covered > runs.shape[run])
            return false;
    }
    return true;
}

/* The tensor under another shape, with dense strides that may be wrong for it. */
static rl_status with_shape(rl_tensor *view, const rl_tensor *tensor, int32_t ndim,
                            const int64_t *shape) {
    RL_TRY(rl_shape_require(ndim, shape));
    *view = *tensor;
    rl_tensor_set_shape(view, ndim, shape, NULL);
    RL_REQUIRE(rl_tensor_numel(view) == rl_tensor_numel(tensor),
               "shape %s must have the %lld elements of %s", rl_tensor_text(view).text,
               (long long)rl_tensor_numel(tensor), rl_tensor_text(tensor).text);
    return RL_OK;
}

rl_status rl_tensor_view(rl_tensor *out, const rl_tensor *tensor, int32_t ndim,
                         const int64_t *shape) {
    rl_tensor view;
    RL_TRY(with_shape(&view, tensor, ndim, shape));
    RL_REQUIRE(rl_tensor_is_contiguous(tensor) || find_strides(&view, tensor),
               "shape %s cannot be a view of %s with strides %s; make it contiguous first",
               rl_tensor_text(&view).text, rl_tensor_text(tensor).text,
               rl_shape_text(tensor->ndim, tensor->strides).text);
    rl_tensor_alias(out, &view);
    return RL_OK;
}

rl_status rl_tensor_reshape(rl_tensor *out, const rl_tensor *tensor, int32_t ndim,
                            const int64_t *shape) {
    rl_tensor view;
    RL_TRY(with_shape(&view, tensor, ndim, shape));
    if (rl_tensor_is_contiguous(tensor) || find_strides(&view, tensor)) {
        rl_tensor_alias(out, &view);
        return RL_OK;
    }
    RL_TEMPORARY(dense);
    RL_TRY(rl_tensor_convert(&dense, tensor, tensor->dtype, tensor->device));
    return rl_tensor_view(out, &dense, ndim, shape);
}

rl_status rl_tensor_permute(rl_tensor *out, const rl_tensor *tensor, const int32_t *order) {
    RL_REQUIRE(order || tensor->ndim == 0, "the order is missing");
    rl_tensor view = *tensor;
    bool taken[RL_MAX_DIMS] = {false};
    for (int32_t dim = 0; dim < tensor->ndim; dim++) {
        RL_TRY(rl_tensor_require_dim(tensor, order[dim]));
        RL_REQUIRE(!taken[order[dim]], "the order must name each dimension once");
        taken[order[dim]] = true;
        view.shape[dim] = tensor->shape[order[dim]];
        view.strides[dim] = tensor->strides[order[dim]];
    }
    rl_tensor_alias(out, &view);
    return RL_OK;
}

/* Counts the view's last dimension and its strides in elements of its new dtype. */
static rl_status rescale(rl_tensor *view, int64_t old_size) {
    const int64_t size = rl_size_of(view->dtype);
    const char *name = rl_dtype_name(view->dtype);
    const int32_t last = view->ndim - 1;
    const bool empty = rl_tensor_numel(view) == 0;
    RL_REQUIRE(last >= 0 && (view->strides[last] == 1 || view->shape[last] == 1 || empty),
               "%s has another size, so the tensor needs a last dimension with a stride of 1",
               name);
    RL_REQUIRE(view->shape[last] * old_size % size == 0,
               "the last dimension's %lld bytes are not a whole number of %s",
               (long long)(view->shape[last] * old_size), name);
    bool aligned = (uintptr_t)view->data % (uintptr_t)size == 0;
    for (int32_t dim = 0; dim < last; dim++) {
        aligned = aligned && (view->shape[dim] == 1 || view->strides[dim] * old_size % size == 0);
        view->strides[dim] = view->strides[dim] * old_size / size;
    }
    RL_REQUIRE(aligned || empty, "the tensor's rows are not aligned for %s; clone it first", name);
    view->shape[last] = view->shape[last] * old_size / size;
    view->strides[last] = 1;
    return rl_shape_require(view->ndim, view->shape);
}

rl_status rl_tensor_bitcast(rl_tensor *out, const rl_tensor *tensor, rl_dtype dtype) {
    RL_REQUIRE(rl_is_dtype(dtype), "%d is not a dtype", dtype);
    rl_tensor view = *tensor;
    view.dtype = dtype;
    if (rl_size_of(dtype) != rl_size_of(tensor->dtype))
        RL_TRY(rescale(&view, rl_size_of(tensor->dtype)));
    rl_tensor_alias(out, &view);
    return RL_OK;
}

rl_status rl_tensor_expand(rl_tensor *out, const rl_tensor *tensor, int32_t ndim,
                           const int64_t *shape) {
    RL_TRY(rl_shape_require(ndim, shape));
    int64_t strides[RL_MAX_DIMS] = {0};
    const int32_t added = ndim - tensor->ndim;
    bool fits = added >= 0;
    for (int32_t dim = 0; fits && dim < tensor->ndim; dim++) {
        if (tensor->shape[dim] == shape[added + dim])
            strides[added + dim] = tensor->strides[dim];
        else
            fits = tensor->shape[dim] == 1;
    }
    RL_REQUIRE(fits, "shape %s cannot be broadcast to %s", rl_tensor_text(tensor).text,
               rl_shape_text(ndim, shape).text);
    rl_tensor_alias(out, tensor);
    rl_tensor_set_shape(out, ndim, shape, strides);
    return RL_OK;
}

rl_status rl_tensor_transpose(rl_tensor *out, const rl_tensor *tensor, int32_t a, int32_t b) {
    RL_TRY(rl_tensor_require_dim(tensor, a));
    RL_TRY(rl_tensor_require_dim(tensor, b));
    rl_tensor view = *tensor;
    view.shape[a] = tensor->shape[b];
    view.shape[b] = tensor->shape[a];
    view.strides[a] = tensor->strides[b];
    view.strides[b] = tensor->strides[a];
    rl_tensor_alias(out, &view);
    return RL_OK;
}

rl_status rl_tensor_narrow(rl_tensor *out, const rl_tensor *tensor, int32_t dim, int64_t first,
                           int64_t length) {
    RL_TRY(rl_tensor_require_dim(tensor, dim));
    RL_REQUIRE(first >= 0 && length >= 0 && first <= tensor->shape[dim] - length,
               "%lld elements after the first %lld do not fit in a dimension of %lld",
               (long long)length, (long long)first, (long long)tensor->shape[dim]);
    rl_tensor_alias(out, tensor);
    out->shape[dim] = length;
    advance(out, first * out->strides[dim]);
    return RL_OK;
}

rl_status rl_tensor_select(rl_tensor *out, const rl_tensor *tensor, int32_t dim, int64_t index) {
    RL_TRY(rl_tensor_narrow(out, tensor, dim, index, 1));
    out->ndim--;
    for (; dim < out->ndim; dim++) {
        out->shape[dim] = out->shape[dim + 1];
        out->strides[dim] = out->strides[dim + 1];
    }
    return RL_OK;
}

rl_status rl_tensor_as_strided(rl_tensor *out, const rl_tensor *tensor, int32_t ndim,
                               const int64_t *shape, const int64_t *strides, int64_t offset) {
    RL_REQUIRE(tensor->storage, "the tensor has no storage of ropelab's");
    RL_TRY(rl_shape_require(ndim, shape));
    rl_tensor view = *tensor;
    rl_tensor_set_shape(&view, ndim, shape, strides);
    const int64_t extent = rl_tensor_extent(&view);
    const int64_t room = tensor->storage->bytes / rl_size_of(tensor->dtype);
    RL_REQUIRE(
        extent >= 0 && offset >= 0 && offset <= room - extent,
        "shape %s with strides %s and offset %lld does not fit in a storage of %lld elements",
        rl_tensor_text(&view).text, rl_shape_text(ndim, view.strides).text, (long long)offset,
        (long long)room);
    view.data = tensor->storage->data;
    advance(&view, offset);
    rl_tensor_alias(out, &view);
    return RL_OK;
}

rl_status rl_tensor_span(rl_tensor *out, const rl_tensor *tensor) {
    const int64_t count = tensor->storage ? tensor->storage->bytes / rl_size_of(tensor->dtype) : 0;
    return rl_tensor_as_strided(out, tensor, 1, &count, NULL, 0);
}
