// Which of the examples that share a source reach each of its tiles. Without these lists every
// tile would visit every patch.
#pragma once

#include <numeric>
#include <span>

#include "cpu/support/segments.h"

namespace jaxops::cpu::JAXOPS_ISA {

class TileExamples {
 public:
  // The tiling's axis must follow the example axes.
  TileExamples(const IndexMap& map, const Tiling& tiling)
      : map_(map), tiling_(tiling), reached_(tiling.axis + 1), offsets_(tiling.count + 2) {
    int64_t count = 1;
    for (int a = 0; a < map.example_rank; ++a) count *= map.axes[a].result_size;
    for (int64_t example = 0; example < count; ++example) {
      for (int a = map.example_rank; a <= tiling.axis; ++a) find_reached(a, example);
      visit_tiles(map.example_rank, source_of(example), example);
    }
    // A counting sort, which keeps each tile's examples in order.
    for (const auto& [tile, example] : visits_) longest_ = std::max(longest_, ++offsets_[tile + 2]);
    std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
    examples_.resize(visits_.size());
    for (const auto& [tile, example] : visits_) examples_[offsets_[tile + 1]++] = example;
  }

  std::span<const int64_t> of(int64_t tile) const {
    return std::span(examples_).subspan(offsets_[tile], offsets_[tile + 1] - offsets_[tile]);
  }

  int64_t longest() const { return longest_; }

 private:
  int64_t source_of(int64_t example) const {
    int64_t source = 0, stride = 1;
    for (int a = map_.example_rank - 1; a >= 0; --a) {
      const Axis& axis = map_.axes[a];
      if (axis.step) source += example % axis.result_size * stride;
      stride *= axis.untrimmed_size;
      if (a > 0) example /= axis.result_size;
    }
    return source;
  }

  // The coordinates along axis `a` of the tiles that an example reaches, each once.
  void find_reached(int a, int64_t example) {
    std::vector<int64_t>& reached = reached_[a];
    reached.clear();
    cut_axis(map_.axes[a], map_.mode, example, 0, map_.axes[a].result_size, segments_);
    for (const Segment& segment : segments_) {
      if (segment.source == kFill) continue;
      const int64_t end = segment.source + (segment.count - 1) * segment.step;
      int64_t low = std::min(segment.source, end), high = std::max(segment.source, end);
      if (a == tiling_.axis && tiling_.length > 1) low /= tiling_.length, high /= tiling_.length;
      while (low <= high) reached.push_back(low++);
    }
    if (segments_.size() == 1) return;
    std::ranges::sort(reached);
    reached.erase(std::unique(reached.begin(), reached.end()), reached.end());
  }

  // `outer` is the flat coordinate over the axes before `a`.
  void visit_tiles(int a, int64_t outer, int64_t example) {
    for (const int64_t at : reached_[a]) {
      if (a == tiling_.axis) {
        visits_.emplace_back(outer * tiling_.tiles_per_line + at, example);
      } else {
        visit_tiles(a + 1, outer * map_.axes[a].untrimmed_size + at, example);
      }
    }
  }

  const IndexMap& map_;
  const Tiling& tiling_;
  std::vector<Segment> segments_;
  std::vector<std::vector<int64_t>> reached_;
  std::vector<std::pair<int64_t, int64_t>> visits_;  // tiles and examples
  std::vector<int64_t> offsets_, examples_;
  int64_t longest_ = 0;
};

}  // namespace jaxops::cpu::JAXOPS_ISA
