/* Fills, elementwise maps, reductions and comparisons: checked here, run by a device's kernels. */
#include "core/tensor.h"

/* A reduction pass aims for this many independent parts, each of at least this many elements. */
enum { REDUCTION_PARTS = 1 << 17, REDUCTION_PART_LENGTH = 64 };

static double rounded(double value, rl_dtype dtype) {
    union {
        double f64;
        float f32;
        uint16_t half;
        uint8_t byte;
    } stored = {0};
    rl_store_f64(&stored, dtype, 0, value);
    return rl_load_f64(&stored, dtype, 0);
}

/* Otherwise rounding would carry random values out of [low, high). */
static rl_status require_range_in_dtype(const rl_fill *fill, rl_dtype dtype) {
    const double low = fill->low, high = fill->high;
    if (fill->kind == RL_FILL_INTEGERS) {
        const double limit = ldexp(1, rl_precision_of(dtype));
        RL_REQUIRE(low >= -limit && high - 1 <= limit,
                   "low and high must be within %.0f, past which dtype %s skips integers", limit,
                   rl_dtype_name(dtype));
        return RL_OK;
    }
    const double middle = rounded(low + (high - low) / 2, dtype);
    RL_REQUIRE(fmax(-low, high) <
                       rl_traits_of(dtype).most + rl_ulp(rl_traits_of(dtype).most, dtype) / 2 &&
                   middle >= low && middle < high,
               "low and high must be a range that dtype %s can hold, got %.9g and %.9g",
               rl_dtype_name(dtype), low, high);
    return RL_OK;
}

static rl_status require_fill(const rl_fill *fill, rl_dtype dtype) {
    RL_REQUIRE(fill, "the fill is missing");
    RL_REQUIRE(fill->kind >= RL_FILL_CONSTANT && fill->kind <= RL_FILL_INTEGERS,
               "%d is not a kind of fill", fill->kind);
    if (fill->kind == RL_FILL_UNIFORM || fill->kind == RL_FILL_NORMAL)
        RL_REQUIRE(!rl_is_integer(dtype), "dtype must be a floating one, got %s",
                   rl_dtype_name(dtype));
    if (fill->kind == RL_FILL_UNIFORM || fill->kind == RL_FILL_INTEGERS)
        RL_REQUIRE(fill->low < fill->high && isfinite(fill->high - fill->low),
                   "low must be below high, got %.17g and %.17g", fill->low, fill->high);
    if (fill->kind == RL_FILL_INTEGERS)
        RL_REQUIRE(fill->low >= -0x1p53 && fill->high <= 0x1p53 && fill->low == floor(fill->low) &&
                       fill->high == floor(fill->high),
                   "low and high must be integers within 2^53");
    if (fill->kind == RL_FILL_INTEGERS && rl_is_integer(dtype))
        RL_REQUIRE(fill->low >= rl_traits_of(dtype).least &&
                       fill->high - 1 <= rl_traits_of(dtype).most,
                   "low and high must be a range that dtype %s can hold, got %.0f and %.0f",
                   rl_dtype_name(dtype), fill->low, fill->high);
    const bool has_range = fill->kind == RL_FILL_UNIFORM || fill->kind == RL_FILL_INTEGERS;
    return has_range && !rl_is_integer(dtype) ? require_range_in_dtype(fill, dtype) : RL_OK;
}

rl_status rl_tensor_fill(const rl_tensor *tensor, const rl_fill *fill) {
    RL_TRY(rl_tensor_use_as_output(tensor, "the tensor", tensor ? tensor->device : RL_CPU));
    RL_TRY(require_fill(fill, tensor->dtype));
    const rl_loop_order order = fill->kind == RL_FILL_CONSTANT ? RL_MEMORY_ORDER : RL_ROW_MAJOR;
    const rl_loop loop = rl_loop_make(order, tensor, NULL, NULL);
    return loop.count ? rl_backend_of(loop.device)->kernels->fill(&loop, fill) : RL_OK;
}

static rl_status broadcast_operand(rl_tensor *view, const rl_tensor *operand, const char *name,
                                   const rl_tensor *out) {
    RL_TRY(rl_tensor_use_on(operand, name, out->device));
    RL_REQUIRE(!rl_tensors_overlap(operand, out), "%s overlaps the output", name);
    return rl_tensor_expand(view, operand, out->ndim, out->shape);
}

rl_status rl_tensor_map(const rl_tensor *out, rl_op op, const rl_tensor *a, const rl_tensor *b) {
    RL_REQUIRE(op >= 0 && op < RL_OP_COUNT, "%d is not an operation", op);
    RL_REQUIRE(out, "the output is missing");
    RL_TRY(rl_tensor_use_as_output(out, "the output", out->device));
    RL_TEMPORARY(left);
    RL_TEMPORARY(right);
    RL_TRY(broadcast_operand(&left, a, "the first operand", out));
    RL_TRY(broadcast_operand(&right, op >= RL_OP_ADD ? b : a, "the second operand", out));
    const rl_loop loop = rl_loop_make(RL_MEMORY_ORDER, out, &left, &right);
    return loop.count ? rl_backend_of(loop.device)->kernels->map(&loop, op) : RL_OK;
}

/* `kept` and `folded` are views of one tensor, each with the other's dimensions cut to 1. */
static rl_status reduce(double *out, rl_op op, const rl_tensor *kept, const rl_tensor *folded) {
    rl_reduction job = {.kept = rl_loop_make(RL_ROW_MAJOR, kept, NULL, NULL),
                        .folded = rl_loop_make(RL_MEMORY_ORDER, folded, NULL, NULL),
                        .out = out,
                        .op = op};
    job.parts = rl_max(
        1, rl_min(REDUCTION_PARTS / job.kept.count, job.folded.count / REDUCTION_PART_LENGTH));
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
    RL_REQUIRE(op == RL_OP_ADD || op == RL_OP_MAX, "a reduction adds or takes the maximum");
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
    RL_REQUIRE(op == RL_OP_ADD || rl_tensor_numel(out) == 0, "an empty tensor has no maximum");
    return rl_tensor_fill(out, &(rl_fill){.kind = RL_FILL_CONSTANT});
}

rl_status rl_tolerance_require(const rl_tolerance *tolerance) {
    RL_REQUIRE(tolerance, "the tolerance is missing");
    RL_REQUIRE(tolerance->atol >= 0 && tolerance->rtol >= 0 &&
                   isfinite(tolerance->atol + tolerance->rtol),
               "atol and rtol must be finite and not negative");
    RL_REQUIRE(tolerance->arithmetic >= RL_ARITHMETIC_EXACT &&
                   tolerance->arithmetic <= RL_ARITHMETIC_DTYPE,
               "%d is not a kind of arithmetic", tolerance->arithmetic);
    return RL_OK;
}

rl_status rl_tensor_compare(const rl_tensor *got, const rl_tensor *want,
                            const rl_tolerance *tolerance, rl_verdict *verdict) {
    RL_TRY(rl_tolerance_require(tolerance));
    RL_REQUIRE(verdict, "the verdict is missing");
    RL_TRY(rl_tensor_use(got, "got"));
    RL_TRY(rl_tensor_use_on(want, "want", got->device));
    RL_REQUIRE(rl_tensor_has_shape(got, want->ndim, want->shape),
               "got and want must have one shape, but are %s and %s", rl_tensor_text(got).text,
               rl_tensor_text(want).text);
    const rl_comparison job = {rl_loop_make(RL_ROW_MAJOR, got, want, NULL), *tolerance};
    *verdict = rl_verdict_empty();
    return job.loop.count ? rl_backend_of(got->device)->kernels->compare(&job, verdict) : RL_OK;
}
