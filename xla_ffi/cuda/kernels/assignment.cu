// Linear assignment. A block solves one problem, and each thread owns every 256th job. One step of
// a search is a scan of the agent's costs, and one barrier at which the warps share their nearest
// jobs.
#include "cuda/kernels.h"
#include "cuda/support/launch.cuh"
#include "cuda/support/tile.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kWarps = kBlockThreads / kWarp;

// A job's rank is its number, with a bit set if it is taken, and another if it is scarce.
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
  double *agent_prices, *job_prices, *distances;
  int32_t *agents, *jobs;  // the rows or columns that they are
  int32_t* job_of;
  uint32_t* holders;   // each job's agent, with the bits of its rank
  int32_t* came_from;  // its complement, once the job is settled

  const T* costs;
  int64_t agent_pitch, job_pitch;
  int32_t agent_count, job_count;
  Rescaling rescaling;

  __device__ __forceinline__ Solver(double* memory, int64_t side)
      : agent_prices(memory), job_prices(memory + side), distances(memory + 2 * side) {
    agents = reinterpret_cast<int32_t*>(memory + 3 * side), jobs = agents + side;
    job_of = jobs + side, came_from = job_of + side;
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

  // Gives whether the rows are the agents.
  __device__ __forceinline__ bool begin(const AssignmentPlan& plan, int64_t problem,
                                        int32_t (&counts)[2], double (&ranges)[kWarps][3]) {
    const int warp = threadIdx.x / kWarp;
    if (warp < 2) {
      const int32_t side = warp ? plan.columns : plan.rows;
      const uint8_t* valid = (warp ? plan.valid_columns : plan.valid_rows) + problem * side;
      const int32_t found = list_valid(warp ? jobs : agents, valid, side);
      if (threadIdx.x % kWarp == 0) counts[warp] = found;
    }
    __syncthreads();
    const bool rows_are_agents = counts[0] <= counts[1];
    int32_t *rows = agents, *columns = jobs;
    agents = rows_are_agents ? rows : columns, jobs = rows_are_agents ? columns : rows;
    agent_count = lesser(counts[0], counts[1]), job_count = greater(counts[0], counts[1]);
    agent_pitch = rows_are_agents ? plan.columns : 1,
    job_pitch = rows_are_agents ? 1 : plan.columns;
    costs = static_cast<const T*>(plan.costs) + problem * plan.rows * plan.columns;

    LengthRange range;
    for (int32_t job = threadIdx.x; job < job_count; job += kBlockThreads) {
      agent_prices[job] = job_prices[job] = 0, job_of[job] = -1, holders[job] = 0;
      const T* line = costs + jobs[job] * job_pitch;
#pragma unroll 2
      for (int32_t agent = 0; std::is_floating_point_v<T> && agent < agent_count; ++agent) {
        range.add(plan.length(line[agents[agent] * agent_pitch]));
      }
    }
    const bool has_large = greater(-range.lowest, range.highest) > Rescaling::kLarge;
    if (__syncthreads_or(has_large)) rescaling = merged(range, ranges).rescaling(agent_count);
    return rows_are_agents;
  }

  // Shortens the ways that lead through `agent`, and gives the nearest job that is not settled.
  // `start` is the agent's distance less its price. Steps take turns with two arrays for `shared`.
  __device__ __forceinline__ Nearest scan(const AssignmentPlan& plan, int32_t agent, double start,
                                          bool is_first, Nearest (&shared)[kWarps]) {
    const T* line = costs + agents[agent] * agent_pitch;
    Nearest nearest{INFINITY, UINT32_MAX};
#pragma unroll 1
    for (int32_t job = threadIdx.x; job < job_count; job += kBlockThreads) {
      if (!is_first && came_from[job] < 0) continue;
      const double length = rescaling(plan.length(line[jobs[job] * job_pitch]));
      const double way = (start + length) - job_prices[job];
      if (is_first || way < distances[job]) distances[job] = way, came_from[job] = agent;
      const double distance = distances[job];
      if (distance < INFINITY) nearest.keep_nearer(distance, (holders[job] & ~kNumber) | job);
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

  __device__ __forceinline__ void find_a_job(const AssignmentPlan& plan, int32_t seeker,
                                             Nearest (&shared)[2][kWarps]) {
    // Until a free job is found, the search would end by taking this job from an agent who leaves,
    // or with -1 by the seeker's leaving.
    int32_t last = -1, steps = 0;
    double total = 0, start = 0;
    bool is_found = false;
    for (int32_t agent = seeker; !is_found; ++steps) {
      const Nearest nearest = scan(plan, agent, start, steps == 0, shared[steps & 1]);
      if ((nearest.rank & kScarce) && !(nearest.distance < total)) break;
      const int32_t job = nearest.rank & kNumber;
      if (job % kBlockThreads == int(threadIdx.x)) came_from[job] = ~came_from[job];
      is_found = !(nearest.rank & kTaken);
      agent = holders[job] & kNumber;
      start = is_found ? nearest.distance : nearest.distance - agent_prices[agent];
      if (is_found || start < total) total = start, last = job;
    }
    for (int32_t own = threadIdx.x; own < job_count; own += kBlockThreads) {
      if (came_from[own] >= 0 || (is_found && own == last)) continue;
      const double gain = total - distances[own];
      job_prices[own] -= gain, agent_prices[holders[own] & kNumber] += gain;
      if (!is_found) holders[own] |= kScarce;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
      agent_prices[seeker] += total;
      if (!is_found && last >= 0) job_of[holders[last] & kNumber] = -1;
      for (int32_t job = last; steps > 0 && job >= 0; --steps) {
        const int32_t agent = ~came_from[job], given_up = job_of[agent];
        holders[job] = (holders[job] & kScarce) | kTaken | agent;
        job_of[agent] = job, job = given_up;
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
    const bool rows_are_agents = solver.begin(plan, problem, counts, ranges);
    for (int32_t agent = 0; agent < solver.agent_count; ++agent)
      solver.find_a_job(plan, agent, nearest);
    for (int32_t i = threadIdx.x; i < solver.agent_count; i += kBlockThreads) {
      if (solver.job_of[i] < 0) continue;
      const int32_t agent = solver.agents[i], job = solver.jobs[solver.job_of[i]];
      (rows_are_agents ? of_row : of_column)[agent] = job;
      (rows_are_agents ? of_column : of_row)[job] = agent;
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
