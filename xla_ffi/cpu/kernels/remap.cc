// Pads and slices: writes the result in order, a tile at a time.
#include "cpu/kernels.h"
#include "cpu/kernels/remap/row_writer.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

constexpr int64_t kTileBytes = 64 << 10, kBatchBytes = 8 << 10;

class TileWriter {
 public:
  TileWriter(const RemapPlan& plan, const RowWriter& rows, const Tiling& tiling)
      : plan_(plan), map_(plan.map), rows_(rows), tiling_(tiling), levels_(rows.row_axis() + 1) {
    int64_t bytes = rows.cell_bytes();
    for (int a = rows.row_axis(); a >= 0; bytes *= map_.axes[a--].result_size) {
      levels_[a].result_stride = bytes;
      if (a > tiling.axis) cut(a, 0, 0, map_.axes[a].result_size);
      if (a >= map_.example_rank && a < tiling.axis) lines_per_example_ *= map_.axes[a].result_size;
    }
  }

  void run(int64_t tile) {
    const int64_t line = tiling_.line(tile), begin = tiling_.begin(tile), end = tiling_.end(tile);
    const int64_t example = line / lines_per_example_;
    if (example != example_) enter(example);
    const int64_t stride = levels_[tiling_.axis].result_stride;
    char* to = static_cast<char*>(plan_.result) + line * tiling_.extent * stride;
    const char* from = static_cast<const char*>(plan_.source);
    for (int64_t a = tiling_.axis - 1, rest = line; a >= 0; rest /= map_.axes[a--].result_size) {
      const Axis& axis = map_.axes[a];
      const int64_t index =
          segment_at(axis, map_.mode, axis.start_of(example), rest % axis.result_size).source;
      if (index == kFill) return fill_(to + begin * stride, (end - begin) * stride);
      from += index * axis.source_stride * plan_.element_bytes;
    }
    cut(tiling_.axis, example, begin, end);
    write_level(tiling_.axis, to, from);
  }

 private:
  struct Level {
    std::vector<Segment> segments;
    int64_t result_stride;
  };

  void cut(int a, int64_t example, int64_t begin, int64_t end) {
    std::vector<Segment>& segments = levels_[a].segments;
    cut_axis(map_.axes[a], map_.mode, example, begin, end, segments);
    // The longest streams the rows into the cache, and the borders then find them there.
    if (a == rows_.row_axis())
      std::swap(segments[0], *std::ranges::max_element(segments, {}, &Segment::count));
  }

  void enter(int64_t example) {
    example_ = example;
    if (plan_.fill) {
      fill_ = Fill(static_cast<const char*>(plan_.fill) + example * plan_.element_bytes,
                   plan_.element_bytes);
    }
    for (int a = tiling_.axis + 1; a <= rows_.row_axis(); ++a) {
      if (map_.axes[a].starts) cut(a, example, 0, map_.axes[a].result_size);
    }
  }

  // A segment at a time, which keeps the choice of how to write it out of the loop over rows.
  void write_rows(Rows rows, char* to, const char* from) const {
    for (const Segment& segment : levels_.back().segments)
      rows_.write(segment, rows, to, from, fill_);
  }

  void write_level(int a, char* to, const char* from) const {
    if (a == rows_.row_axis()) return write_rows({}, to, from);
    const int64_t stride = levels_[a].result_stride, dilation = map_.axes[a].dilation;
    const int64_t source_stride = map_.axes[a].source_stride * plan_.element_bytes;
    for (const Segment segment : levels_[a].segments) {
      char* first = to + segment.result * stride;
      if (segment.source == kFill) {
        fill_(first, segment.count * stride);
        continue;
      }
      // Rows go in batches that stay in the first-level cache from one segment to the next.
      const bool holds_rows = a + 1 == rows_.row_axis();
      const int64_t count = ceil_div(segment.count, dilation), pitch = dilation * stride;
      const bool one_pass = levels_.back().segments.size() == 1;
      const int64_t batch = !holds_rows ? 1 : one_pass ? count : ceil_div(kBatchBytes, pitch);
      for (int64_t i = 0; i < count; i += batch) {
        const Rows rows{std::min(batch, count - i), pitch, segment.step * source_stride};
        const char* source = from + (segment.source + i * segment.step) * source_stride;
        holds_rows ? write_rows(rows, first + i * pitch, source)
                   : write_level(a + 1, first + i * pitch, source);
        // The last row of a dilated segment has no gap after it.
        if (dilation > 1)
          fill_(first + i * pitch + stride, pitch - stride,
                {std::min(batch, count - 1 - i), pitch});
      }
    }
  }

  const RemapPlan& plan_;
  const IndexMap& map_;
  const RowWriter& rows_;
  const Tiling& tiling_;
  std::vector<Level> levels_;
  int64_t lines_per_example_ = 1, example_ = -1;
  Fill fill_;
};

}  // namespace

void run(const RemapPlan& given, const Pool& pool) {
  if (given.map.result_count == 0) return;
  RemapPlan plan = given;
  plan.map.limit_cell(kTileBytes / plan.element_bytes);
  const RowWriter rows(plan);
  std::vector<int64_t> sizes;
  for (int a = 0; a <= rows.row_axis(); ++a) sizes.push_back(plan.map.axes[a].result_size);
  const Tiling tiling(sizes, rows.cell_bytes(), plan.map.example_rank, kTileBytes);
  const int64_t cost = 2 * plan.map.result_count * plan.element_bytes;
  parallel_tasks<TileWriter>(pool, tiling.count, cost, plan, rows, tiling);
}

}  // namespace jaxops::cpu::JAXOPS_ISA
