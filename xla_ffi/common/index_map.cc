#include "common/index_map.h"

#include <algorithm>
#include <cstdlib>

namespace jaxops {
namespace {

using Axis = AxisMap<int64_t>;

int example_rank_of(std::span<const Buffer> per_example, const Buffer& result) {
  if (per_example.empty()) return 0;
  const int rank = per_example[0].rank();
  for (const Buffer& buffer : per_example) {
    require(rank <= result.rank() && same_dims(buffer.dims, result.dims.first(rank)),
            "the starts and the fill must all have the shape of the same leading result axes");
  }
  return rank;
}

std::vector<Axis> read_axes(const Call& call, const Buffer& source, const Buffer& result,
                            Mode mode) {
  const int rank = source.rank();
  const Dims start = call.per_axis("start", rank), step = call.per_axis("step", rank),
             dilation = call.per_axis("dilation", rank),
             trim_before = call.per_axis("trim_before", rank),
             trim_after = call.per_axis("trim_after", rank);
  std::vector<Axis> axes(rank);
  int64_t stride = 1;
  for (int a = rank - 1; a >= 0; stride *= source.dims[a--]) {
    const int64_t size = source.dims[a] - trim_before[a] - trim_after[a];
    require(trim_before[a] >= 0 && trim_after[a] >= 0 && size >= 0,
            "trims must lie inside the axis");
    require(dilation[a] == 1 || (dilation[a] > 1 && std::abs(step[a]) == 1),
            "a dilation must be positive, and above 1 only with a step of 1 or -1");
    require(step[a] != 0 || (source.dims[a] == 1 && size == 1 && start[a] == 0),
            "a step of 0 must repeat an axis of one element");
    if (mode != Mode::kConstant) {
      require(dilation[a] == 1 && (step[a] == 0 || step[a] == 1),
              "only constant mode takes strides");
      require(size > 0 || result.dims[a] == 0, "only constant mode can extend an empty axis");
    }
    checked_product(std::abs(step[a]), result.dims[a]);
    checked_product(checked_product(std::abs(step[a]), stride), element_bytes(source.dtype));
    checked_product(dilation[a], size);
    axes[a] = {size,        result.dims[a], stride,         start[a], step[a],
               dilation[a], trim_before[a], source.dims[a], nullptr,  false};
  }
  return axes;
}

void attach_starts(const Call& call, std::span<const Buffer> starts, int example_rank,
                   std::vector<Axis>& axes) {
  const Dims traced = call.per_axis("traced", axes.size());
  require(std::ssize(traced) - std::ranges::count(traced, 0) == std::ssize(starts),
          "there must be one start operand for each traced axis");
  auto next = starts.begin();
  for (int a = 0; a < std::ssize(axes); ++a) {
    if (!traced[a]) continue;
    require(next->dtype == DType::kS32 || next->dtype == DType::kS64,
            "starts must be int32 or int64");
    require(a >= example_rank && axes[a].step == 1 && axes[a].dilation == 1,
            "a traced axis must follow the example axes and have no stride");
    axes[a].starts = next->data;
    axes[a].wide_starts = next++->dtype == DType::kS64;
  }
}

// Merges runs of untouched axes, and takes the last such run out as the cell.
void simplify(const std::vector<Axis>& axes, int example_rank, IndexMap& map) {
  int end = axes.size();
  map.cell = 1;
  while (end > example_rank && is_untouched(axes[end - 1])) map.cell *= axes[--end].source_size;
  map.example_rank = 0;
  for (int a = 0; a < end; ++a) {
    if (a > 0 && a != example_rank && is_untouched(axes[a]) && is_untouched(map.axes.back())) {
      map.axes.back() =
          untouched_axis(map.axes.back().source_size * axes[a].source_size, axes[a].source_stride);
    } else {
      map.axes.push_back(axes[a]);
    }
    if (a < example_rank) map.example_rank = map.axes.size();
  }
  if (end == example_rank) map.axes.push_back(untouched_axis(1, map.cell));
}

}  // namespace

IndexMap read_map(const Call& call, const Buffer& source, const Buffer& result,
                  std::span<const Buffer> per_example, size_t start_count) {
  require(source.dtype == result.dtype, "operand and result must have one dtype");
  require(source.rank() == result.rank(), "operand and result must have one rank");
  IndexMap map;
  map.mode = static_cast<Mode>(call.choice("mode", kModeCount));
  map.source_count = source.count();
  map.result_count = result.count();
  const int example_rank = example_rank_of(per_example, result);
  std::vector<Axis> axes = read_axes(call, source, result, map.mode);
  attach_starts(call, per_example.first(start_count), example_rank, axes);
  for (int a = 0; a < source.rank(); ++a) {
    require(a < example_rank ? is_untouched(axes[a]) || axes[a].step == 0 : axes[a].step != 0,
            "example axes must be untouched or shared, and no other axis may be shared");
  }
  simplify(axes, example_rank, map);
  require(map.axes.size() <= kMaxAxes, "at most 24 axes may be left once untouched ones merge");
  return map;
}

}  // namespace jaxops
