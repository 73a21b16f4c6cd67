// Pads and slices of up to four axes, with no traced starts. Neighbouring threads take neighbouring
// elements of the result, and find the source of each without a branch. A warp therefore stays on
// one path however short the rows are.
#include "cuda/kernels/remap/by_element.cuh"
#include "cuda/support/device_map.cuh"
#include "cuda/support/launch.cuh"
#include "cuda/support/pack.cuh"

namespace jaxops::cuda {
namespace {

using Axis = AxisMap<int64_t>;

constexpr int kMaxRank = 4;

// A thread loads so many units before it stores any. A unit is an element, or 16 bytes of them.
template <int unit_bytes>
constexpr int kUnitsPerThread = unit_bytes == 16 ? 2 : 4;

// On a row of so many bytes, few warps of the general kernel meet an end, and the others move 16
// bytes for each thread. That takes fewer instructions than moving narrow elements one by one.
constexpr int64_t kLongRowBytes = 2048;

// An axis in constant mode, where a position holds an element if it is `index * dilation`.
//
// Write the dilation as `odd * 2^twos`. Multiplying by the inverse of `odd` modulo 2^32, and then
// rotating right by `twos`, permutes the 32-bit integers and takes `index * dilation` to `index`.
// Every other position, negative ones too, must therefore go to an index that is out of range.
struct FilledAxis {
  static constexpr bool kHasFill = true;

  uint32_t start, step;  // both times the inverse
  uint32_t twos;

  FilledAxis() = default;

  FilledAxis(const Axis& axis, Mode) : twos(std::countr_zero(uint64_t(axis.dilation))) {
    const auto odd = uint32_t(axis.dilation >> twos);
    uint32_t inverse = 1;
    // Each of Newton's steps doubles the bits that are right.
    for (int bits = 1; bits < 32; bits *= 2) inverse *= 2 - odd * inverse;
    start = uint32_t(axis.start) * inverse, step = uint32_t(axis.step) * inverse;
  }

  __device__ __forceinline__ uint32_t source_index(uint32_t at, uint32_t) const {
    const uint32_t product = start + at * step;
    return __funnelshift_r(product, product, twos);
  }
};

// An axis in another mode, extended by at most its own length. Beyond either end, the index is then
// a linear function of the position.
struct ExtendedAxis {
  static constexpr bool kHasFill = false;

  int32_t start, slope, before, after;

  ExtendedAxis() = default;

  ExtendedAxis(const Axis& axis, Mode mode) : start(int32_t(axis.start)) {
    const auto size = int32_t(axis.source_size);
    const int32_t repeated = mode == Mode::kSymmetric;  // the element at the edge
    if (mode == Mode::kReplicate) {
      slope = 0, before = 0, after = size - 1;
    } else if (mode == Mode::kCircular) {
      slope = 1, before = size, after = -size;
    } else {
      slope = -1, before = -repeated, after = 2 * size - 2 + repeated;
    }
  }

  static bool can_describe(const Axis& axis, Mode mode) {
    const int64_t reach = axis.source_size - (mode == Mode::kReflect);
    return mode == Mode::kReplicate ||
           (-axis.start <= reach && axis.start + axis.result_size - axis.source_size <= reach);
  }

  __device__ __forceinline__ uint32_t source_index(uint32_t at, uint32_t size) const {
    const int32_t position = start + int32_t(at);
    const int32_t outside = slope * position + (position < 0 ? before : after);
    return uint32_t(position) < size ? position : outside;
  }
};

template <class T, class Rule, int rank>
struct ElementParams {
  const T *source, *fill;  // `source` is past what is trimmed
  T* result;
  int32_t units;
  struct {
    Rule rule;
    uint32_t source_size, source_stride;
    Divider<int32_t> result_size;
  } axes[rank];
};

template <class T, int lanes, class Rule, int rank>
__global__ void __launch_bounds__(kBlockThreads, kResidentBlocks<int32_t>)
    remap_elements_kernel(const __grid_constant__ ElementParams<T, Rule, rank> p) {
  using Unit = Pack<T, lanes>;
  constexpr int kUnits = kUnitsPerThread<sizeof(Unit)>, kTile = kUnits * kBlockThreads;
  const T fill = Rule::kHasFill && p.fill ? *p.fill : T{};
#pragma unroll 1
  for (uint32_t first = blockIdx.x * kTile + threadIdx.x; first < uint32_t(p.units);
       first += gridDim.x * kTile) {
    Unit units[kUnits];
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      auto rest = int32_t(first + i * kBlockThreads);
      bool is_read = rest < p.units;
      uint32_t offset = 0;
#pragma unroll
      for (int a = rank - 1; a >= 0; --a) {
        const auto& axis = p.axes[a];
        const int32_t at = a > 0 ? axis.result_size.split(rest) : rest;
        const uint32_t index = axis.rule.source_index(at, axis.source_size);
        if (Rule::kHasFill) is_read &= index < axis.source_size;
        offset += a == rank - 1 ? index : index * axis.source_stride;
      }
#pragma unroll
      for (T& lane : units[i].lanes) lane = fill;
      if (is_read) units[i] = load_pack<lanes>(p.source + size_t(offset) * lanes);
    }
    T* to = p.result + size_t(first) * lanes;
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      if (int32_t(first + i * kBlockThreads) < p.units) {
        store_pack(to + i * kBlockThreads * lanes, units[i]);
      }
    }
  }
}

// The map's axes, with the cell as part of the last. They count in elements, and trim nothing.
struct Rows {
  std::vector<Axis> axes;
  int64_t trimmed = 0;  // elements before the first that may be read

  explicit Rows(const IndexMap& map) : axes(map.axes) {
    for (const Axis& axis : axes) trimmed += axis.trim * axis.source_stride;
    Axis& last = axes.back();
    const bool can_join = map.mode == Mode::kConstant || is_untouched(last);
    if (can_join && last.step == 1 && last.dilation == 1) {
      last.source_size *= map.cell, last.result_size *= map.cell, last.start *= map.cell;
      last.source_stride = 1;
    } else if (map.cell > 1) {
      axes.push_back(untouched_axis(map.cell, 1));
    }
  }

  bool are_contiguous() const { return axes.back().step == 1 && axes.back().dilation == 1; }

  // Counts in units of `lanes` elements instead, if every unit then comes whole from one place.
  bool regroup(int64_t lanes, Mode mode) {
    Axis& last = axes.back();
    bool is_whole = are_contiguous() && (mode == Mode::kConstant || is_untouched(last));
    for (const int64_t count : {last.source_size, last.result_size, last.start, trimmed}) {
      is_whole &= count % lanes == 0;
    }
    const auto outer = std::span(axes).first(axes.size() - 1);
    for (const Axis& axis : outer) is_whole &= axis.source_stride % lanes == 0;
    if (!is_whole) return false;
    last.source_size /= lanes, last.result_size /= lanes, last.start /= lanes;
    for (Axis& axis : outer) axis.source_stride /= lanes;
    return true;
  }
};

template <class T, int lanes, class Rule, int rank>
void launch_rank(const RemapPlan& plan, const Rows& rows, cudaStream_t stream) {
  ElementParams<T, Rule, rank> p{};
  p.source = static_cast<const T*>(plan.source) + rows.trimmed;
  p.fill = static_cast<const T*>(plan.fill);
  p.result = static_cast<T*>(plan.result);
  p.units = int32_t(plan.map.result_count / lanes);
  for (int a = 0; a < rank; ++a) {
    const int given = a - rank + int(rows.axes.size());
    const Axis axis = given < 0 ? untouched_axis(1, 0) : rows.axes[given];
    p.axes[a] = {Rule(axis, plan.map.mode), uint32_t(axis.source_size),
                 uint32_t(axis.source_stride), Divider<int32_t>(axis.result_size)};
  }
  launch_items(remap_elements_kernel<T, lanes, Rule, rank>,
               ceil_div(p.units, kUnitsPerThread<sizeof(T) * lanes>), stream, p);
}

template <class T, int lanes>
void launch_elements(const RemapPlan& plan, const Rows& rows, cudaStream_t stream) {
  const auto launch = [&]<class Rule>(Rule) {
    rows.axes.size() < kMaxRank ? launch_rank<T, lanes, Rule, kMaxRank - 1>(plan, rows, stream)
                                : launch_rank<T, lanes, Rule, kMaxRank>(plan, rows, stream);
  };
  plan.map.mode == Mode::kConstant ? launch(FilledAxis{}) : launch(ExtendedAxis{});
}

}  // namespace

bool try_remap_by_element(const RemapPlan& plan, cudaStream_t stream) {
  const IndexMap& map = plan.map;
  const auto is_plain = [&](const Axis& axis) {
    return !axis.starts && std::abs(axis.start) <= INT32_MAX / map.cell &&
           (map.mode == Mode::kConstant || ExtendedAxis::can_describe(axis, map.mode));
  };
  if (map.source_count == 0 || map.example_rank > 0 || !std::ranges::all_of(map.axes, is_plain)) {
    return false;
  }
  Rows rows(map);
  IndexMap joined = map;
  joined.axes = rows.axes;
  const auto spreads_far = [](const Axis& axis) {
    return axis.source_size * axis.dilation > INT32_MAX;
  };
  if (rows.axes.size() > kMaxRank || !is_narrow(largest_index(joined)) ||
      std::ranges::any_of(rows.axes, spreads_far)) {
    return false;
  }
  const bool is_packed = plan.element_bytes < 16 && is_aligned(plan.source) &&
                         is_aligned(plan.result) && rows.regroup(16 / plan.element_bytes, map.mode);
  if (!is_packed && plan.element_bytes < 4 && rows.are_contiguous() &&
      rows.axes.back().result_size * plan.element_bytes >= kLongRowBytes) {
    return false;
  }
  visit_element(plan.element_bytes, [&]<class T>(T) {
    is_packed ? launch_elements<T, kFullPack<T>>(plan, rows, stream)
              : launch_elements<T, 1>(plan, rows, stream);
  });
  return true;
}

}  // namespace jaxops::cuda
