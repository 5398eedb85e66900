/* What one thread of the staged kernel rotates, and by which angles. It compiles for both sides. On
 * a GPU `kind`, `dtype` and `at_once` are constants, so only one source's code is left. */
#ifndef RL_ROPE_STAGED_SEAT_H
#define RL_ROPE_STAGED_SEAT_H

#include "ops/rope/gather.h"
#include "ops/rope/staged_copies.h"

/* Past the tile's last token it repeats that one, so that whole warps can search together. */
RL_INLINE rl_site rl_tile_site(const rl_rope_problem *problem, const rl_staged_grid *grid,
                               const rl_tile *tile, uint32_t token) {
    const rl_batch_seq place =
        rl_unfold(&grid->lines, tile->line,
                  tile->token_tile * grid->tile_tokens + rl_least(token, tile->tokens - 1));
    return rl_find_site(problem, place.batch, place.seq,
                        token < tile->tokens && tile->head_tile == 0);
}

typedef struct rl_staged_seat {
    uint32_t pair, group, token; /* its first token; past any tile's for a thread with no seat */
    uint32_t head;               /* whose frequencies it has */
    rl_channels channels;
    uint64_t turns[RL_ROPE_MAX_AXES];
    double rates[RL_ROPE_MAX_AXES];
} rl_staged_seat;

RL_INLINE int32_t rl_terms_of(const rl_rope_problem *problem, rl_staged_angles kind) {
    return kind == RL_STAGED_PHASES ? problem->axes.terms : 1;
}

RL_INLINE int32_t rl_frequency_index(const rl_rope_problem *problem, const rl_staged_seat *seat,
                                     int32_t term) {
    return (int32_t)seat->head * problem->axes.head_step + term * problem->axes.term_step +
           (int32_t)seat->pair;
}

/* It starts the loads of the pair's frequencies, and does not wait for them. */
RL_INLINE rl_staged_seat rl_take_seat(const rl_rope_problem *problem, const rl_staged_grid *grid,
                                      const rl_tile *tile, rl_staged_angles kind, uint32_t index) {
    rl_staged_seat seat = {0, 0, index, 0, {0, 0}, {0}, {0}};
    seat.pair = rl_take_digit(&seat.token, grid->pairs);
    seat.group = rl_take_digit(&seat.token, grid->groups);
    seat.token = index < grid->seats ? seat.token : (uint32_t)RL_MAX_STAGED_TOKENS;
    if (kind == RL_STAGED_PHASES || kind == RL_STAGED_ANY)
        seat.head =
            rl_least(tile->head_tile * grid->tile_heads[0] + seat.group, grid->heads[0] - 1);
    const bool has_phases = kind == RL_STAGED_PHASE || kind == RL_STAGED_PHASES;
    RL_UNROLL
    for (int32_t term = 0; term < RL_ROPE_MAX_AXES; term++) {
        const int32_t at = rl_frequency_index(problem, &seat, term);
        const bool is_used = kind != RL_STAGED_ANY && term < rl_terms_of(problem, kind);
        if (is_used && (has_phases || problem->angles.has_axes))
            seat.turns[term] = problem->angles.turns[at];
        if (is_used && has_phases && problem->uses & RL_USES_FRACTIONS)
            seat.rates[term] = problem->axes.phase_rates[at];
    }
    seat.channels = rl_channels_of(problem, (int32_t)seat.pair);
    return seat;
}

/* The rotations of some of a seat's tokens. RL_STAGED_ANY has one token, and a matrix and an
 * exponent for each tensor. */
typedef struct rl_rotations {
    rl_matrix matrix[RL_STAGED_BATCH];
    int32_t exponent[RL_ROPE_MAX_TENSORS];
    bool applies[RL_STAGED_BATCH];
} rl_rotations;

RL_INLINE void rl_rotations_from_phases(rl_rotations *out, const rl_rope_problem *problem,
                                        const rl_staged_seat *seat, const rl_site *const *sites,
                                        rl_staged_angles kind, rl_dtype dtype, int32_t at_once) {
    uint32_t phase[RL_STAGED_BATCH] = {0};
    RL_UNROLL
    for (int32_t term = 0; term < RL_ROPE_MAX_AXES; term++) {
        if (term >= rl_terms_of(problem, kind))
            break;
        const uint32_t axis = term ? (uint32_t)term : (uint32_t)seat->turns[0] & RL_AXIS_MASK;
        uint32_t high = 0;
        RL_UNROLL
        for (int32_t k = 0; k < at_once; k++) {
            const int64_t whole = sites[k]->whole[axis];
            phase[k] += rl_phase((uint32_t)whole, seat->turns[term]);
            high |= (uint32_t)(whole >> 32);
        }
        if (problem->uses & RL_USES_FRACTIONS) {
            RL_UNROLL
            for (int32_t k = 0; k < at_once; k++)
                phase[k] += rl_phase_of_fraction(sites[k]->fraction[axis], seat->rates[term]);
        }
        if (RL_RARELY(high)) {
            const uint64_t far =
                problem->angles.turns_high[rl_frequency_index(problem, seat, term)];
            RL_UNROLL
            for (int32_t k = 0; k < at_once; k++)
                phase[k] += rl_high_phase(sites[k]->whole[axis], far);
        }
    }
    const float amplitude = problem->angles.amplitude;
    RL_UNROLL
    for (int32_t k = 0; k < at_once; k++) {
        const rl_sincos angle = rl_sincos_of_phase(phase[k], dtype != RL_F32);
        const float c = amplitude * angle.cos;
        const float s = (problem->backward ? -amplitude : amplitude) * angle.sin;
        const rl_matrix matrix = {c, -s, s, c};
        out->matrix[k] = matrix;
    }
}

RL_INLINE void rl_rotations_from_tables(rl_rotations *out, const rl_rope_problem *problem,
                                        const rl_staged_seat *seat, const rl_site *const *sites,
                                        rl_staged_angles kind, rl_dtype dtype, int32_t at_once) {
    const rl_rope_angles *angles = &problem->angles;
    rl_entries entries[RL_STAGED_BATCH];
    rl_pair_angles read[RL_STAGED_BATCH];
    RL_UNROLL
    for (int32_t k = 0; k < at_once; k++) {
        const uint32_t row = (uint32_t)sites[k]->whole[seat->turns[0] & RL_AXIS_MASK];
        entries[k] = rl_entries_of(angles, sites[k]->batch, out->applies[k] ? row : 0, seat->pair,
                                   seat->channels);
    }
    if (kind == RL_STAGED_COS_SIN)
        rl_gather_cos_sin(read, angles, dtype, entries, at_once);
    else
        rl_gather_angles(read, angles, dtype, entries, at_once);
    RL_UNROLL
    for (int32_t k = 0; k < at_once; k++)
        out->matrix[k] = rl_rotation(read[k], angles->amplitude, problem->backward);
}

RL_INLINE void rl_rotations_from_anything(rl_rotations *out, const rl_rope_problem *problem,
                                          const rl_staged_seat *seat, const rl_site *site,
                                          rl_dtype dtype) {
    /* xPos's own rounding leaves no room for a coarse sine. */
    const bool coarse = dtype != RL_F32 && !(problem->uses & RL_USES_XPOS);
    const rl_pair_angles angles =
        rl_angles_of_pair(problem, site, seat->head, (int32_t)seat->pair, coarse);
    RL_UNROLL
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS; i++) {
        if (i > 0 && !problem->operand[i].heads)
            break;
        const rl_gain gain =
            rl_gain_of_pair(problem, site, problem->operand[i].is_key, (int32_t)seat->pair);
        out->matrix[i] = rl_rotation(angles, gain.scale, problem->backward);
        out->exponent[i] = gain.exponent;
    }
}

/* For `token`, and the seat's next few. It needs the tile's sites, but not its rows. */
RL_INLINE rl_rotations rl_rotations_of(const rl_rope_problem *problem, const rl_staged_grid *grid,
                                       const rl_tile *tile, const rl_site *tile_sites,
                                       const rl_staged_seat *seat, uint32_t token,
                                       rl_staged_angles kind, rl_dtype dtype, int32_t at_once) {
    rl_rotations out = {{{0, 0, 0, 0}}, {0}, {false}};
    const rl_site *sites[RL_STAGED_BATCH] = {tile_sites};
    RL_UNROLL
    for (int32_t k = 0; k < at_once; k++, token += grid->token_slots) {
        sites[k] = &tile_sites[rl_least(token, tile->tokens - 1)];
        out.applies[k] = (token < tile->tokens) & sites[k]->rotates;
    }
    if (kind == RL_STAGED_PHASE || kind == RL_STAGED_PHASES)
        rl_rotations_from_phases(&out, problem, seat, sites, kind, dtype, at_once);
    else if (kind != RL_STAGED_ANY)
        rl_rotations_from_tables(&out, problem, seat, sites, kind, dtype, at_once);
    else if (out.applies[0])
        rl_rotations_from_anything(&out, problem, seat, sites[0], dtype);
    return out;
}

/* Where a seat's pairs of one token lie in a box. Their first channels are at `at`, and at each
 * `step` from there before `end`, every one with the swizzle. */
typedef struct rl_seat_walk {
    uint32_t at, step, end, swizzle, partner;
} rl_seat_walk;

RL_INLINE rl_seat_walk rl_walk_of(const rl_staged_grid *grid, const rl_tile *tile,
                                  const rl_staged_seat *seat, uint32_t token, int32_t tensor) {
    const rl_box_layout *box = &grid->y[tensor].box;
    const rl_channels channels = seat->channels;
    const uint32_t first = rl_place_in_box(box, token, grid->slice_channel + (uint32_t)channels.u);
    const rl_seat_walk walk = {first + seat->group * box->head, grid->groups.divisor * box->head,
                               first + tile->heads[tensor] * box->head,
                               rl_swizzle(box->spread, seat->pair),
                               (uint32_t)(channels.v - channels.u) * box->channel};
    return walk;
}

#endif
