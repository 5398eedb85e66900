/* A plan's frequencies in the forms that kernels read, copied once to each device. */
#include "core/phase.h"
#include "core/storage.h"
#include "ops/rope/plan.h"

#include <stdatomic.h>
#include <stdlib.h>

/* frequency * 2^shift in turns, modulo 1, exact to the last of its 64 bits. */
static uint64_t to_turns(double frequency, int32_t shift) {
    int exponent;
    const uint64_t mantissa = (uint64_t)ldexp(frexp(fabs(frequency), &exponent), 53);
    const int32_t power = exponent - 53 + shift;
    const uint64_t turns = mantissa * rl_turns_of_power(power) +
                           (uint64_t)((__uint128_t)mantissa * rl_turns_of_power(power + 64) >> 64);
    return frequency < 0 ? 0 - turns : turns;
}

/* Each array has a row for each term and head, which starts on a 16-byte boundary. */
typedef struct layout {
    int64_t terms, heads, row, count;
} layout;

static layout layout_of(const rl_rope *rope) {
    const int64_t terms = rope->uses & RL_USES_MIXED_AXES ? rope->axis_count : 1;
    const int64_t heads = rl_max(rope->matrix_heads, 1),
                  row = 2 * rl_ceil_div(rope->slice.pairs, 2);
    return (layout){terms, heads, row, terms * heads * row};
}

typedef struct arrays {
    uint64_t *turns, *turns_high;
    double *phase_rates, *decays;
    float *frequencies;
} arrays;

static arrays arrays_in(void *memory, layout layout) {
    uint64_t *turns = memory;
    double *rates = (double *)(turns + 2 * layout.count), *decays = rates + layout.count;
    return (arrays){turns, turns + layout.count, rates, decays, (float *)(decays + layout.row)};
}

static void fill_row(arrays out, const rl_rope *rope, layout layout, int64_t term, int64_t head) {
    const int64_t pairs = rope->slice.pairs;
    for (int64_t i = 0; i < pairs; i++) {
        const int64_t axis = rope->axes ? rope->axes[i] : term;
        const int64_t from = rope->matrix_heads ? (axis * layout.heads + head) * pairs + i : i;
        const int64_t to = (term * layout.heads + head) * layout.row + i;
        const double frequency = rope->inv_freq ? rope->inv_freq[from] : 0;
        out.turns[to] = (to_turns(frequency, 0) & ~(uint64_t)RL_AXIS_MASK) | (uint64_t)axis;
        out.turns_high[to] = to_turns(frequency, 32);
        out.phase_rates[to] = frequency * (0x1p32 / (2 * M_PI));
        out.frequencies[to] = (float)frequency;
    }
}

static rl_status make_constants(rl_storage **out, const rl_rope *rope, rl_device device) {
    const layout layout = layout_of(rope);
    const size_t bytes = (size_t)(3 * layout.count + layout.row) * sizeof(double) +
                         (size_t)layout.count * sizeof(float);
    void *memory = calloc(bytes, 1);
    if (!memory)
        return RL_FAIL(RL_ERROR_MEMORY, "out of memory on cpu");
    const arrays host = arrays_in(memory, layout);
    for (int64_t term = 0; term < layout.terms; term++)
        for (int64_t head = 0; head < layout.heads; head++)
            fill_row(host, rope, layout, term, head);
    for (int32_t i = 0; i < rope->slice.pairs && rope->uses & RL_USES_XPOS; i++)
        host.decays[i] = log2(((double)i / rope->slice.pairs + 0.4) / 1.4) / rope->xpos_scale_base;
    const rl_status status = rl_storage_create(out, device, (int64_t)bytes, memory);
    free(memory);
    return status;
}

rl_status rl_rope_constants(const rl_rope *rope, rl_rope_problem *problem) {
    const layout layout = layout_of(rope);
    problem->axes.terms = (int32_t)layout.terms;
    if (!rope->inv_freq && !rope->axes && !(rope->uses & RL_USES_XPOS))
        return RL_OK;
    /* Only a cache changes, so the plan is still immutable to its users. */
    rl_storage *_Atomic *slot = &((rl_rope *)rope)->constants[1 + problem->device];
    if (!*slot) {
        rl_storage *made, *absent = NULL;
        RL_TRY(make_constants(&made, rope, problem->device));
        if (!atomic_compare_exchange_strong(slot, &absent, made))
            rl_storage_release(made);
    }
    rl_storage *storage = *slot;
    rl_storage_touch(storage, storage->bytes);
    const arrays found = arrays_in(storage->data, layout);
    problem->angles.turns = found.turns;
    problem->angles.turns_high = found.turns_high;
    problem->angles.frequencies = found.frequencies;
    problem->axes.phase_rates = found.phase_rates;
    problem->axes.decays = found.decays;
    problem->axes.term_step = (int32_t)(layout.heads * layout.row);
    problem->axes.head_step = layout.heads > 1 ? (int32_t)layout.row : 0;
    return RL_OK;
}
