// Linear assignment. A task is one problem, and vectors run along the columns.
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
    list_valid(given_rows_, plan_.valid_rows + problem * plan_.rows, plan_.rows);
    list_valid(given_columns_, plan_.valid_columns + problem * plan_.columns, plan_.columns);
    const bool is_transposed = given_rows_.size() > given_columns_.size();
    const auto &rows = is_transposed ? given_columns_ : given_rows_,
               &columns = is_transposed ? given_rows_ : given_columns_;
    vectors_ = ceil_div(columns.size(), lanes);
    visit_cost(plan_.dtype, [&]<class T>(T) {
      const T* costs = static_cast<const T*>(plan_.costs) + problem * plan_.rows * plan_.columns;
      if constexpr (std::is_same_v<T, float>) {
        has_float_lengths_ = !read_costs<float>(costs, is_transposed, rows.size(), columns.size());
        if (has_float_lengths_) return;
      }
      const bool has_large = read_costs<double>(costs, is_transposed, rows.size(), columns.size());
      if (std::is_floating_point_v<T> && has_large) rescale(rows.size());
    });

    column_of_.assign(rows.size(), -1), row_of_.assign(columns.size(), -1);
    row_prices_.assign(rows.size(), 0);
    column_prices_.assign(vectors_, V{}), taken_.assign(vectors_, V{});
    came_from_.resize(vectors_);
    scarce_.clear(), scarce_prices_.resize(columns.size());
    for (int32_t row = 0; row < std::ssize(rows); ++row) assign_row(row);

    int32_t* of_row = plan_.column_of_row + problem * plan_.rows;
    int32_t* of_column = plan_.row_of_column + problem * plan_.columns;
    std::fill_n(of_row, plan_.rows, -1), std::fill_n(of_column, plan_.columns, -1);
    for (size_t row = 0; row < rows.size(); ++row) {
      if (column_of_[row] < 0) continue;
      const int32_t column = columns[column_of_[row]];
      (is_transposed ? of_column : of_row)[rows[row]] = column;
      (is_transposed ? of_row : of_column)[column] = rows[row];
    }
  }

 private:
  using V = Vec<double>;
  using M = Mask<double>;
  static constexpr int lanes = kLanes<double>;

  struct Settled {
    int32_t column;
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

  template <class Length>
  Vec<Length, lanes>* lines() const {
    return reinterpret_cast<Vec<Length, lanes>*>(lengths_.get());
  }

  // Gives each row a line of whole vectors. Returns whether any length is large.
  template <class Length, class T>
  bool read_costs(const T* costs, bool is_transposed, int64_t rows, int64_t columns) {
    if (capacity_ < rows * vectors_) lengths_.reset(new V[capacity_ = rows * vectors_]);
    Length* lengths = reinterpret_cast<Length*>(lines<Length>());
    const int64_t pitch = vectors_ * lanes, count = given_columns_.size(), width = plan_.columns;
    const int64_t down = is_transposed ? 1 : pitch, across = is_transposed ? pitch : 1;
    const int32_t* given = given_columns_.data();
    for (int64_t i = 0; i < std::ssize(given_rows_) && count > 0; ++i) {
      const T* from = costs + given_rows_[i] * width;
      prefetch(from + given[0], 16 * width * sizeof(T));
      prefetch(from + given[count - 1], 16 * width * sizeof(T));
      for (int64_t j = 0; j < count; ++j) {
        lengths[i * down + j * across] = from[given[j]];
      }
    }
    for (int64_t row = 0; row < rows; ++row) {
      std::fill(lengths + row * pitch + columns, lengths + (row + 1) * pitch, kFar);
    }
    return to_lengths<Length>(rows * vectors_);
  }

  // `AssignmentPlan::length` of each cost that was read. Returns whether any is large.
  template <class Length>
  bool to_lengths(int64_t vectors) {
    using Line = Vec<Length, lanes>;
    const Line sign = Line{} + Length(plan_.maximize ? -1 : 1), far = Line{} + Length(kFar);
    Line largest{};
    for (Line *line = lines<Length>(), *end = line + vectors; line < end; ++line) {
      const Line size = *line < 0 ? -*line : *line;
      largest = (size < far) & (size > largest) ? size : largest;
      *line = size < far ? *line * sign : far;
    }
    return any(__builtin_convertvector(largest, V) > Rescaling::kLarge);
  }

  void rescale(int64_t rows) {
    const std::span lengths(reinterpret_cast<double*>(lines<double>()), rows * vectors_ * lanes);
    LengthRange range;
    for (const double length : lengths) range.add(length);
    std::ranges::transform(lengths, lengths.begin(), range.rescaling(int32_t(rows)));
  }

  // A settled column is given a price of minus infinity, which keeps it out of every later scan. A
  // scarce column has that price too, until a search finds no way among the others.
  void assign_row(int32_t root) {
    distances_.assign(vectors_, splat(kFar));
    settled_.clear();
    double distance = 0;
    int32_t column = scan(root, distance);
    while (column >= 0 && row_of_[column] >= 0) column = scan(settle(column, distance), distance);
    if (column < 0) return leave_one_unassigned(root);
    elements(taken_)[column] = kFar;
    augment(root, column, distance);
  }

  // Returns the column's row.
  int32_t settle(int32_t column, double distance) {
    settled_.push_back({column, distance, elements(column_prices_)[column]});
    elements(column_prices_)[column] = -kFar, elements(distances_)[column] = kFar;
    return row_of_[column];
  }

  // Goes on with a search that found no way, now among the scarce columns.
  void leave_one_unassigned(int32_t root) {
    double* prices = elements(column_prices_);
    for (const int32_t column : scarce_) prices[column] = scarce_prices_[column];
    int32_t given_up = -1;  // the column of the row that leaves, if that is not the root
    double way_out = 0, distance = 0;
    int32_t column = scan(root, distance);
    const auto go_through = [&](const Settled& reached) {
      const int32_t row = row_of_[reached.column];
      const double way = reached.distance - row_prices_[row];
      if (way < way_out) way_out = way, given_up = reached.column;
      column = scan(row, distance = reached.distance);
    };
    for (const Settled& each : settled_) go_through(each), scarce_.push_back(each.column);
    while (column >= 0 && distance < way_out) settle(column, distance), go_through(settled_.back());

    if (given_up >= 0) column_of_[row_of_[given_up]] = -1;
    augment(root, given_up, way_out);
    for (const int32_t each : scarce_) scarce_prices_[each] = std::exchange(prices[each], -kFar);
  }

  // Updates the prices for a search that ended `distance` away, and hands the columns on from
  // `column`.
  void augment(int32_t root, int32_t column, double distance) {
    for (const Settled& each : settled_) {
      const double gain = distance - each.distance;
      elements(column_prices_)[each.column] = each.price - gain;
      row_prices_[row_of_[each.column]] += gain;
    }
    row_prices_[root] += distance;
    for (size_t step = 0; step <= settled_.size() && column >= 0; ++step) {
      const int32_t row = row_of_[column] = int32_t(came_from_[column / lanes][column % lanes]);
      std::swap(column, column_of_[row]);
    }
  }

  // Shortens the ways that lead through `row`, which is `distance` away. Gives the nearest column
  // that is not settled, or -1, and sets `distance` to its own.
  int32_t scan(int32_t row, double& distance) {
    return has_float_lengths_ ? scan_line<float>(row, distance) : scan_line<double>(row, distance);
  }

  template <class Length>
  [[gnu::noinline]] int32_t scan_line(int32_t row, double& distance) {
    const int64_t vectors = vectors_;
    const auto* lengths = lines<Length>() + row * vectors;
    const V *prices = column_prices_.data(), *taken = taken_.data();
    V* distances = distances_.data();
    M* came_from = came_from_.data();
    const V start = splat(distance - row_prices_[row]);
    const M through = M{} + row;
    V nearest = splat(kFar), nearest_free = nearest;
#pragma GCC unroll 2
    for (int64_t v = 0; v < vectors; ++v) {
      const V way = (start + __builtin_convertvector(lengths[v], V)) - prices[v],
              known = distances[v];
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
  std::vector<int32_t> given_rows_, given_columns_, column_of_, row_of_;
  // A search waits for memory, so float32 costs stay so unless they must be rescaled.
  std::unique_ptr<V[]> lengths_;
  bool has_float_lengths_ = false;
  int64_t capacity_ = 0, vectors_ = 0;
  std::vector<double> row_prices_;
  std::vector<V> column_prices_, distances_,
      taken_;  // the last is infinite for a column with a row
  std::vector<M> came_from_;
  std::vector<Settled> settled_;
  std::vector<int32_t> scarce_;
  std::vector<double> scarce_prices_;  // for each column
};

}  // namespace

void run(const AssignmentPlan& plan, const Pool& pool) {
  const double pairs = double(plan.problems) * (plan.rows + 8) * (plan.columns + 8);
  parallel_tasks<Solver>(pool, plan.problems, int64_t(lesser(8 * pairs, double(kMaxExtent))), plan);
}

}  // namespace jaxops::cpu::JAXOPS_ISA
