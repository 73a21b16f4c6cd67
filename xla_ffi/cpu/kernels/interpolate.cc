// Resizing and its transpose, as a pass down the image and a pass across it.
//
// The pass across costs more for each element, so it works on whichever of the input and the output
// has fewer rows. A tile is resized in strips of columns, whose rows stay in cache between passes.
#include <deque>

#include "cpu/kernels.h"
#include "cpu/kernels/interpolate/across.h"
#include "cpu/kernels/interpolate/blend_rows.h"
#include "cpu/kernels/interpolate/nearest.h"
#include "cpu/kernels/interpolate/tiles.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

template <class In, class Out>
class ResizeWorker {
  using Real = Sum<Out>;
  using Run = typename RunTable<Real>::Run;
  using Runs = std::span<const Run>;

 public:
  static constexpr int kGroup = ColumnSums<Real>::kGroup;

  ResizeWorker(const InterpolatePlan& plan, const OutputTiles& tiles)
      : plan_(plan),
        tiles_(tiles),
        channels_(plan.channels),
        input_pitch_(plan.input_sides[1] * channels_),
        output_pitch_(plan.output_sides[1] * channels_),
        group_(ColumnSums<Real>::group_for(channels_)) {}

  void run(int64_t task) {
    const OutputTile tile = tiles_.start(task);
    if (tile.empty()) return;
    if (!tile.has_columns_of(tabulated_)) {
      columns_.tabulate(plan_.sums_along(plan_.kColumns, tile.place), tile.columns);
      tabulated_ = tile;
    }
    const LineSums rows = plan_.sums_along(plan_.kRows, tile.place);
    rows_.tabulate(rows, tile.rows);
    const bool is_down_first = rows.lines.size() <= rows.taps.size();

    const In* image =
        static_cast<const In*>(plan_.input) + tile.image * plan_.input_sides[0] * input_pitch_;
    Out* to = static_cast<Out*>(plan_.output) + tile.columns.begin * channels_ +
              (tile.image * plan_.output_sides[0] + tile.rows.begin) * output_pitch_;
    for (Runs left = columns_.runs(); !left.empty();) {
      const Runs runs = first_strip(left);
      const Strip strip{runs, image + runs.front().begin * channels_, to,
                        (runs.back().end() - runs.front().begin) * channels_,
                        std::ssize(runs) * channels_};
      is_down_first ? down_then_across(strip) : across_then_down(strip);
      left = left.subspan(runs.size());
      to += strip.output_count;
    }
  }

 private:
  struct Strip {
    Runs runs;
    const In* input;  // in the image's first row
    Out* output;      // in the tile's first row
    int64_t input_count, output_count;
  };

  static constexpr int kMostBlendedRows = 32;
  static constexpr Real kOnes[] = {1, 1};

  // As many columns as leave the rows of one run, and the scratch rows, in the second-level cache.
  Runs first_strip(Runs runs) const {
    const int rows = clip(rows_.runs()[rows_.runs().size() / 2].count, 1, kMostBlendedRows);
    const int64_t elements = lesser<int64_t>((192 << 10) / sizeof(In) / rows, 8192);
    const auto fits = [&](const Run& run) {
      return (run.end() - runs.front().begin + (&run - runs.data())) * channels_ < elements;
    };
    return {runs.begin(), std::partition_point(runs.begin() + 1, runs.end(), fits)};
  }

  void down_then_across(const Strip& strip) {
    unresized_.reserve(kGroup, strip.input_count);
    resized_.reserve(kGroup, strip.output_count);
    const Runs rows = rows_.runs();
    for (int64_t y = 0; y < std::ssize(rows); y += group_) {
      const int group = lesser<int64_t>(group_, rows.size() - y);
      for (int r = 0; r < group; ++r) {
        const Run &run = rows[y + r], &next = rows[lesser<size_t>(y + r + 1, rows.size() - 1)];
        blend_input(unresized_[r], strip, run, next.end() - run.end(), 0);
      }
      across(resized_[0], group, strip);
      for (int r = 0; r < group; ++r) {
        const Real* row = resized_[r];
        RowBlend<Real, Out>::run(strip.output + (y + r) * output_pitch_, strip.output_count,
                                 {&row, kOnes, 1});
      }
    }
  }

  // The resized rows lie in a ring of two groups, since a run has at most four.
  void across_then_down(const Strip& strip) {
    const int ring = 2 * group_;
    unresized_.reserve(kGroup, strip.input_count);
    resized_.reserve(2 * kGroup, strip.output_count);
    const Runs rows = rows_.runs();
    const int32_t first = rows.front().begin, end = rows.back().end();
    int32_t next = first;
    for (Out* to = strip.output; const Run& run : rows) {
      for (; next < run.end(); next += group_) {
        const int group = lesser(group_, end - next);
        for (int r = 0; r < group; ++r)
          blend_input(unresized_[r], strip, {next + r, 1, kOnes}, 1, 0);
        across(resized_[(next - first) % ring], group, strip);
      }
      const Real* taps[4];
      require(run.count <= 4, "the ratios must agree with the sides");
      for (int k = 0; k < run.count; ++k) taps[k] = resized_[(run.begin + k - first) % ring];
      RowBlend<Real, Out>::run(to, strip.output_count, {taps, run.weights, run.count});
      to += output_pitch_;
    }
  }

  void across(Real* to, int rows, const Strip& strip) {
    sums_.run(to, resized_.pitch(), unresized_[0], unresized_.pitch(), rows, strip.runs, channels_);
  }

  // A long run is summed in halves, so that its rounding error grows only with its logarithm. The
  // next run ends `advance` rows later.
  void blend_input(Real* to, const Strip& strip, Run run, int32_t advance, size_t depth) {
    if (run.count <= kMostBlendedRows) {
      const In* rows[kMostBlendedRows];
      for (int k = 0; k < run.count; ++k) rows[k] = strip.input + (run.begin + k) * input_pitch_;
      return RowBlend<In, Real>::run(to, strip.input_count,
                                     {rows, run.weights, run.count, run.count - advance,
                                      advance * input_pitch_ * int64_t{sizeof(In)}});
    }
    if (halves_.size() == depth) halves_.emplace_back();
    ScratchRows<Real>& halves = halves_[depth];
    halves.reserve(2, strip.input_count);
    const int32_t half = run.count / 2;
    blend_input(halves[0], strip, {run.begin, half, run.weights}, half, depth + 1);
    blend_input(halves[1], strip, {run.begin + half, run.count - half, run.weights + half}, half,
                depth + 1);
    const Real* rows[] = {halves[0], halves[1]};
    RowBlend<Real, Real>::run(to, strip.input_count, {rows, kOnes, 2});
  }

  const InterpolatePlan& plan_;
  const OutputTiles& tiles_;
  const int64_t channels_, input_pitch_, output_pitch_;
  const int group_;
  OutputTile tabulated_{};
  RunTable<Real> rows_, columns_;
  ColumnSums<Real> sums_;
  ScratchRows<Real> unresized_, resized_;  // before and after the pass across
  std::deque<ScratchRows<Real>> halves_;
};

// Images whose rows are only copied, as sequences are, become the rows of taller ones.
InterpolatePlan with_batch_as_rows(InterpolatePlan plan) {
  const auto [sources, results] = plan.ratios[plan.kRows];
  if (plan.targets || plan.input_sides[0] != plan.output_sides[0] || sources != results)
    return plan;
  if (plan.batch * plan.input_sides[0] > INT32_MAX / 2) return plan;
  plan.output_sides[0] = plan.input_sides[0] *= plan.batch;
  plan.batch = 1;
  return plan;
}

}  // namespace

void run(const InterpolatePlan& given, const Pool& pool) {
  if (given.is_empty()) return;
  const InterpolatePlan plan = with_batch_as_rows(given);
  if (plan.copies()) return copy_nearest(plan, pool);
  visit_pixel_types(plan.dtype, [&]<class In, class Out>(In, Out) {
    using Worker = ResizeWorker<In, Out>;
    const OutputTiles tiles(plan, pool, sizeof(Out), Worker::kGroup);
    parallel_tasks<Worker>(pool, tiles.count(), tiles.cost(), plan, tiles);
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
