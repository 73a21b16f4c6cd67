#include "testing/random_values.h"

namespace jaxops::testing {
namespace {

struct Sampling {
  Shape batch;
  int64_t axes, queries, heads, channels, points = 0, pixels = 0, cells = 0;
  std::vector<Shape> levels;  // the sides of each, with x first
  bool has_factors;
  Array coordinates, factors, value, samples;
  Case call;

  Sampling(Random& random, bool may_be_bytes, bool needs_factors)
      : batch(random_batch(random)), axes(pick(random, {2, 2, 3})) {
    const bool is_image = one_in(random, 2), is_crowded = one_in(random, 6);
    heads = is_image ? 1 : length(random, 3);
    channels = pick<int64_t>(random, {1, 1, 3, 4 * length(random, 20), length(random, 40)});
    queries = length(random, is_crowded && is_image && channels < 9 ? 2500
                             : channels < 9                         ? 300
                                                                    : 30);
    Shape counts, sizes;
    levels.resize(is_image ? 1 : between(random, 1, 3), Shape(axes));
    for (Shape& sides : levels) {
      for (int64_t& side : sides) side = length(random, is_crowded ? 2 : axes == 2 ? 20 : 7);
      sizes.insert(sizes.end(), sides.rbegin(), sides.rend());
      points += counts.emplace_back(is_image ? 1 : length(random, 3));
      pixels += element_count(sides), cells += cells_of(sides);
    }
    has_factors = needs_factors || !one_in(random, 3);
    Shape slopes(has_factors ? pick(random, {1, 1, 2, 3, 5}) : 1);
    for (int64_t& slope : slopes) slope = one_in(random, 2) ? 0 : random() % (1 << axes);
    const int64_t frame = random() % 5;
    call.attributes = {{"frame", {frame}},
                       {"nearest", {one_in(random, 5)}},
                       {"level_sizes", is_image ? Shape{-1} : sizes},
                       {"level_points", counts},
                       {"slopes", slopes}};

    const bool is_bytes = may_be_bytes && one_in(random, 5);
    const DType dtype = is_bytes ? kF32 : any_float(random);
    Shape dims = batch;
    dims.insert(dims.end(), sizes.begin(), sizes.end());
    dims = is_image ? join(dims, {channels}) : join(batch, {pixels, heads, channels});
    const Shape each_sample = is_image ? join(batch, {queries}) : join(batch, {queries, heads});
    const Shape each_point = is_image ? each_sample : join(each_sample, {points});
    value = is_bytes
                ? filled<uint8_t>(pick(random, {kU8, kBool}), dims, [&] { return random() % 2; })
                : quarters(random, dtype, dims);
    samples = quarters(random, dtype, join(each_sample, {channels}));
    factors = quarters(random, sum_dtype(dtype), join(each_point, {std::ssize(slopes)}));
    const double reach = Frame(frame) < Frame::kUnit ? 8 : 1;
    visit_wide(dtype, [&]<class Real>(Real) {
      coordinates = filled<Real>(factors.dtype, join(each_point, {axes}), [&] {
        if (one_in(random, 50))
          return pick<Real>(random, {NAN, INFINITY, -3e38f, 3e38f, -1e9f, 3e9f});
        return Real(is_crowded ? 0.25 : between(random, -6, 18) / 16.0 * reach);
      });
    });
    call.tolerance = dtype == kF64 ? 1e-11 : dtype == kF32 ? 2e-3 : 2e-2;
  }

  static int64_t cells_of(Shape sides) {
    for (int64_t& side : sides) ++side;
    return element_count(sides);
  }

  // As the lowering finds them, for one point of the whole batch.
  template <class Real>
  int32_t key(int64_t index) const {
    SamplePlan plan{};
    plan.frame = Frame(call.attributes.at("frame")[0]);
    const Shape& counts = call.attributes.at("level_points");
    int64_t level = 0, first_cell = 0, cell = 0;
    for (int64_t own = index % points; own >= counts[level]; own -= counts[level++]) {
      first_cell += cells_of(levels[level]);
    }
    for (int64_t axis = axes - 1; axis >= 0; --axis) {
      const int64_t side = levels[level][axis];
      const Real x = reinterpret_cast<const Real*>(coordinates.bytes.data())[index * axes + axis];
      const Real position = plan.position<Real>(x, plan.scale<Real>(side), Real(side));
      const Real near =
          call.attributes.at("nearest")[0] ? std::rint(position) : std::floor(position);
      if (near < -1 || near >= side) return cells * heads;
      cell = cell * (side + 1) + int64_t(near) + 1;
    }
    return (first_cell + cell) * heads + index / points % heads;
  }
};

Case samples_case(Random& random) {
  Sampling s(random, true, false);
  s.call.operands = {s.coordinates, s.value};
  if (s.has_factors) s.call.operands.insert(s.call.operands.begin() + 1, s.factors);
  s.call.results = {s.samples};
  return s.call;
}

Case factors_case(Random& random) {
  Sampling s(random, true, true);
  s.call.operands = {s.coordinates, s.samples, s.value};
  s.call.results = {s.factors};
  return s.call;
}

Case value_case(Random& random) {
  Sampling s(random, false, false);
  const int64_t count = s.queries * s.heads * s.points;
  std::vector<std::pair<int32_t, int32_t>> sorted(element_count(s.batch) * count);
  for (int64_t i = 0; i < std::ssize(sorted); ++i) {
    sorted[i] = {s.value.dtype == kF64 ? s.key<double>(i) : s.key<float>(i), i % count};
  }
  for (auto first = sorted.begin(); first != sorted.end(); first += count) {
    std::sort(first, first + count);
  }
  s.call.operands = {s.coordinates, s.samples};
  if (s.has_factors) s.call.operands.push_back(s.factors);
  auto key = sorted.begin(), place = sorted.begin();
  s.call.operands.push_back(
      filled<int32_t>(kS32, join(s.batch, {count}), [&] { return key++->first; }));
  s.call.operands.push_back(
      filled<int32_t>(kS32, join(s.batch, {count}), [&] { return place++->second; }));
  const int64_t words = (count / 31 * s.channels << s.axes) + s.cells * s.heads + 1;
  s.call.results = {s.value, {s.factors.dtype, join(s.batch, {words})}};
  s.call.attributes["has_order"] = {1};
  s.call.has_workspace = true;
  return s.call;
}

}  // namespace

const Generator sample_v1_calls{1, samples_case};
const Generator sample_factors_transpose_v1_calls{1, factors_case};
const Generator sample_value_transpose_v1_calls{2, value_case};

}  // namespace jaxops::testing
