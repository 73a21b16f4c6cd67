// The transpose of a pad: each tile of sums stays in cache while the terms that map into it are
// added, in an order that the shapes and starts alone decide.
#include <optional>

#include "cpu/kernels.h"
#include "cpu/kernels/fold/row_folder.h"
#include "cpu/kernels/fold/tile_examples.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

constexpr int64_t kSumTileBytes = 32 << 10;

// The part of `segment` whose source indices lie in [begin, end). Its count may be below 1.
Segment restrict_sources(Segment segment, int64_t begin, int64_t end) {
  if (segment.step == 0) {
    if (segment.source < begin || segment.source >= end) segment.count = 0;
    return segment;
  }
  const int64_t entry = segment.step > 0 ? begin - segment.source : segment.source - (end - 1);
  const int64_t skipped = std::max<int64_t>(entry, 0);
  return {segment.result + skipped, std::min(segment.count, entry + end - begin) - skipped,
          segment.source + skipped * segment.step, segment.step};
}

template <class T, class Real>
class TileFolder {
 public:
  TileFolder(const FoldPlan& plan, const Tiling& tiling,
             const std::optional<TileExamples>& examples)
      : plan_(plan),
        map_(plan.map),
        tiling_(tiling),
        examples_(examples),
        rows_(plan),
        levels_(map_.axes.size()) {
    int64_t stride = map_.cell;
    for (int a = levels_.size() - 1; a >= 0; stride *= map_.axes[a--].result_size) {
      levels_[a].term_stride = stride;
      if (a <= tiling.axis) continue;
      levels_[a].end = map_.axes[a].untrimmed_size;
      cut(a, 0);
    }
    if (!std::is_same_v<T, Real>) {
      wide_.resize(ceil_div(tiling.length * map_.axes[tiling.axis].source_stride, kLanes<Real>));
    }
  }

  void run(int64_t tile) {
    const int64_t line = tiling_.line(tile), stride = map_.axes[tiling_.axis].source_stride;
    Level& ranged = levels_[tiling_.axis];
    ranged.begin = tiling_.begin(tile), ranged.end = tiling_.end(tile);
    for (int64_t a = tiling_.axis - 1, rest = line; a >= 0; rest /= map_.axes[a--].untrimmed_size) {
      levels_[a].begin = rest % map_.axes[a].untrimmed_size;
      levels_[a].end = levels_[a].begin + 1;
    }
    for (int a = 0; a <= tiling_.axis; ++a) {
      if (!map_.axes[a].starts) cut(a, 0);
    }
    const int64_t count = (ranged.end - ranged.begin) * stride;
    T* result = static_cast<T*>(plan_.sums) + (line * tiling_.extent + ranged.begin) * stride;
    Real* sums = reinterpret_cast<Real*>(wide_.empty() ? result : static_cast<void*>(wide_.data()));
    // Where the first segments cover the tile between them, they overwrite it.
    const bool covered = !examples_ && std::ranges::all_of(levels_, &Level::covered);
    if (!covered) zero_bytes(sums, count * sizeof(Real));
    const T* terms = static_cast<const T*>(plan_.terms);
    if (examples_) {
      add_examples(examples_->of(tile), sums, terms);
    } else {
      add_level(0, 0, covered, sums, terms);
    }
    if constexpr (!std::is_same_v<Real, Sum<T>>) {
      for (int64_t i = 0; i < count; ++i) result[i] = T(float(sums[i]));
    } else if constexpr (!std::is_same_v<Real, T>) {
      store_elements(result, wide_.data(), count);
    }
  }

 private:
  struct Level {
    std::vector<Segment> segments;  // those that reach the tile, with sources relative to it
    int64_t begin = 0, end = 0;     // the tile along this axis
    int64_t term_stride = 0;
    bool covered = false;  // the first segment reaches each index of the tile once
  };

  void cut(int a, int64_t example) {
    const Axis& axis = map_.axes[a];
    Level& level = levels_[a];
    level.segments.clear();
    const int64_t start = axis.start_of(example);
    for (int64_t at = 0; at < axis.result_size;) {
      Segment segment = segment_at(axis, map_.mode, start, at);
      at += segment.count = std::min(segment.count, axis.result_size - at);
      segment = restrict_sources(segment, level.begin, level.end);
      segment.source -= level.begin;
      if (segment.count > 0) level.segments.push_back(segment);
    }
    // A tile one index long is covered by the first term of any segment.
    if (level.end - level.begin == 1 && !level.segments.empty() && level.segments[0].step == 0) {
      const Segment all = level.segments[0];
      level.segments[0] = {all.result, 1, 0, 1};
      if (all.count > 1) level.segments.push_back({all.result + 1, all.count - 1, 0, 0});
    }
    const auto whole = std::ranges::find_if(level.segments, [&](const Segment& segment) {
      return segment.step == 1 && segment.count == level.end - level.begin;
    });
    level.covered = !axis.starts && whole != level.segments.end();
    if (level.covered) std::iter_swap(level.segments.begin(), whole);
  }

  // A tile's examples lie anywhere in memory, so each is asked for well before its turn.
  void add_examples(std::span<const int64_t> examples, Real* sums, const T* terms) {
    constexpr size_t kLead = 8;
    const int64_t stride = levels_[map_.example_rank - 1].term_stride, bytes = stride * sizeof(T);
    for (size_t i = 0; i < examples.size(); ++i) {
      const int64_t later = examples[std::min(i + kLead, examples.size() - 1)];
      if (bytes <= 4 * kLineBytes) prefetch_bytes(terms, later * bytes, bytes + kLineBytes - 1);
      for (const Axis& axis : map_.axes) {
        if (axis.starts) prefetch(axis.starts, later * (axis.wide_starts ? 8 : 4));
      }
      add_level(map_.example_rank, examples[i], false, sums, terms + examples[i] * stride);
    }
  }

  // False if nothing of this example reaches the tile.
  bool enter(int64_t example) {
    for (size_t a = map_.example_rank; a < levels_.size(); ++a) {
      if (map_.axes[a].starts) cut(a, example);
      if (levels_[a].segments.empty()) return false;
    }
    return true;
  }

  // `example` is the flat index over the axes before `a`, while those are example axes.
  void add_level(int a, int64_t example, bool overwrite, Real* sums, const T* terms) {
    if (a == map_.example_rank && !enter(example)) return;
    const int last = levels_.size() - 1;
    if (a == last) return rows_.add(levels_[last].segments, {}, overwrite, sums, terms);
    const int64_t stride = map_.axes[a].source_stride, term_stride = levels_[a].term_stride;
    for (const Segment segment : levels_[a].segments) {
      Real* to = sums + segment.source * stride;
      const T* from = terms + segment.result * term_stride;
      if (a + 1 == last && a >= map_.example_rank) {
        rows_.add(levels_[last].segments, {segment.count, segment.step * stride, term_stride},
                  overwrite, to, from);
      } else {
        for (int64_t i = 0; i < segment.count; ++i) {
          add_level(a + 1, example * map_.axes[a].result_size + segment.result + i, overwrite,
                    to + i * segment.step * stride, from + i * term_stride);
        }
      }
      overwrite = false;
    }
  }

  const FoldPlan& plan_;
  const IndexMap& map_;
  const Tiling& tiling_;
  const std::optional<TileExamples>& examples_;
  const RowFolder<T, Real> rows_;
  std::vector<Level> levels_;
  std::vector<Vec<Real>> wide_;  // the tile, where sums are wider than the result
};

}  // namespace

void run(const FoldPlan& given, const Pool& pool) {
  const int bytes = element_bytes(given.dtype), sum_bytes = element_bytes(sum_dtype(given.dtype));
  if (given.map.source_count == 0) return;
  if (given.map.result_count == 0) return zero_bytes(given.sums, given.map.source_count * bytes);
  FoldPlan plan = given;
  plan.map.limit_cell(kSumTileBytes / sum_bytes);
  std::vector<int64_t> sizes;
  for (const Axis& axis : plan.map.axes) sizes.push_back(axis.untrimmed_size);
  const Tiling tiling(sizes, plan.map.cell * sum_bytes, 0, kSumTileBytes);
  const int64_t cost = (plan.map.source_count + plan.map.result_count) * sum_bytes;
  std::optional<TileExamples> examples;
  if (plan.sharers() > 1 && tiling.axis >= plan.map.example_rank)
    examples.emplace(plan.map, tiling);
  const int64_t terms = plan.repeats() * (examples ? examples->longest() : plan.sharers());
  visit_float(plan.dtype, [&]<class T>(T) {
    const auto fold = [&]<class Real>(Real) {
      parallel_tasks<TileFolder<T, Real>>(pool, tiling.count, cost, plan, tiling, examples);
    };
    terms > kMaxFloatTerms ? fold(double{}) : fold(Sum<T>{});
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
