#include "testing/random_values.h"

namespace jaxops::testing {
namespace {

// Sides that change a little, or by a large ratio in either direction.
std::pair<int64_t, int64_t> sides_of_axis(Random& random, int64_t longest) {
  const int64_t source = between(random, 1, one_in(random, 3) ? 4 : longest);
  if (one_in(random, 8)) return {source, source};
  return {source, between(random, 1, one_in(random, 3) ? 4 : longest)};
}

Case resize_case(Random& random, bool is_transpose) {
  const Shape batch = random_batch(random);
  const int64_t channels = pick<int64_t>(random, {1, 1, 2, 3, 3, 4, 8, length(random, 40)});
  const int64_t long_side = pick<int64_t>(random, {12, 12, 40, 40, channels > 8 ? 300 : 700});
  const int64_t other_side = long_side > 40 ? 5 : long_side;
  const bool is_tall = one_in(random, 2), is_placed = one_in(random, 3);
  const auto [h, height] = sides_of_axis(random, is_tall ? long_side : other_side);
  const auto [w, width] = sides_of_axis(random, is_tall ? other_side : long_side);

  using enum Filter;
  const Filter filter = pick(random, {kNearest, kNearestExact, kLinear, kLinear, kCubic, kArea});
  const int variant = filter == kLinear || filter == kCubic ? random() % 3 : 0;
  const ResizeMode mode{filter, variant == 1, variant == 2};
  const bool copies = mode.is_nearest() && !is_transpose;
  const bool is_bytes = !copies && !is_transpose && one_in(random, 4);
  const DType dtype = copies ? any_width(random) : is_bytes ? kF32 : any_float(random);

  const Shape source = join(batch, {h, w, channels}),
              result = join(batch, {height, width, channels});
  const Shape &input = is_transpose ? result : source, &output = is_transpose ? source : result;
  Case call;
  call.operands.push_back(copies     ? noise(random, dtype, input)
                          : is_bytes ? filled<uint8_t>(kU8, input, [&] { return random() % 4; })
                                     : quarters(random, dtype, input));
  call.results.push_back({dtype, output});

  Shape ratios(4);
  if (is_placed) {
    int side = 0;
    call.operands.push_back(filled<int32_t>(kS32, join(batch, {2}), [&, h = h, w = w] {
      const int64_t most = side++ % 2 ? w : h;
      return one_in(random, 12) ? pick<int64_t>(random, {INT32_MIN, 0, INT32_MAX})
                                : between(random, 1, most + 1);
    }));
    call.operands.push_back(windows(random, batch, 1, height, width));
    call.operands.back().dims = join(batch, {4});
    if (!is_transpose) {
      call.operands.push_back(copies ? noise(random, dtype, batch)
                                     : quarters(random, dtype, batch));
    }
  } else if (one_in(random, 4)) {
    // Those of scale factors that leave a fraction of a pixel over.
    ratios = {8 * h, 8 * height + between(random, 0, 7), 8 * w, 8 * width + between(random, 0, 7)};
  }
  call.attributes = {{"filter", {int(filter)}},
                     {"antialias", {mode.antialias}},
                     {"align_corners", {mode.align_corners}},
                     {"ratios", ratios}};

  const InterpolateLayout<ExactSize> layout({input.end()[-3], input.end()[-2]},
                                            {output.end()[-3], output.end()[-2]}, channels,
                                            element_bytes(sum_dtype(dtype)), !one_in(random, 4));
  add_opaque_workspace(call, batch, layout.parts.lines);
  call.tolerance = copies ? 0 : dtype == kF64 ? 1e-11 : dtype == kF32 ? 2e-4 : 1e-2;
  return call;
}

}  // namespace

const Generator interpolate_v1_calls{3, [](Random& random) { return resize_case(random, false); }};
const Generator interpolate_transpose_v1_calls{
    2, [](Random& random) { return resize_case(random, true); }};

}  // namespace jaxops::testing
