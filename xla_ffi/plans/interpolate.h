// The plan for resizing `[..., h, w, c]` images, and for its transpose.
//
// In either direction, each "line" of the output, which is a row or a column, is a weighted sum of
// a run of the input's lines, its "taps". So the same kernels serve both.
#pragma once

#include <array>

#include "common/window.h"
#include "common/workspace.h"
#include "plans/interpolate/axis.h"

namespace jaxops {

// Up to here, float32 holds the centre of a pixel.
constexpr int64_t kMaxResizedSide = 1 << 23;

// One axis of one image, in the direction of the call.
struct LineSums {
  ResizeAxis axis;
  bool is_transpose;
  PixelRun lines, taps;  // the parts of the output and of the input that the image fills

  // These count from the start of those parts.
  JAXOPS_INLINE PixelRun taps_of(int64_t line) const {
    return is_transpose ? axis.results_of(line) : axis.sources_of(line);
  }
  JAXOPS_INLINE PixelRun lines_of(int64_t tap) const {
    return is_transpose ? axis.sources_of(tap) : axis.results_of(tap);
  }
  JAXOPS_INLINE double weight(int64_t line, int64_t tap) const {
    const int64_t i = is_transpose ? tap : line, j = is_transpose ? line : tap;
    return axis.tap(i, j) * axis.scale(i);
  }

  // If this is false, no tap is in more than four runs.
  JAXOPS_INLINE bool has_short_runs() const {
    return is_transpose ? axis.is_summed_by_few() : axis.sums_few();
  }
};

// Where one image lies in the array that is resized, and in the result. Both may be empty.
struct ImagePlace {
  Window source, target;

  JAXOPS_INLINE bool empty() const { return target.empty(); }
};

struct InterpolatePlan {
  static constexpr int kRows = 0, kColumns = 1;

  ResizeMode mode;
  ResizeRatio ratios[2];
  bool is_transpose;
  DType dtype;  // of the input
  int64_t batch, channels;
  int64_t input_sides[2], output_sides[2];
  const void* input;
  void* output;

  // For each image, or null. Outside its target a result holds `values`, and a transpose zeros.
  const int32_t* image_sizes = nullptr;
  const Window* targets = nullptr;
  const void* values = nullptr;

  Workspace workspace = {};  // which only CUDA needs

  bool is_empty() const {
    return batch == 0 || channels == 0 || output_sides[0] == 0 || output_sides[1] == 0;
  }

  // Whether the call only copies pixels, which may then be of any dtype.
  bool copies() const { return mode.is_nearest() && !is_transpose; }

  // The windows are data, and are clamped.
  JAXOPS_INLINE ImagePlace place_of(int64_t image) const {
    const auto whole = [](const int64_t (&sides)[2]) {
      return Window{0, 0, int32_t(sides[kColumns]), int32_t(sides[kRows])};
    };
    Window source = whole(is_transpose ? output_sides : input_sides);
    Window target = whole(is_transpose ? input_sides : output_sides);
    if (targets) {
      source = Window{0, 0, image_sizes[2 * image + 1], image_sizes[2 * image]}.within(source);
      target = targets[image].within(target);
    }
    return source.empty() || target.empty() ? ImagePlace{} : ImagePlace{source, target};
  }

  // `place` must not be empty.
  JAXOPS_INLINE LineSums sums_along(int axis, const ImagePlace& place) const {
    const auto along = [axis](const Window& w) {
      return axis == kRows ? PixelRun{w.y1, w.y2} : PixelRun{w.x1, w.x2};
    };
    const PixelRun source = along(place.source), target = along(place.target);
    return {ResizeAxis(mode, source.size(), target.size(), ratios[axis]), is_transpose,
            is_transpose ? source : target, is_transpose ? target : source};
  }
};

// The CUDA kernels' workspace. It has a table of runs and one of weights for each axis. If runs may
// be long, the axes are resized in turn, and it also has room for the image between the two passes.
template <class Size>
struct InterpolateLayout {
  using Sides = std::array<Size, 2>;

  // A run's record takes this many bytes. Each line, or else each tap, has this many weights.
  static constexpr int kRunBytes = 16, kWeights = 4;

  Parts<Size> parts;
  Size runs[2], weights[2], between;

  InterpolateLayout(Sides input, Sides output, Size channels, int real_bytes, bool has_two_passes)
      : runs{parts.add(output[0], kRunBytes), parts.add(output[1], kRunBytes)},
        weights{parts.add(greater(input[0], output[0]), kWeights * real_bytes),
                parts.add(greater(input[1], output[1]), kWeights * real_bytes)},
        between(parts.add(pixels_between(input, output) * channels * Size(has_two_passes),
                          real_bytes)) {}

  // The pass down reads whole rows, so it goes first unless that leaves four times the pixels.
  static Size pixels_between(Sides input, Sides output) {
    return lesser(output[0] * input[1], Size(4) * input[0] * output[1]);
  }
};

// Whether a result pixel of the call may have so many taps that two passes are quicker than one.
// Without `sides`, the input's and then the output's, any are possible.
bool wants_two_passes(ResizeMode mode, bool is_transpose,
                      const std::optional<std::array<int64_t, 4>>& sides);

InterpolatePlan plan_interpolate(const Call& call);
InterpolatePlan plan_interpolate_transpose(const Call& call);

}  // namespace jaxops
