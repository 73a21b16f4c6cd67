// Linear assignment. A block solves one problem, and each thread owns every 256th job. One step of
// a search is a scan of the agent's costs, and one barrier at which the warps share their nearest
// jobs.
#include "cuda/kernels.h"
#include "cuda/support/launch.cuh"
#include "cuda/support/tile.cuh"

namespace jaxops::cuda {
namespace {

constexpr int kWarps = kBlockThreads / kWarp;

// A job's rank is its number, with this bit set if it is taken.
constexpr int32_t kTaken = 1 << 30;

struct Nearest {
  double distance;
  int32_t rank;

  __device__ __forceinline__ void keep_nearer(double other, int32_t other_rank) {
    const bool is_nearer = other < distance || (other == distance && other_rank < rank);
    distance = is_nearer ? other : distance, rank = is_nearer ? other_rank : rank;
  }
};

// The whole block calls every method.
template <class T>
struct Solver {
  double *agent_prices, *job_prices, *distances;
  int32_t *agents, *jobs;  // the rows or columns that they are
  int32_t *job_of, *agent_of;
  int32_t* came_from;  // its complement, once the job is settled

  const T* costs;
  int64_t agent_pitch, job_pitch;
  int32_t agent_count, job_count;
  double factor;

  __device__ __forceinline__ Solver(double* memory, int64_t side)
      : agent_prices(memory), job_prices(memory + side), distances(memory + 2 * side) {
    agents = reinterpret_cast<int32_t*>(memory + 3 * side), jobs = agents + side;
    job_of = jobs + side, agent_of = job_of + side, came_from = agent_of + side;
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
                                        int32_t (&counts)[2]) {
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

    bool shrinks = false;
    for (int32_t job = threadIdx.x; job < job_count; job += kBlockThreads) {
      agent_prices[job] = job_prices[job] = 0, job_of[job] = agent_of[job] = -1;
      for (int32_t agent = 0; std::is_same_v<T, double> && agent < agent_count; ++agent) {
        shrinks |= plan.is_too_large(costs[agents[agent] * agent_pitch + jobs[job] * job_pitch]);
      }
    }
    factor = plan.factor(__syncthreads_or(shrinks));
    return rows_are_agents;
  }

  // Shortens the ways that lead through `agent`, who is `distance` away, and gives the nearest job
  // that is not settled. Steps take turns with two arrays for `shared`.
  __device__ __forceinline__ Nearest scan(int32_t agent, double distance, bool is_first,
                                          Nearest (&shared)[kWarps]) {
    const T* line = costs + agents[agent] * agent_pitch;
    const double start = distance - agent_prices[agent];
    Nearest nearest{INFINITY, INT32_MAX};
    for (int32_t job = threadIdx.x; job < job_count; job += kBlockThreads) {
      if (!is_first && came_from[job] < 0) continue;
      const double length = AssignmentPlan::length(line[jobs[job] * job_pitch], factor);
      const double way = (start + length) - job_prices[job];
      if (is_first || way < distances[job]) distances[job] = way, came_from[job] = agent;
      nearest.keep_nearer(distances[job], agent_of[job] < 0 ? job : job | kTaken);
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

  __device__ __forceinline__ void find_a_job(int32_t seeker, Nearest (&shared)[2][kWarps]) {
    double distance = 0;
    int32_t agent = seeker, job = -1, steps = 0;
    for (; agent >= 0 && steps < job_count; ++steps) {
      const Nearest nearest = scan(agent, distance, steps == 0, shared[steps & 1]);
      if (!(nearest.distance < INFINITY)) break;
      distance = nearest.distance, job = nearest.rank & ~kTaken;
      if (job % kBlockThreads == int(threadIdx.x)) came_from[job] = ~came_from[job];
      agent = nearest.rank & kTaken ? agent_of[job] : -1;
    }
    const bool is_found = agent < 0;
    for (int32_t own = threadIdx.x; is_found && own < job_count; own += kBlockThreads) {
      if (came_from[own] >= 0 || own == job) continue;
      const double gain = distance - distances[own];
      job_prices[own] -= gain, agent_prices[agent_of[own]] += gain;
    }
    __syncthreads();
    if (!is_found) return;
    if (threadIdx.x == 0) {
      agent_prices[seeker] += distance;
      for (; steps > 0 && job >= 0; --steps) {
        agent = agent_of[job] = ~came_from[job];
        const int32_t given_up = job_of[agent];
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
    const bool rows_are_agents = solver.begin(plan, problem, counts);
    for (int32_t agent = 0; agent < solver.agent_count; ++agent) solver.find_a_job(agent, nearest);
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
