// Sampling a flat image, where a sample is one point and has no factor. So little is done for each
// point that storing its taps would cost more than reading its pixels. One loop therefore takes a
// vector of points from their coordinates to their samples.
#include "cpu/kernels/sample/image_sampler.h"

#include "cpu/kernels/sample/pixel_reader.h"
#include "cpu/kernels/sample/taps.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

constexpr int64_t kBlockPoints = 1024;

// A warp moves down the image, so the rows below a point will soon be read.
constexpr int64_t kRowsAhead = 3;

// `corners` is 4, or 1 in nearest mode. A task is a block of one image's points.
template <class T, class Result, int corners>
class ImageSampler {
 public:
  explicit ImageSampler(const SamplesPlan& plan) : plan_(plan), reader_(plan) {}

  void run(int64_t task) {
    const int64_t blocks = ceil_div(plan_.queries, kBlockPoints), image = task / blocks;
    const int64_t query = task % blocks * kBlockPoints, first = image * plan_.queries + query;
    const int64_t first_point = plan_.points_of(image) * plan_.queries + query;
    const Block block{reader_.image(image),
                      static_cast<const Real*>(plan_.coordinates) + 2 * first_point,
                      static_cast<Result*>(plan_.samples) + first * plan_.channels,
                      lesser(kBlockPoints, plan_.queries - query)};
    reader_.prefetch_next(image, task % blocks, blocks);
    if (plan_.channels == 1) return along_points(block);
    // A wider vector than a pixel needs would straddle cache lines more often.
    if (plan_.channels <= few) return along_channels<few, true>(block);
    along_channels<lanes, false>(block);
  }

 private:
  using Real = Sum<Result>;
  using V = Vec<Real>;
  using M = Mask<Real>;
  using Pixel = MaskLane<Real>;
  using Reader = PixelReader<T, Real>;
  using Image = typename Reader::Image;
  static constexpr int lanes = kLanes<Real>;
  // The lanes of a short vector, for a pixel such as RGB. A type that must be widened has none.
  static constexpr int few = std::is_same_v<T, Real> ? lesser(lanes, 4) : lanes;

  struct Block {
    Image image;
    const Real* coordinates;
    Result* samples;
    int64_t count;
  };

  struct Taps {
    M pixels[corners];  // -1 for a corner that is not read
    V weights[corners];
  };

  // Holds what a hot loop needs of the plan, as a value that its stores cannot change.
  struct Locator {
    Shifts<Real> shifts;
    V scales[2];
    M sides[2];

    explicit Locator(const SamplePlan& plan) : shifts(plan) {
      for (int axis = 0; axis < 2; ++axis) {
        sides[axis] = M{} + plan.levels[0].sides[axis];
        scales[axis] = splat(plan.scale<Real>(plan.levels[0].sides[axis]));
      }
    }

    // Of a vector of points, of which only the first `count` need exist.
    JAXOPS_INLINE Taps taps(const Real* coordinates, int64_t count) const {
      V low, high;
      if (__builtin_expect(count >= lanes, 1)) {
        low = load<V>(coordinates), high = load<V>(coordinates + lanes);
      } else {
        const Real* end = coordinates + 2 * count;
        low = load_first<Real>(coordinates, lesser<int>(2 * count, lanes), end);
        high =
            2 * count > lanes ? load_first<Real>(coordinates + lanes, 2 * count - lanes, end) : V{};
      }
      prefetch_bytes(coordinates, kPrefetchLead, 2 * sizeof(V));
      const V across = shuffle<Real>(low, high, [](int i) { return 2 * i; });
      const V down = shuffle<Real>(low, high, [](int i) { return 2 * i + 1; });
      const AxisPlaces<Real> x(shifts, across, scales[0], sides[0], corners == 1);
      const AxisPlaces<Real> y(shifts, down, scales[1], sides[1], corners == 1);

      using Unsigned = Vec<std::make_unsigned_t<Pixel>>;  // a corner outside may overflow
      const Unsigned width = Unsigned(sides[0]), near = Unsigned(y.near) * width + Unsigned(x.near);
      Taps taps;
#pragma GCC unroll 4
      for (int corner = 0; corner < corners; ++corner) {
        const int right = corner & 1, below = corner >> 1;
        taps.pixels[corner] = M(near + right + (below ? width : Unsigned{})) | x.is_outside[right] |
                              y.is_outside[below];
        taps.weights[corner] =
            (right ? x.fraction : 1 - x.fraction) * (below ? y.fraction : 1 - y.fraction);
      }
      return taps;
    }
  };

  // Calls `use(taps, i)` for the vector of points from each `i` on. The lanes of a vector that was
  // just stored are slow to load, so taps are found one vector ahead.
  template <class Use>
  JAXOPS_INLINE void each_vector(const Block& block, Use use) const {
    const Locator locator(plan_);
    Taps ahead[2];
    for (int64_t i = 0, slot = 0; i < block.count + lanes; i += lanes, slot ^= 1) {
      if (i < block.count) ahead[slot] = locator.taps(block.coordinates + 2 * i, block.count - i);
      if (i > 0) use(ahead[slot ^ 1], i - lanes);
    }
  }

  [[gnu::noinline]] void along_points(const Block block) const {
    const Image& image = block.image;
    const int64_t row = plan_.levels[0].sides[0];
    each_vector(block, [&](const Taps& taps, int64_t i) __attribute__((always_inline)) {
      const bool is_inside = !any((taps.pixels[0] | taps.pixels[corners - 1]) < 0);
      const auto* near = reinterpret_cast<const Pixel*>(taps.pixels);
      V sum{};
      if constexpr (corners == 1) {
        sum += is_inside ? Reader::gather_each(image.data, near) : image.gather_one(taps.pixels[0]);
      } else {
#pragma GCC unroll 2
        for (int below = 0; below < 2; ++below) {
          V values[2];
          is_inside ? Reader::gather_pairs(values, image.data + below * row, near)
                    : image.gather(values, taps.pixels[2 * below], taps.pixels[2 * below + 1]);
          sum += taps.weights[2 * below] * values[0] + taps.weights[2 * below + 1] * values[1];
        }
      }
      prefetch(image.data, (near[0] + kRowsAhead * row) * int64_t{sizeof(T)});
      prefetch(block.samples + i, kPrefetchLead);
      store_before(block.samples + i, sum, block.samples + block.count);
    });
  }

  template <int width>
  JAXOPS_INLINE static Vec<Real, width> load_piece(const T* from) {
    if constexpr (width == lanes) {
      return load_as<Real>(from);
    } else {
      return load<Vec<Real, width>>(from);
    }
  }

  // Writes one sample in whole vectors. The last may hang over, up to `end`, since the next sample
  // overwrites it.
  template <int width, bool is_one_vector>
  JAXOPS_INLINE static void blend(Result* to, const T* const* from, const Real* weights,
                                  int64_t channels, const Result* end) {
    int64_t channel = 0;
    do {
      Vec<Real, width> sum{};
#pragma GCC unroll 4
      for (int c = 0; c < corners; ++c) {
        const Vec<Real, width> values = load_piece<width>(from[c] + channel);
        sum += corners == 1 ? values : weights[c * lanes] * values;
      }
      if (end && end - (to + channel) < width) {
        for (int i = 0; i < end - (to + channel); ++i) to[channel + i] = Result(sum[i]);
      } else if constexpr (width == lanes) {
        store_as(to + channel, sum);
      } else {
        store(to + channel, sum);
      }
    } while (!is_one_vector && (channel += width) < channels);
  }

  template <int width, bool is_one_vector>
  [[gnu::noinline]] void along_channels(const Block block) const {
    const Image& image = block.image;
    const int64_t channels = image.pitch, row = plan_.levels[0].sides[0] * channels;
    const Result* end = block.samples + block.count * channels;
    // A pixel from this one on is too near the end of the value to be read as whole vectors.
    const auto tail = Pixel(clip<int64_t>(image.tail_start / channels, 0, image.pixels));

    each_vector(block, [&](const Taps& taps, int64_t i) __attribute__((always_inline)) {
      const int64_t left = block.count - i;
      const auto* pixels = reinterpret_cast<const Pixel*>(taps.pixels);
      const auto* weights = reinterpret_cast<const Real*>(taps.weights);
      const M first = taps.pixels[0], last = taps.pixels[corners - 1];
      Result* to = block.samples + i * channels;

      if (left >= 2 * lanes && !any(((first | last) < 0) | (last >= tail))) {
#pragma GCC unroll 4
        for (int lane = 0; lane < lanes; ++lane, to += channels) {
          const T* near = image.data + pixels[lane] * channels;
          const T* from[4] = {near, near + channels, near + row, near + row + channels};
          if (is_one_vector && lane % 4 == 0)
            prefetch(to, kPrefetchLead), prefetch(near, kRowsAhead * row * sizeof(T));
          blend<width, is_one_vector>(to, from, weights + lane, channels, nullptr);
        }
        return;
      }
      for (int lane = 0; lane < lesser<int64_t>(lanes, left); ++lane, to += channels) {
        const T* from[corners];
#pragma GCC unroll 4
        for (int c = 0; c < corners; ++c) from[c] = image.channels_of(pixels[c * lanes + lane], 0);
        blend<width, is_one_vector>(to, from, weights + lane, channels, end);
      }
    });
  }

  const SamplesPlan& plan_;
  Reader reader_;
};

}  // namespace

void sample_flat_image(const SamplesPlan& plan, const Pool& pool) {
  const int64_t tasks = plan.batch * ceil_div(plan.queries, kBlockPoints);
  visit_pixel_types(plan.dtype, [&]<class T, class Result>(T, Result) {
    plan.nearest
        ? parallel_tasks<ImageSampler<T, Result, 1>>(pool, tasks, cost_of_taps(plan), plan)
        : parallel_tasks<ImageSampler<T, Result, 4>>(pool, tasks, cost_of_taps(plan), plan);
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
