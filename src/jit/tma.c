/* The driver answers every mistake in a tensor map with "invalid value", so its rules are here. */
#include "jit/tma.h"

#include "core/tensor.h"

enum { UNIT = 16, MAX_BOX = 256 };
static const int64_t MAX_SIZE = (int64_t)1 << 32, STRIDE_LIMIT = (int64_t)1 << 40;

static rl_status check_options(const rl_tensor *tensor, const rl_tma_options *options) {
    RL_REQUIRE_UNUSED(options->reserved);
    rl_dtype_info dtype;
    RL_TRY(rl_dtype_describe(tensor->dtype, &dtype));
    for (int32_t dim = 0; dim < tensor->ndim; dim++)
        RL_REQUIRE(options->box[dim] >= 1 && options->box[dim] <= MAX_BOX,
                   "each size of the box must be from 1 to %d, got %d", MAX_BOX, options->box[dim]);
    const int32_t row = options->box[tensor->ndim - 1] * dtype.size;
    const int32_t swizzle = options->swizzle_bytes, promotion = options->l2_promotion_bytes;
    RL_REQUIRE(row % UNIT == 0, "the box's last size must be a multiple of %d bytes, got %d bytes",
               UNIT, row);
    RL_REQUIRE(swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128,
               "swizzle_bytes must be 0, 32, 64 or 128, got %d", swizzle);
    RL_REQUIRE(swizzle == 0 || row <= swizzle,
               "the box's last size, %d bytes, must be within swizzle_bytes, %d", row, swizzle);
    RL_REQUIRE(promotion == 0 || promotion == 64 || promotion == 128 || promotion == 256,
               "l2_promotion_bytes must be 0, 64, 128 or 256, got %d", promotion);
    RL_REQUIRE(!options->fill_nan || (dtype.precision > 0 && dtype.size > 1),
               "fill_nan needs a float of 16 bits or more, got %s", rl_dtype_name(tensor->dtype));
    return RL_OK;
}

rl_status rl_tma_make_plan(rl_tma_plan *plan, const rl_tensor *tensor,
                           const rl_tma_options *options) {
    RL_REQUIRE(options, "the options are missing");
    RL_TRY(rl_tensor_use(tensor, "the tensor"));
    const int32_t ndim = tensor->ndim, element = rl_dtype_size(tensor->dtype);
    RL_REQUIRE(ndim >= 1 && ndim <= RL_TMA_MAX_DIMS,
               "a tensor map has from 1 to %d dimensions, got %d", RL_TMA_MAX_DIMS, ndim);
    RL_TRY(check_options(tensor, options));
    RL_REQUIRE(rl_tensor_numel(tensor) > 0, "a tensor map cannot be of an empty tensor");
    RL_REQUIRE((uintptr_t)tensor->data % UNIT == 0,
               "the tensor must start at a multiple of %d bytes, and this view does not", UNIT);
    RL_REQUIRE(tensor->shape[ndim - 1] == 1 || tensor->strides[ndim - 1] == 1,
               "the tensor's last dimension must have a stride of 1, got %lld",
               (long long)tensor->strides[ndim - 1]);
    *plan = (rl_tma_plan){.strides = {(uint64_t)element}};
    for (int32_t i = 0; i < ndim; i++) {
        const int32_t dim = ndim - 1 - i;
        RL_REQUIRE(tensor->shape[dim] <= MAX_SIZE, "each size of the tensor must be at most 2^32");
        plan->sizes[i] = (uint64_t)tensor->shape[dim];
        plan->box[i] = (uint32_t)options->box[dim];
        if (i == 0)
            continue;
        /* A dimension of one has any stride, so it gets that of a padded dense tensor. */
        const uint64_t dense = (plan->sizes[i - 1] * plan->strides[i - 1] + UNIT - 1) / UNIT * UNIT;
        plan->strides[i] = plan->sizes[i] == 1 ? dense : (uint64_t)tensor->strides[dim] * element;
        RL_REQUIRE(plan->strides[i] % UNIT == 0 && plan->strides[i] < (uint64_t)STRIDE_LIMIT,
                   "each stride but the last must be a multiple of %d bytes below 2^40, got %llu "
                   "bytes; pad the rows, and narrow the tensor",
                   UNIT, (unsigned long long)plan->strides[i]);
    }
    return RL_OK;
}

rl_status rl_tma_check(const rl_tensor *tensor, const rl_tma_options *options) {
    rl_tma_plan plan;
    return rl_tma_make_plan(&plan, tensor, options);
}
