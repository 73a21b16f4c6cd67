// Linear assignment. A task is one problem, and vectors run along the jobs.
#include "cpu/kernels.h"
#include "cpu/support/lane_tests.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

constexpr double kFar = INFINITY;

class Solver {
 public:
  explicit Solver(const AssignmentPlan& plan) : plan_(plan) {}

  void run(int64_t problem) {
    list_valid(rows_, plan_.valid_rows + problem * plan_.rows, plan_.rows);
    list_valid(columns_, plan_.valid_columns + problem * plan_.columns, plan_.columns);
    const bool rows_are_agents = rows_.size() <= columns_.size();
    const auto &agents = rows_are_agents ? rows_ : columns_,
               &jobs = rows_are_agents ? columns_ : rows_;
    vectors_ = ceil_div(jobs.size(), lanes);
    visit_cost(plan_.dtype, [&]<class T>(T) {
      read_costs(static_cast<const T*>(plan_.costs) + problem * plan_.rows * plan_.columns,
                 rows_are_agents, agents.size(), jobs.size());
    });

    job_of_.assign(agents.size(), -1), agent_of_.assign(jobs.size(), -1);
    agent_prices_.assign(agents.size(), 0);
    job_prices_.assign(vectors_, V{}), taken_.assign(vectors_, V{});
    came_from_.resize(vectors_);
    for (int32_t agent = 0; agent < std::ssize(agents); ++agent) find_a_job(agent);

    int32_t* of_row = plan_.column_of_row + problem * plan_.rows;
    int32_t* of_column = plan_.row_of_column + problem * plan_.columns;
    std::fill_n(of_row, plan_.rows, -1), std::fill_n(of_column, plan_.columns, -1);
    for (size_t agent = 0; agent < agents.size(); ++agent) {
      if (job_of_[agent] < 0) continue;
      const int32_t job = jobs[job_of_[agent]];
      (rows_are_agents ? of_row : of_column)[agents[agent]] = job;
      (rows_are_agents ? of_column : of_row)[job] = agents[agent];
    }
  }

 private:
  using V = Vec<double>;
  using M = Mask<double>;
  static constexpr int lanes = kLanes<double>;

  struct Settled {
    int32_t job;
    double distance, price;
  };

  static double* elements(std::vector<V>& vectors) {
    return reinterpret_cast<double*>(vectors.data());
  }

  static void list_valid(std::vector<int32_t>& places, const uint8_t* valid, int32_t count) {
    places.resize(count);
    int32_t *to = places.data(), found = 0;
    for (int32_t i = 0; i < count; ++i) to[found] = i, found += valid[i] != 0;
    places.resize(found);
  }

  // Gives each agent a line of whole vectors.
  template <class T>
  void read_costs(const T* costs, bool rows_are_agents, int64_t agents, int64_t jobs) {
    bool shrinks = false;
    if constexpr (std::is_same_v<T, double>) {
      for (const int64_t row : rows_) {
        for (const int32_t column : columns_) {
          shrinks |= AssignmentPlan::is_too_large(costs[row * plan_.columns + column]);
        }
      }
    }
    if (capacity_ < agents * vectors_) lengths_.reset(new V[capacity_ = agents * vectors_]);
    double* lengths = reinterpret_cast<double*>(lengths_.get());
    const double factor = plan_.factor(shrinks);
    const int64_t pitch = vectors_ * lanes, count = columns_.size(), width = plan_.columns;
    const int64_t down = rows_are_agents ? pitch : 1, across = rows_are_agents ? 1 : pitch;
    const int32_t* columns = columns_.data();
    for (int64_t i = 0; i < std::ssize(rows_) && count > 0; ++i) {
      const T* from = costs + rows_[i] * width;
      prefetch(from + columns[0], 16 * width * sizeof(T));
      prefetch(from + columns[count - 1], 16 * width * sizeof(T));
      for (int64_t j = 0; j < count; ++j) {
        lengths[i * down + j * across] = AssignmentPlan::length(from[columns[j]], factor);
      }
    }
    for (int64_t agent = 0; agent < agents; ++agent) {
      std::fill(lengths + agent * pitch + jobs, lengths + (agent + 1) * pitch, kFar);
    }
  }

  // A settled job is given a price of minus infinity, which keeps it out of every later scan.
  void find_a_job(int32_t seeker) {
    double *prices = elements(job_prices_), distance = 0;
    distances_.assign(vectors_, splat(kFar));
    settled_.clear();
    int32_t agent = seeker, job = -1;
    while (agent >= 0 && settled_.size() < agent_of_.size()) {
      job = scan(agent, distance);
      if (job < 0) break;
      settled_.push_back({job, distance, prices[job]});
      prices[job] = -kFar, elements(distances_)[job] = kFar;
      agent = agent_of_[job];
    }
    const bool is_found = agent < 0;
    for (const Settled& each : settled_) {
      const double gain = is_found ? distance - each.distance : 0;
      prices[each.job] = each.price - gain;
      if (agent_of_[each.job] >= 0) agent_prices_[agent_of_[each.job]] += gain;
    }
    if (!is_found) return;
    agent_prices_[seeker] += distance;
    elements(taken_)[job] = kFar;
    for (size_t step = 0; step < settled_.size() && job >= 0; ++step) {
      agent = agent_of_[job] = int32_t(came_from_[job / lanes][job % lanes]);
      std::swap(job, job_of_[agent]);
    }
  }

  // Shortens the ways that lead through `agent`, who is `distance` away. Gives the nearest job that
  // is not settled, or -1, and sets `distance` to its own.
  [[gnu::noinline]] int32_t scan(int32_t agent, double& distance) {
    const int64_t vectors = vectors_;
    const V *lengths = &lengths_[agent * vectors], *prices = job_prices_.data(),
            *taken = taken_.data();
    V* distances = distances_.data();
    M* came_from = came_from_.data();
    const V start = splat(distance - agent_prices_[agent]);
    const M through = M{} + agent;
    V nearest = splat(kFar), nearest_free = nearest;
#pragma GCC unroll 2
    for (int64_t v = 0; v < vectors; ++v) {
      const V way = (start + lengths[v]) - prices[v], known = distances[v];
      came_from[v] = way < known ? through : came_from[v];
      const V best = distances[v] = way < known ? way : known, if_free = best + taken[v];
      nearest = best < nearest ? best : nearest;
      nearest_free = if_free < nearest_free ? if_free : nearest_free;
    }
    double least = kFar, least_free = kFar;
    for (int i = 0; i < lanes; ++i) {
      least = lesser(least, nearest[i]), least_free = lesser(least_free, nearest_free[i]);
    }
    const M must_be_free = M{} - (least_free == least);
    for (int64_t v = 0; v < vectors && least < kFar; ++v) {
      const M is_nearest = distances[v] + keep(must_be_free, taken[v]) == least;
      if (!any(is_nearest)) continue;
      int lane = 0;
      while (!is_nearest[lane]) ++lane;
      distance = least;
      return int32_t(v * lanes + lane);
    }
    return -1;
  }

  const AssignmentPlan& plan_;
  std::vector<int32_t> rows_, columns_, job_of_, agent_of_;
  std::unique_ptr<V[]> lengths_;
  int64_t capacity_ = 0, vectors_ = 0;
  std::vector<double> agent_prices_;
  std::vector<V> job_prices_, distances_, taken_;  // the last is infinite for a job with an agent
  std::vector<M> came_from_;
  std::vector<Settled> settled_;
};

}  // namespace

void run(const AssignmentPlan& plan, const Pool& pool) {
  const double pairs = double(plan.problems) * (plan.rows + 8) * (plan.columns + 8);
  parallel_tasks<Solver>(pool, plan.problems, int64_t(lesser(8 * pairs, double(kMaxExtent))), plan);
}

}  // namespace jaxops::cpu::JAXOPS_ISA
