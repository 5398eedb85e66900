#include "ops/prologue/choice.h"

#include <float.h>

/* What the vector kernels take of RoPE, and the plain ones among them. */
static const uint32_t plain_uses = RL_USES_OFFSET | RL_USES_IDS | RL_USES_AXES | RL_USES_GRID;
static const uint32_t other_uses = RL_USES_OFFSETS | RL_USES_BOUNDARIES | RL_USES_RANKS |
                                   RL_USES_F32_ANGLES | RL_USES_TABLES | RL_USES_TOKEN_TABLES |
                                   RL_USES_MIXED_AXES | RL_USES_SECTION_HALVES | RL_USES_FRACTIONS;

/* Whether every offset of a box with these strides fits 32 bits. */
static bool is_near(const int64_t *strides, const int64_t *sizes, int64_t unit) {
    double last = (double)sizes[RL_CHANNEL];
    for (int32_t dim = 0; dim < RL_CHANNEL; dim++)
        last += strides[dim] < 0 ? INFINITY : (double)strides[dim] * (double)(sizes[dim] - 1);
    return last < 0x1p32 * (double)unit;
}

static bool are_indices_near(const rl_prologue_problem *problem, const rl_integers *indices,
                             int64_t batch_stride, int64_t axis_stride) {
    const int64_t seq = problem->seq.divisor;
    return is_near((int64_t[]){2 * batch_stride, 2 * indices->stride, 2 * axis_stride},
                   (int64_t[]){problem->tokens / seq, seq, RL_ROPE_MAX_AXES, 2}, 1);
}

static bool takes_vectors(const rl_view *view, const int64_t *sizes, int32_t vector) {
    const int64_t *strides = view->strides;
    return !view->data ||
           ((uintptr_t)view->data % (uintptr_t)(vector * rl_size_of(view->dtype)) == 0 &&
            (strides[RL_BATCH] | strides[RL_SEQ] | strides[RL_HEAD]) % vector == 0 &&
            strides[RL_CHANNEL] == 1 && is_near(strides, sizes, vector));
}

bool rl_prologue_has_vectors(const rl_prologue_problem *problem, int32_t vector) {
    const rl_rope_problem *rope = &problem->rope;
    bool has =
        !(rope->uses & ~(plain_uses | other_uses)) &&
        rl_angle_offset((uint32_t)rope->slice.pairs, (uint32_t)vector, false) <= RL_ANGLE_BYTES &&
        are_indices_near(problem, &problem->slots, problem->slots_batch_stride, 0);
    for (int32_t run = 0; run < RL_ROPE_MAX_AXES; run++)
        has = has && rope->axes.run_ends[run] % vector == 0;
    for (int32_t i = 0; i < problem->parts; i++) {
        const rl_part *part = &problem->part[i];
        const int64_t seq = problem->seq.divisor, rows = rl_max(1, part->page_rows.divisor);
        const int64_t sizes[] = {problem->tokens / seq, seq, part->heads, part->width};
        const int64_t pages[] = {part->slot_count / rows, rows, part->heads, part->width};
        has = has && part->width % (2 * vector) == 0 && part->heads <= UINT16_MAX &&
              (part->normed | part->first | part->pairs) % vector == 0 &&
              takes_vectors(&part->x, sizes, vector) && takes_vectors(&part->dy, sizes, vector) &&
              takes_vectors(&part->affine[RL_OF_WEIGHT], sizes, vector) &&
              takes_vectors(&part->affine[RL_OF_BIAS], sizes, vector) &&
              takes_vectors(&part->sink[RL_TO_TENSOR].view, sizes, vector) &&
              takes_vectors(&part->sink[RL_TO_CACHE].view, pages, vector);
    }
    return has;
}

static bool has_norm(const rl_prologue_problem *problem) {
    bool has = false;
    for (int32_t i = 0; i < problem->parts; i++)
        has |= problem->part[i].normed != 0;
    return has;
}

bool rl_prologue_is_plain(const rl_prologue_problem *problem) {
    const rl_rope_problem *rope = &problem->rope;
    const rl_rope_places *places = &rope->positions;
    bool plain =
        !(rope->uses & ~plain_uses) && !problem->is_layer && !problem->is_after &&
        (problem->eps >= FLT_MIN || !has_norm(problem)) &&
        (problem->weight_offset == 0 || problem->weight_offset == 1) &&
        are_indices_near(problem, &places->ids, places->ids_batch_stride, places->ids_axis_stride);
    for (int32_t i = 0; i < problem->parts; i++) {
        const rl_part *part = &problem->part[i];
        const rl_view *weight = &part->affine[RL_OF_WEIGHT];
        const rl_sink *sink = rl_first_sink(part);
        plain = plain && !part->affine[RL_OF_BIAS].data &&
                (!weight->data || weight->dtype == rope->dtype) && sink->view.data &&
                (sink->view.dtype == RL_F8E4M3 ||
                 (sink->view.dtype == rope->dtype && !sink->is_scaled)) &&
                part->has_cache == (sink == &part->sink[RL_TO_CACHE]) && !sink->scale_step;
    }
    return plain;
}

bool rl_prologue_is_direct(const rl_prologue_problem *problem) {
    const int32_t width = problem->part[0].width;
    const int64_t seq = problem->seq.divisor;
    bool direct = problem->parts > 0 && !problem->over_token &&
                  !(problem->rope.uses & ~(uint32_t)(RL_USES_OFFSET | RL_USES_IDS)) &&
                  2 * problem->part[0].pairs == width &&
                  (width == 64 || width == 128 || width == 256) &&
                  rl_max(seq, problem->tokens / seq) <= RL_MAX_GRID_YZ;
    for (int32_t i = 0; i < problem->parts; i++) {
        const rl_part *part = &problem->part[i];
        const rl_view *weight = &part->affine[RL_OF_WEIGHT];
        direct = direct && part->width == width && part->normed % width == 0 &&
                 (!weight->data || (part->pairs && !weight->strides[RL_HEAD])) &&
                 (!problem->rope.backward ||
                  (part->normed && part->pairs && !part->gradient[RL_OF_WEIGHT].by_head));
    }
    return direct;
}
