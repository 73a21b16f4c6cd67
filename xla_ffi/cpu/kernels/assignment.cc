// Linear assignment. A task is one problem, and vectors run along the jobs.
#include <utility>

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
    scarce_.clear(), scarce_prices_.resize(jobs.size());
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
    if (capacity_ < agents * vectors_) lengths_.reset(new V[capacity_ = agents * vectors_]);
    double* lengths = reinterpret_cast<double*>(lengths_.get());
    const int64_t pitch = vectors_ * lanes, count = columns_.size(), width = plan_.columns;
    const int64_t down = rows_are_agents ? pitch : 1, across = rows_are_agents ? 1 : pitch;
    const int32_t* columns = columns_.data();
    for (int64_t i = 0; i < std::ssize(rows_) && count > 0; ++i) {
      const T* from = costs + rows_[i] * width;
      prefetch(from + columns[0], 16 * width * sizeof(T));
      prefetch(from + columns[count - 1], 16 * width * sizeof(T));
      for (int64_t j = 0; j < count; ++j) {
        lengths[i * down + j * across] = from[columns[j]];
      }
    }
    for (int64_t agent = 0; agent < agents; ++agent) {
      std::fill(lengths + agent * pitch + jobs, lengths + (agent + 1) * pitch, kFar);
    }
    const bool has_large = to_lengths(agents * vectors_);
    if (std::is_floating_point_v<T> && has_large)
      rescale({lengths, size_t(agents * pitch)}, agents);
  }

  // `AssignmentPlan::length` of each cost that was read. Returns whether any is large.
  bool to_lengths(int64_t vectors) {
    const V sign = splat(plan_.maximize ? -1.0 : 1.0), far = splat(kFar);
    M is_large{};
    for (V& line : std::span(lengths_.get(), vectors)) {
      const V size = line < 0 ? -line : line;
      is_large |= (size < far) & (size > Rescaling::kLarge);
      line = size < far ? line * sign : far;
    }
    return any(is_large);
  }

  static void rescale(std::span<double> lengths, int64_t agents) {
    LengthRange range;
    for (const double length : lengths) range.add(length);
    std::ranges::transform(lengths, lengths.begin(), range.rescaling(int32_t(agents)));
  }

  // A settled job is given a price of minus infinity, which keeps it out of every later scan. A
  // scarce job has that price too, until a search finds no way among the others.
  void find_a_job(int32_t seeker) {
    distances_.assign(vectors_, splat(kFar));
    settled_.clear();
    double distance = 0;
    int32_t job = scan(seeker, distance);
    while (job >= 0 && agent_of_[job] >= 0) job = scan(settle(job, distance), distance);
    if (job < 0) return make_one_leave(seeker);
    elements(taken_)[job] = kFar;
    augment(seeker, job, distance);
  }

  // Returns the job's agent.
  int32_t settle(int32_t job, double distance) {
    settled_.push_back({job, distance, elements(job_prices_)[job]});
    elements(job_prices_)[job] = -kFar, elements(distances_)[job] = kFar;
    return agent_of_[job];
  }

  // Goes on with a search that found no way, now among the scarce jobs.
  void make_one_leave(int32_t seeker) {
    double* prices = elements(job_prices_);
    for (const int32_t job : scarce_) prices[job] = scarce_prices_[job];
    int32_t given_up = -1;  // the job of the agent who leaves, if that is not the seeker
    double way_out = 0, distance = 0;
    int32_t job = scan(seeker, distance);
    const auto go_through = [&](const Settled& reached) {
      const int32_t agent = agent_of_[reached.job];
      const double way = reached.distance - agent_prices_[agent];
      if (way < way_out) way_out = way, given_up = reached.job;
      job = scan(agent, distance = reached.distance);
    };
    for (const Settled& each : settled_) go_through(each), scarce_.push_back(each.job);
    while (job >= 0 && distance < way_out) settle(job, distance), go_through(settled_.back());

    if (given_up >= 0) job_of_[agent_of_[given_up]] = -1;
    augment(seeker, given_up, way_out);
    for (const int32_t each : scarce_) scarce_prices_[each] = std::exchange(prices[each], -kFar);
  }

  // Updates the prices for a search that ended `distance` away, and hands the jobs on from `job`.
  void augment(int32_t seeker, int32_t job, double distance) {
    for (const Settled& each : settled_) {
      const double gain = distance - each.distance;
      elements(job_prices_)[each.job] = each.price - gain;
      agent_prices_[agent_of_[each.job]] += gain;
    }
    agent_prices_[seeker] += distance;
    for (size_t step = 0; step <= settled_.size() && job >= 0; ++step) {
      const int32_t agent = agent_of_[job] = int32_t(came_from_[job / lanes][job % lanes]);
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
  std::vector<int32_t> scarce_;
  std::vector<double> scarce_prices_;  // for each job
};

}  // namespace

void run(const AssignmentPlan& plan, const Pool& pool) {
  const double pairs = double(plan.problems) * (plan.rows + 8) * (plan.columns + 8);
  parallel_tasks<Solver>(pool, plan.problems, int64_t(lesser(8 * pairs, double(kMaxExtent))), plan);
}

}  // namespace jaxops::cpu::JAXOPS_ISA
