/* Matrix products in f64. A thread takes a tile of the output, and widens the operands a tile at a
 * time into dense buffers that stay in its cache, whatever their dtypes and strides. */
#include "cpu/kernels.h"

/* A block of ROWS x COLUMNS totals stays in registers. */
enum { TILE = 64, ROWS = 4, COLUMNS = 8 };

typedef struct tile {
    double at[TILE][TILE];
} tile;

static int64_t round_up(int64_t size, int64_t multiple) {
    return rl_ceil_div(size, multiple) * multiple;
}

/* Whole blocks are multiplied, so what lies past the edge must be zero and not merely unused. */
static void clear(tile *tile, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < round_up(rows, ROWS); row++)
        memset(tile->at[row], 0, (size_t)round_up(columns, COLUMNS) * sizeof(double));
}

static void widen(tile *to, const rl_loop_operand *from, int64_t first, rl_matrix_strides strides,
                  int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row++)
        rl_cpu_load_f64(to->at[row],
                        rl_element_at(from->data, from->dtype, first + row * strides.row),
                        from->dtype, strides.column, columns);
}

RL_INLINE void multiply_block(tile *totals, const tile *a, const tile *b, int64_t row,
                              int64_t column, int64_t depth) {
    double block[ROWS][COLUMNS];
    for (int32_t i = 0; i < ROWS; i++)
        memcpy(block[i], &totals->at[row + i][column], sizeof block[i]);
    for (int64_t k = 0; k < depth; k++)
        for (int32_t i = 0; i < ROWS; i++)
#pragma omp simd
            for (int32_t j = 0; j < COLUMNS; j++)
                block[i][j] += a->at[row + i][k] * b->at[k][column + j];
    for (int32_t i = 0; i < ROWS; i++)
        memcpy(&totals->at[row + i][column], block[i], sizeof block[i]);
}

RL_VECTORISED static void multiply_tiles(tile *totals, const tile *a, const tile *b, int64_t rows,
                                         int64_t columns, int64_t depth) {
    for (int64_t column = 0; column < columns; column += COLUMNS)
        for (int64_t row = 0; row < rows; row += ROWS)
            multiply_block(totals, a, b, row, column, depth);
}

static void compute_tile(const rl_product *job, rl_loop_offsets at, int64_t row, int64_t column) {
    const rl_loop_operand *operand = job->batch.operand;
    const int64_t rows = rl_min(TILE, job->m - row), columns = rl_min(TILE, job->n - column);
    _Alignas(RL_CACHE_LINE) tile totals, a, b;
    clear(&totals, rows, columns);
    clear(&a, rows, rl_min(TILE, job->k));
    clear(&b, rl_min(TILE, job->k), columns);
    for (int64_t k = 0; k < job->k; k += TILE) {
        const int64_t depth = rl_min(TILE, job->k - k);
        widen(&a, &operand[1], at.of[1] + row * job->a.row + k * job->a.column, job->a, rows,
              depth);
        widen(&b, &operand[2], at.of[2] + k * job->b.row + column * job->b.column, job->b, depth,
              columns);
        multiply_tiles(&totals, &a, &b, rows, columns, depth);
    }
    for (int64_t i = 0; i < rows; i++) {
        const int64_t first = at.of[0] + (row + i) * job->out.row + column * job->out.column;
        rl_cpu_store_f64(rl_element_at(operand[0].data, operand[0].dtype, first), totals.at[i],
                         operand[0].dtype, job->out.column, columns);
    }
}

static bool is_large(const rl_product *job) {
    const double products = (double)(job->batch.count * job->m * job->n) * (double)job->k;
    return products >= 16.0 * RL_PARALLEL_ELEMENTS;
}

rl_status rl_cpu_matmul(const rl_product *job) {
    const int64_t across = rl_ceil_div(job->n, TILE), tiles = across * rl_ceil_div(job->m, TILE);
#pragma omp parallel for num_threads(rl_cpu_threads_if(is_large(job)))
    for (int64_t i = 0; i < job->batch.count * tiles; i++)
        compute_tile(job, rl_loop_locate(&job->batch, i / tiles), i % tiles / across * TILE,
                     i % across * TILE);
    return RL_OK;
}
