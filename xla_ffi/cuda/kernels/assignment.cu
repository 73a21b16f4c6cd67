// Linear assignment. A block solves one problem, and each thread owns every 256th column. One step
// of a search is a scan of the row's costs, and one barrier at which the warps share their nearest
// columns.
#include "cuda/kernels.h"
#include "cuda/support/launch.cuh"
#include "cuda/support/tile.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kWarps = kBlockThreads / kWarp;

// A column's rank is its number, with a bit set if it is taken, and another if it is scarce.
constexpr uint32_t kTaken = 1u << 30, kScarce = 1u << 31, kNumber = kTaken - 1;

struct Nearest {
  double distance;
  uint32_t rank;

  __device__ __forceinline__ void keep_nearer(double other, uint32_t other_rank) {
    const bool by_rank = other == distance || ((other_rank ^ rank) & kScarce);
    const bool is_nearer = by_rank ? other_rank < rank : other < distance;
    distance = is_nearer ? other : distance, rank = is_nearer ? other_rank : rank;
  }
};

// The whole block calls it with each thread's own range, and each gets the range of them all.
__device__ __forceinline__ LengthRange merged(LengthRange range, double (&shared)[kWarps][3]) {
#pragma unroll 1
  for (int gap = kWarp / 2; gap > 0; gap /= 2) {
    const double own[] = {range.lowest, range.second, range.highest};
#pragma unroll
    for (const double length : own) range.add(__shfl_xor_sync(kWholeWarp, length, gap));
  }
  double* of_warp = shared[threadIdx.x / kWarp];
  if (threadIdx.x % kWarp == 0)
    of_warp[0] = range.lowest, of_warp[1] = range.second, of_warp[2] = range.highest;
  __syncthreads();
#pragma unroll 1
  for (int i = 0; i < 3 * kWarps; ++i) range.add(shared[i / 3][i % 3]);
  return range;
}

// The whole block calls every method.
template <class T>
struct Solver {
  double *row_prices, *column_prices, *distances;
  int32_t *rows, *columns;  // their places in the given matrix
  int32_t* column_of;
  uint32_t* holders;   // each column's row, with the bits of its rank
  int32_t* came_from;  // its complement, once the column is settled

  const T* costs;
  int64_t row_pitch, column_pitch;
  int32_t row_count, column_count;
  Rescaling rescaling;

  __device__ __forceinline__ Solver(double* memory, int64_t side)
      : row_prices(memory), column_prices(memory + side), distances(memory + 2 * side) {
    rows = reinterpret_cast<int32_t*>(memory + 3 * side), columns = rows + side;
    column_of = columns + side, came_from = column_of + side;
    holders = reinterpret_cast<uint32_t*>(came_from + side);
  }

  // One warp calls this.
  __device__ __forceinline__ static int32_t list_valid(int32_t* places, const uint8_t* valid,
                                                       int32_t count) {
    const int lane = threadIdx.x % kWarp;
    int32_t found = 0;
    for (int32_t i = lane; i - lane < count; i += kWarp) {
      const bool is_valid = i < count && valid[i];
      const unsigned ballot = __ballot_sync(kWholeWarp, is_valid);
      if (is_valid) places[found + __popc(ballot & ((1u << lane) - 1))] = i;
      found += __popc(ballot);
    }
    return found;
  }

  // Gives whether the problem is transposed.
  __device__ __forceinline__ bool begin(const AssignmentPlan& plan, int64_t problem,
                                        int32_t (&counts)[2], double (&ranges)[kWarps][3]) {
    const int warp = threadIdx.x / kWarp;
    if (warp < 2) {
      const int32_t side = warp ? plan.columns : plan.rows;
      const uint8_t* valid = (warp ? plan.valid_columns : plan.valid_rows) + problem * side;
      const int32_t found = list_valid(warp ? columns : rows, valid, side);
      if (threadIdx.x % kWarp == 0) counts[warp] = found;
    }
    __syncthreads();
    const bool is_transposed = counts[0] > counts[1];
    int32_t *given_rows = rows, *given_columns = columns;
    rows = is_transposed ? given_columns : given_rows;
    columns = is_transposed ? given_rows : given_columns;
    row_count = lesser(counts[0], counts[1]), column_count = greater(counts[0], counts[1]);
    row_pitch = is_transposed ? 1 : plan.columns;
    column_pitch = is_transposed ? plan.columns : 1;
    costs = static_cast<const T*>(plan.costs) + problem * plan.rows * plan.columns;

    LengthRange range;
    for (int32_t column = threadIdx.x; column < column_count; column += kBlockThreads) {
      row_prices[column] = column_prices[column] = 0, column_of[column] = -1, holders[column] = 0;
      const T* line = costs + columns[column] * column_pitch;
#pragma unroll 2
      for (int32_t row = 0; std::is_floating_point_v<T> && row < row_count; ++row) {
        range.add(plan.length(line[rows[row] * row_pitch]));
      }
    }
    const bool has_large = greater(-range.lowest, range.highest) > Rescaling::kLarge;
    if (__syncthreads_or(has_large)) rescaling = merged(range, ranges).rescaling(row_count);
    return is_transposed;
  }

  // Shortens the ways that lead through `row`, and gives the nearest column that is not settled.
  // `start` is the row's distance less its price. Steps take turns with two arrays for `shared`.
  __device__ __forceinline__ Nearest scan(const AssignmentPlan& plan, int32_t row, double start,
                                          bool is_first, Nearest (&shared)[kWarps]) {
    const T* line = costs + rows[row] * row_pitch;
    Nearest nearest{INFINITY, UINT32_MAX};
#pragma unroll 1
    for (int32_t column = threadIdx.x; column < column_count; column += kBlockThreads) {
      if (!is_first && came_from[column] < 0) continue;
      const double length = rescaling(plan.length(line[columns[column] * column_pitch]));
      const double way = (start + length) - column_prices[column];
      if (is_first || way < distances[column]) distances[column] = way, came_from[column] = row;
      const double distance = distances[column];
      if (distance < INFINITY) nearest.keep_nearer(distance, (holders[column] & ~kNumber) | column);
    }
#pragma unroll
    for (int gap = kWarp / 2; gap > 0; gap /= 2) {
      const double other = __shfl_xor_sync(kWholeWarp, nearest.distance, gap);
      nearest.keep_nearer(other, __shfl_xor_sync(kWholeWarp, nearest.rank, gap));
    }
    Nearest& own = shared[threadIdx.x / kWarp];
    if (threadIdx.x % kWarp == 0) own.distance = nearest.distance, own.rank = nearest.rank;
    __syncthreads();
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      nearest.keep_nearer(shared[warp].distance, shared[warp].rank);
    }
    return nearest;
  }

  __device__ __forceinline__ void assign_row(const AssignmentPlan& plan, int32_t root,
                                             Nearest (&shared)[2][kWarps]) {
    // Until a free column is found, the search would end by taking this column from a row that
    // leaves, or with -1 by the root's leaving.
    int32_t last = -1, steps = 0;
    double total = 0, start = 0;
    bool is_found = false;
    for (int32_t row = root; !is_found; ++steps) {
      const Nearest nearest = scan(plan, row, start, steps == 0, shared[steps & 1]);
      if ((nearest.rank & kScarce) && !(nearest.distance < total)) break;
      const int32_t column = nearest.rank & kNumber;
      if (column % kBlockThreads == int(threadIdx.x)) came_from[column] = ~came_from[column];
      is_found = !(nearest.rank & kTaken);
      row = holders[column] & kNumber;
      start = is_found ? nearest.distance : nearest.distance - row_prices[row];
      if (is_found || start < total) total = start, last = column;
    }
    for (int32_t own = threadIdx.x; own < column_count; own += kBlockThreads) {
      if (came_from[own] >= 0 || (is_found && own == last)) continue;
      const double gain = total - distances[own];
      column_prices[own] -= gain, row_prices[holders[own] & kNumber] += gain;
      if (!is_found) holders[own] |= kScarce;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
      row_prices[root] += total;
      if (!is_found && last >= 0) column_of[holders[last] & kNumber] = -1;
      for (int32_t column = last; steps > 0 && column >= 0; --steps) {
        const int32_t row = ~came_from[column], given_up = column_of[row];
        holders[column] = (holders[column] & kScarce) | kTaken | row;
        column_of[row] = column, column = given_up;
      }
    }
    __syncthreads();
  }
};

template <class T, bool is_shared>
__global__ void __launch_bounds__(kBlockThreads, 2)
    assignment_kernel(const __grid_constant__ AssignmentPlan plan) {
  __shared__ double room[is_shared ? kMaxSharedSide * kAssignmentWords / 2 : 1];
  __shared__ Nearest nearest[2][kWarps];
  __shared__ int32_t counts[2];
  __shared__ double ranges[kWarps][3];
  for (int64_t problem = blockIdx.x; problem < plan.problems; problem += gridDim.x) {
    double* memory = room;
    if constexpr (!is_shared) {
      int32_t* words = plan.workspace + problem * plan.workspace_per_problem;
      memory = reinterpret_cast<double*>(words + reinterpret_cast<uintptr_t>(words) / 4 % 2);
    }
    int32_t* of_row = plan.column_of_row + problem * plan.rows;
    int32_t* of_column = plan.row_of_column + problem * plan.columns;
    for (int32_t i = threadIdx.x; i < plan.rows; i += kBlockThreads) of_row[i] = -1;
    for (int32_t i = threadIdx.x; i < plan.columns; i += kBlockThreads) of_column[i] = -1;

    Solver<T> solver(memory, is_shared ? kMaxSharedSide : greater(plan.rows, plan.columns));
    const bool is_transposed = solver.begin(plan, problem, counts, ranges);
    for (int32_t row = 0; row < solver.row_count; ++row) solver.assign_row(plan, row, nearest);
    for (int32_t i = threadIdx.x; i < solver.row_count; i += kBlockThreads) {
      if (solver.column_of[i] < 0) continue;
      const int32_t row = solver.rows[i], column = solver.columns[solver.column_of[i]];
      (is_transposed ? of_column : of_row)[row] = column;
      (is_transposed ? of_row : of_column)[column] = row;
    }
    __syncthreads();
  }
}

}  // namespace

void run(const AssignmentPlan& plan, cudaStream_t stream) {
  const int64_t side = greater(plan.rows, plan.columns);
  require(side <= kMaxSharedSide || plan.workspace_per_problem > kAssignmentWords * side,
          "the workspace must have more than 11 words for each row or column of the longer side");
  visit_cost(plan.dtype, [&]<class T>(T) {
    launch_blocks(side <= kMaxSharedSide ? assignment_kernel<T, true> : assignment_kernel<T, false>,
                  plan.problems, kBlockThreads, stream, plan);
  });
}

}  // namespace jaxops::cuda
