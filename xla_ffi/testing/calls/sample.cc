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

  Sampling(Random& random, bool may_be_bytes, bool needs_factors, bool shares_points = false)
      : batch(random_batch(random)), axes(pick(random, {2, 2, 3})) {
    Shape points_batch = batch;
    if (shares_points) {
      const int64_t axis = between(random, 0, batch.size());
      batch.insert(batch.begin() + axis, length(random, 3));
      points_batch.insert(points_batch.begin() + axis, 1);
      if (axis > 0 && one_in(random, 4)) points_batch[axis - 1] = 1;
    }
    const bool is_image = one_in(random, 2), is_crowded = one_in(random, 3);
    const bool rounds = one_in(random, 2);
    heads = is_image ? 1 : length(random, 3);
    channels = pick<int64_t>(random, {1, 1, 3, 4 * length(random, 20), length(random, 40)});
    channels = is_crowded && one_in(random, 2) ? pick<int64_t>(random, {3, 4, 8, 32}) : channels;
    const int64_t most_queries = is_crowded ? (is_image ? 5000 : 1200) : 300;
    queries = length(
        random, channels < 9 || (is_crowded && channels == 32) ? most_queries : most_queries / 10);
    Shape counts, sizes;
    levels.resize(is_image ? 1 : between(random, 1, 3), Shape(axes));
    for (Shape& sides : levels) {
      for (int64_t& side : sides) side = length(random, is_crowded ? 2 : axes == 2 ? 20 : 7);
      sizes.insert(sizes.end(), sides.rbegin(), sides.rend());
      points += counts.emplace_back(is_image ? 1 : length(random, 3));
      pixels += element_count(sides), cells += cells_of(sides);
    }
    has_factors = needs_factors || !one_in(random, is_image ? 2 : 3);
    Shape slopes(has_factors ? pick(random, {1, 1, 2, 3, 5}) : 1);
    for (int64_t& slope : slopes) slope = one_in(random, 2) ? 0 : random() % (1 << axes);
    if (!has_factors && !one_in(random, 4)) slopes[0] = 0;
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
    const Shape each_point =
        is_image ? join(points_batch, {queries}) : join(points_batch, {queries, heads, points});
    value = is_bytes
                ? filled<uint8_t>(pick(random, {kU8, kBool}), dims, [&] { return random() % 2; })
                : quarters(random, dtype, dims);
    samples = quarters(random, dtype, join(each_sample, {channels}));
    factors = quarters(random, sum_dtype(dtype), join(each_point, {std::ssize(slopes)}));
    const double reach = Frame(frame) < Frame::kUnit ? 8 : 1;
    const int64_t strays = pick(random, {3, 20, 1000});  // a crowd has one in so many
    // Whole vectors of points inside an image take a path of their own.
    const bool is_inside = is_image && !is_crowded && one_in(random, 2);
    visit_wide(dtype, [&]<class Real>(Real) {
      coordinates = filled<Real>(factors.dtype, join(each_point, {axes}), [&] {
        if (one_in(random, is_inside ? 500 : 50))
          return pick<Real>(random, {NAN, INFINITY, -3e38f, 3e38f, -1e9f, 3e9f});
        const double jitter = rounds ? std::uniform_real_distribution(0.0, 1 / 16.0)(random) : 0;
        if (is_inside) return Real((between(random, 2, 13) / 16.0 + jitter) * reach);
        if (is_crowded && !one_in(random, strays)) return Real(0.25 + jitter);
        return Real((between(random, -6, 18) / 16.0 + jitter) * reach);
      });
    });
    call.tolerance = dtype == kF64 ? 1e-11 : dtype == kF32 ? 2e-3 : 2e-2;
  }

  static int64_t cells_of(Shape sides) {
    for (int64_t& side : sides) ++side;
    return element_count(sides);
  }
};

template <bool shares_points>
Case samples_case(Random& random) {
  Sampling s(random, true, false, shares_points);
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

Case value_case(const Sampling& s) {
  Case call = s.call;
  call.operands = {s.coordinates, s.samples};
  if (s.has_factors) call.operands.push_back(s.factors);
  call.results = {s.value};
  return call;
}

// No kernel reads the keys, the order or the scratch result.
Case ordered_value_case(Random& random) {
  const Sampling s(random, false, false);
  Case call = value_case(s);
  call.has_workspace = one_in(random, 2);
  call.attributes["has_order"] = {call.has_workspace};
  if (!call.has_workspace) return call;
  const Array order = noise(random, kS32, join(s.batch, {s.queries * s.heads * s.points}));
  call.operands.insert(call.operands.end(), {order, order});
  call.results.push_back({s.factors.dtype, join(s.batch, {s.cells})});
  return call;
}

Case workspace_value_case(Random& random) {
  const Sampling s(random, false, false);
  Case call = value_case(s);
  const ValueTransposeLayout<ExactSize> layout(s.heads, s.queries * s.points, s.cells, s.channels,
                                               element_bytes(s.factors.dtype) << s.axes);
  add_opaque_workspace(call, s.batch, layout.parts.lines);
  return call;
}

}  // namespace

const Generator sample_v1_calls{1, samples_case<false>};
const Generator sample_v2_calls{1, samples_case<true>};
const Generator sample_factors_transpose_v1_calls{1, factors_case};
const Generator sample_value_transpose_v1_calls{1, ordered_value_case};
const Generator sample_value_transpose_v2_calls{2, workspace_value_case};

}  // namespace jaxops::testing
