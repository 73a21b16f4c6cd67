#include "testing/random_values.h"

namespace jaxops::testing {
namespace {

Case roi_case(Random& random, bool is_transpose, bool has_sources) {
  const Shape batch = random_batch(random);
  const int64_t n = length(random, one_in(random, is_transpose ? 3 : 10) ? 300 : 5),
                most = n > 5 ? 5 : 40;
  const int64_t channels =
      one_in(random, 8) ? pick<int64_t>(random, {128, 256, 512, 1024})
                        : pick<int64_t>(random, {1, 3, 4 * length(random, 70), length(random, 40)});
  const int64_t side = channels > 40 ? 12 : 70,
                bins = channels > 8 ? lesser<int64_t>(most, 7) : most;
  const bool is_bytes = !is_transpose && one_in(random, 4);
  const DType dtype = is_bytes ? kF32 : any_float(random), byte_dtype = pick(random, {kU8, kBool});

  const bool is_stacked = has_sources && !one_in(random, 4);
  const int64_t stack = is_stacked ? length(random, 3) : 1;
  const Shape leading = is_stacked ? join(batch, {stack}) : batch;

  std::vector<Array> maps(between(random, 1, is_stacked ? 2 : 3));
  for (Array& map : maps) {
    const Shape dims = join(leading, {length(random, side), length(random, side), channels});
    map = is_bytes ? filled<uint8_t>(byte_dtype, dims, [&] { return random() % 2; })
                   : quarters(random, dtype, dims);
  }
  const Array pooled = quarters(
      random, dtype, join(batch, {n, length(random, bins), length(random, bins), channels}));

  Case call;
  int place = 0;
  visit_wide(dtype, [&]<class Real>(Real) {
    call.operands.push_back(filled<Real>(sum_dtype(dtype), join(batch, {n, 4}), [&]() -> Real {
      const int64_t reach = 4 * maps[0].dims[leading.size() + 1 - place % 2];
      const bool is_start = place++ % 4 < 2;
      if (one_in(random, 80)) return std::numeric_limits<Real>::max();
      if (one_in(random, 40))
        return pick<float>(random, {NAN, INFINITY, -3e38f, 3e38f, -1e9f, 1e9f});
      if (!is_start && one_in(random, 10)) return between(random, -reach, 0) / 4.0f;
      return between(random, -8, is_start ? reach * 2 / 3 : reach + 8) / 4.0f;
    }));
  });
  int field = 0;
  const Shape sources = has_sources ? join(batch, {n, kRoiSourceFields}) : join(batch, {n});
  call.operands.push_back(filled<int32_t>(kS32, sources, [&]() -> int64_t {
    const int which = has_sources ? field++ % kRoiSourceFields : kRoiLevel;
    if (one_in(random, 20)) return pick<int64_t>(random, {INT32_MIN, -1, stack, 40, INT32_MAX});
    if (which == kRoiLevel) return random() % maps.size();
    if (which == kRoiMap) return between(random, 0, greater<int64_t>(stack - 1, 0));
    return between(random, 0, maps[0].dims[leading.size() + which - kRoiHeight] + 2);
  }));
  is_transpose ? call.operands.push_back(pooled) : call.results.push_back(pooled);
  auto& with_maps = is_transpose ? call.results : call.operands;
  with_maps.insert(with_maps.end(), maps.begin(), maps.end());
  call.attributes = {{"sampling_ratio", {pick<int64_t>(random, {0, 0, 1, 2, 2, 5})}}};
  call.tolerance = dtype == kF64 ? 1e-11 : dtype == kF32 ? 2e-4 : 1e-2;
  return call;
}

template <bool is_transpose, bool has_sources>
Case plain_case(Random& random) {
  return roi_case(random, is_transpose, has_sources);
}

// The table has room for all the boxes, or for a chunk of them.
Case workspace_case(Random& random) {
  Case call = roi_case(random, true, one_in(random, 2));
  const Shape &regions = call.operands[0].dims, &pooled = call.operands[2].dims;
  const Shape batch(regions.begin(), regions.end() - 2);
  const int64_t n = regions[batch.size()];
  std::vector<TableShape<ExactSize>::Sides> levels;
  for (const Array& map : call.results) levels.push_back({map.dims.end()[-2], map.dims.end()[-3]});
  const Shape& map = call.results[0].dims;
  const TableShape<ExactSize> shape(levels, map.size() == pooled.size() ? map[batch.size()] : 1,
                                    {pooled.end()[-2], pooled.end()[-3]}, pooled.back(),
                                    element_bytes(call.operands[0].dtype));
  const int64_t chunk = ceil_div(n, between(random, 1, 3));
  add_opaque_workspace(call, batch, TableLayout<ExactSize>(shape, chunk, chunk < n).parts.lines);
  return call;
}

}  // namespace

const Generator roi_align_v1_calls{1, plain_case<false, false>};
const Generator roi_align_v2_calls{1, plain_case<false, true>};
const Generator roi_align_transpose_v1_calls{1, plain_case<true, false>};
const Generator roi_align_transpose_v2_calls{1, plain_case<true, true>};
const Generator roi_align_transpose_v3_calls{2, workspace_case};

}  // namespace jaxops::testing
