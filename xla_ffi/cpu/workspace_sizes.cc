#include "cpu/workspace_sizes.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include "targets.h"

namespace jaxops {
namespace {

namespace nb = nanobind;

// A Python int, or one of JAX's symbolic sizes.
struct PythonSize {
  nb::object number;

  explicit PythonSize(nb::object number) : number(std::move(number)) {}
  explicit PythonSize(int64_t number) : number(nb::int_(number)) {}

  PythonSize operator+(const PythonSize& other) const { return PythonSize(number + other.number); }
  PythonSize operator*(const PythonSize& other) const { return PythonSize(number * other.number); }
  PythonSize operator/(int64_t by) const { return PythonSize(number.floor_div(nb::int_(by))); }
};

std::optional<int64_t> known(const PythonSize& size) {
  if (!nb::isinstance<nb::int_>(size.number)) return std::nullopt;
  return size.number < nb::int_(kMaxExtent) ? nb::cast<int64_t>(size.number) : kMaxExtent;
}

// Of symbolic sizes, these two give a bound from above. JAX can take minutes to compare them.
PythonSize lesser(const PythonSize& a, const PythonSize& b) {
  return known(a) && known(b) && b.number < a.number ? b : a;
}

PythonSize greater(const PythonSize& a, const PythonSize& b) {
  if (!known(a) || !known(b)) return a + b;
  return a.number < b.number ? b : a;
}

using Size = PythonSize;
using Number = nb::object;

Number nms_lines(Number images, Number boxes) {
  return NmsLayout<Size>::wanted_lines(Size(images), Size(boxes)).number;
}

Number sample_lines(Number heads, Number points, Number cells, Number channels, int corner_bytes) {
  const ValueTransposeLayout layout{Size(heads), Size(points), Size(cells), Size(channels),
                                    corner_bytes};
  return layout.parts.lines.number;
}

// A height and a width.
using Sides = std::array<Number, 2>;

Number roi_align_lines(Number boxes, const std::vector<Sides>& levels, Number stack, Sides bins,
                       Number channels, int real_bytes) {
  const auto x_first = [](const Sides& sides) {
    return std::array{Size(sides[1]), Size(sides[0])};
  };
  std::vector<TableShape<Size>::Sides> sides;
  for (const Sides& level : levels) sides.push_back(x_first(level));
  const TableShape<Size> shape(sides, Size(stack), x_first(bins), Size(channels), real_bytes);
  return TableLayout<Size>::wanted_lines(shape, Size(boxes)).number;
}

// With `is_placed`, the sides of the images inside the arrays are data.
Number interpolate_lines(Sides input, Sides output, Number channels, int real_bytes, int filter,
                         bool antialias, bool align_corners, bool is_transpose, bool is_placed) {
  const std::array given{Size(input[0]), Size(input[1]), Size(output[0]), Size(output[1])};
  std::optional<std::array<int64_t, 4>> sides;
  if (!is_placed && std::ranges::all_of(given, [](const Size& n) { return !!known(n); })) {
    sides = {*known(given[0]), *known(given[1]), *known(given[2]), *known(given[3])};
  }
  const ResizeMode mode{Filter(filter), antialias, align_corners};
  const InterpolateLayout<Size> layout({given[0], given[1]}, {given[2], given[3]}, Size(channels),
                                       real_bytes, wants_two_passes(mode, is_transpose, sides));
  return layout.parts.lines.number;
}

Number components_lines(Number pixels) { return ComponentsLayout(Size(pixels)).parts.lines.number; }

Number measure_lines(Number max_label) { return MeasureLayout(Size(max_label)).parts.lines.number; }

Number distance_lines(Number depth, Number height, Number width) {
  return DistanceLayout(Size(depth), Size(height), Size(width)).parts.lines.number;
}

// Each list is its length, and then its height and width, or its `max_runs`.
Number mask_iou_lines(const std::vector<Number>& a, const std::vector<Number>& b) {
  const auto numbers = [](const std::vector<Number>& list) {
    const Size first(list.at(1));
    return list.size() == 2 ? numbers_in_spans(first) : words_in(first, Size(list[2]));
  };
  return MaskIouLayout(Size(a.at(0)), numbers(a), Size(b.at(0)), numbers(b)).parts.lines.number;
}

}  // namespace

// Each returns the lines of one image.
void export_workspace_sizes(nb::module_& module) {
  using namespace nb::literals;
  module.attr("line_bytes") = kLineBytes;
  module.def("nms_lines", nms_lines, "images"_a, "boxes"_a);
  module.def("sample_lines", sample_lines, "heads"_a, "points"_a, "cells"_a, "channels"_a,
             "corner_bytes"_a);
  module.def("roi_align_lines", roi_align_lines, "boxes"_a, "levels"_a, "stack"_a, "bins"_a,
             "channels"_a, "real_bytes"_a);
  module.def("interpolate_lines", interpolate_lines, "input"_a, "output"_a, "channels"_a,
             "real_bytes"_a, "filter"_a, "antialias"_a, "align_corners"_a, "is_transpose"_a,
             "is_placed"_a);
  module.def("components_lines", components_lines, "pixels"_a);
  module.def("measure_lines", measure_lines, "max_label"_a);
  module.def("distance_lines", distance_lines, "depth"_a, "height"_a, "width"_a);
  module.def("mask_iou_lines", mask_iou_lines, "a"_a, "b"_a);
}

}  // namespace jaxops
