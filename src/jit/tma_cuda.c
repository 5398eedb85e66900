#include "jit/tma.h"

#include "core/cuda.h"
#include "core/driver.h"
#include "core/tensor.h"

_Static_assert(sizeof(CUtensorMap) == RL_TMA_BYTES, "a tensor map's size has changed");

static CUtensorMapDataType type_of(rl_dtype dtype) {
    switch (dtype) {
    case RL_F16: return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
    case RL_BF16: return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    case RL_F32: return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
    case RL_F64: return CU_TENSOR_MAP_DATA_TYPE_FLOAT64;
    case RL_I32: return CU_TENSOR_MAP_DATA_TYPE_INT32;
    case RL_I64: return CU_TENSOR_MAP_DATA_TYPE_INT64;
    default: return CU_TENSOR_MAP_DATA_TYPE_UINT8; /* every other dtype is of one byte */
    }
}

static CUtensorMapSwizzle swizzle_of(int32_t bytes) {
    switch (bytes) {
    case 32: return CU_TENSOR_MAP_SWIZZLE_32B;
    case 64: return CU_TENSOR_MAP_SWIZZLE_64B;
    case 128: return CU_TENSOR_MAP_SWIZZLE_128B;
    default: return CU_TENSOR_MAP_SWIZZLE_NONE;
    }
}

static CUtensorMapL2promotion promotion_of(int32_t bytes) {
    switch (bytes) {
    case 64: return CU_TENSOR_MAP_L2_PROMOTION_L2_64B;
    case 128: return CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
    case 256: return CU_TENSOR_MAP_L2_PROMOTION_L2_256B;
    default: return CU_TENSOR_MAP_L2_PROMOTION_NONE;
    }
}

rl_status rl_tma_encode(void *map, rl_device device, const rl_tensor *tensor,
                        const rl_tma_options *options) {
    static const cuuint32_t EVERY_ELEMENT[RL_TMA_MAX_DIMS] = {1, 1, 1, 1, 1};
    rl_tma_plan plan;
    RL_REQUIRE(map, "the map is missing");
    RL_TRY(rl_tma_make_plan(&plan, tensor, options));
    RL_REQUIRE(device != RL_CPU, "a tensor map needs a GPU");
    RL_TRY(rl_tensor_use_on(tensor, "the tensor", device));
    RL_ENTER_GPU(gpu, device);
    if (gpu->info.arch < 90)
        return RL_FAIL(RL_ERROR_UNSUPPORTED, "a tensor map needs sm_90 or later, got sm_%d",
                       gpu->info.arch);
    _Alignas(RL_TMA_BYTES) CUtensorMap encoded; /* the caller's bytes need not be aligned */
    RL_TRY_DRIVER(TensorMapEncodeTiled(
        &encoded, type_of(tensor->dtype), (cuuint32_t)tensor->ndim, tensor->data, plan.sizes,
        plan.strides + 1, plan.box, EVERY_ELEMENT, CU_TENSOR_MAP_INTERLEAVE_NONE,
        swizzle_of(options->swizzle_bytes), promotion_of(options->l2_promotion_bytes),
        options->fill_nan ? CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA
                          : CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
    memcpy(map, &encoded, sizeof encoded);
    return RL_OK;
}
