#include "plans/interpolate.h"

#include <algorithm>

namespace jaxops {
namespace {

// The gradient of a bilinear resize to four times the size has this many.
constexpr double kMostTapsInOnePass = 64;

ResizeMode mode_of(const Call& call) {
  const ResizeMode mode{Filter(call.choice("filter", 5)), call.choice("antialias", 2) == 1,
                        call.choice("align_corners", 2) == 1};
  const bool is_smooth = mode.filter == Filter::kLinear || mode.filter == Filter::kCubic;
  require(mode.antialias + mode.align_corners <= is_smooth,
          "antialias and align_corners exclude each other, and need a linear or a cubic filter");
  return mode;
}

void read_ratios(InterpolatePlan& plan, const Call& call) {
  const Dims terms = call.per_axis("ratios", 4);
  // The nearest filters are given a float32 as a fraction, whose terms may be far larger.
  const int64_t most = plan.mode.is_nearest() ? int64_t{1} << 48 : 2 * kMaxResizedSide;
  for (int axis = 0; axis < 2; ++axis) {
    const ResizeRatio ratio{terms[2 * axis], terms[2 * axis + 1]};
    const auto [least, greatest] = std::minmax(ratio.sources, ratio.results);
    require((least > 0 && greatest <= most && !plan.targets) || (least == 0 && greatest == 0),
            "ratios must be pairs of zeros, or without targets, of positive terms up to 2^24");
    plan.ratios[axis] = ratio;
  }
}

InterpolatePlan plan_either(const Call& call, bool is_transpose) {
  const bool is_placed = call.operands.size() > 1, has_workspace = call.results.size() > 1;
  call.require_arity(!is_placed ? 1 : is_transpose ? 3 : 4, 1 + has_workspace);
  const Buffer &input = call.operands[0], &output = call.results[0];
  require(input.rank() >= 3 && output.rank() == input.rank(), "images must be [..., h, w, c]");
  const Dims batch = input.dims.first(input.rank() - 3);
  InterpolatePlan plan{.mode = mode_of(call),
                       .ratios = {},
                       .is_transpose = is_transpose,
                       .dtype = input.dtype,
                       .batch = element_count(batch),
                       .channels = input.from_end(1),
                       .input_sides = {input.from_end(3), input.from_end(2)},
                       .output_sides = {output.from_end(3), output.from_end(2)},
                       .input = input.data,
                       .output = output.data};
  const auto [h, w] = plan.input_sides;
  const auto [height, width] = plan.output_sides;
  require(std::min({h, w, height, width}) > 0 && std::max({h, w, height, width}) <= kMaxResizedSide,
          "the sides of images must be from 1 to 2^23");

  const bool is_bytes = !is_transpose && (input.dtype == DType::kU8 || input.dtype == DType::kBool);
  require(plan.copies() || is_float(input.dtype) || is_bytes,
          "images must be floats, or for a resize, uint8 or bool");
  const DType dtype = is_bytes && !plan.copies() ? DType::kF32 : input.dtype;
  require(output.is(dtype, batch, {height, width, plan.channels}),
          "the result must have the image's batch, channels and dtype, or be float32 for bytes");
  require(greater(input.bytes(), output.bytes()) <= kMaxExtent / 16, "an image is too large");

  if (is_placed) {
    const Buffer &sizes = call.operands[1], &targets = call.operands[2];
    require(sizes.is(DType::kS32, batch, {2}) && targets.is(DType::kS32, batch, {4}),
            "image sizes and targets must be int32, of shapes [..., 2] and [..., 4]");
    plan.image_sizes = static_cast<const int32_t*>(sizes.data);
    plan.targets = static_cast<const Window*>(targets.data);
  }
  if (is_placed && !is_transpose) {
    require(call.operands[3].is(dtype, batch), "values must be [...], in the result's dtype");
    plan.values = call.operands[3].data;
  }
  read_ratios(plan, call);
  if (has_workspace) {
    const InterpolateLayout<ExactSize> tables({h, w}, {height, width}, plan.channels,
                                              element_bytes(sum_dtype(dtype)), false);
    plan.workspace = Workspace::given(call.results[1], plan.batch, tables.parts.lines);
  }
  return plan;
}

}  // namespace

bool wants_two_passes(ResizeMode mode, bool is_transpose,
                      const std::optional<std::array<int64_t, 4>>& sides) {
  if (!is_transpose && !mode.antialias && mode.filter != Filter::kArea) return false;
  if (!sides) return true;
  double taps = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t input = (*sides)[axis], output = (*sides)[2 + axis];
    taps *= is_transpose ? ResizeAxis(mode, output, input, {}).most_results()
                         : ResizeAxis(mode, input, output, {}).most_sources();
  }
  return taps > kMostTapsInOnePass;
}

InterpolatePlan plan_interpolate(const Call& call) { return plan_either(call, false); }
InterpolatePlan plan_interpolate_transpose(const Call& call) { return plan_either(call, true); }

}  // namespace jaxops
