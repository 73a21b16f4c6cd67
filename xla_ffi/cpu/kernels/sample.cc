// Sampling. A task is a block of one image's queries.
#include "cpu/kernels.h"
#include "cpu/kernels/sample/image_sampler.h"
#include "cpu/kernels/sample/pixel_reader.h"
#include "cpu/kernels/sample/taps.h"
#include "cpu/support/bytes.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

template <class T, class Result>
class PointSampler {
 public:
  using Real = Sum<Result>;

  PointSampler(const SamplesPlan& plan, int64_t block)
      : plan_(plan),
        block_(block),
        reader_(plan),
        taps_(plan, block * plan.heads * plan.points()) {}

  void run(int64_t task) {
    const int64_t blocks = ceil_div(plan_.queries, block_), image = task / blocks;
    const int64_t query = task % blocks * block_, queries = lesser(block_, plan_.queries - query);
    const int64_t first = (image * plan_.queries + query) * plan_.heads;
    const int64_t samples = queries * plan_.heads;
    const int64_t first_query = plan_.points_of(image) * plan_.queries + query;
    taps_.locate(first_query * plan_.heads * plan_.points(), samples * plan_.points());
    reader_.prefetch_next(image, task % blocks, blocks);
    taps_.weigh();
    Result* to = static_cast<Result*>(plan_.samples) + first * plan_.channels;
    if (is_scalar_image(plan_)) return along_points(to, reader_.image(image));

    // A last vector that hangs over is overwritten by the next sample, so its pass comes first.
    const int64_t vectors = ceil_div(plan_.channels, lanes), rest = (vectors - 1) % 4 + 1;
    const int64_t last = (vectors - rest) * lanes;
    if (rest == 1) along_channels<1>(to, reader_.image(image), samples, last, last + 1);
    if (rest == 2) along_channels<2>(to, reader_.image(image), samples, last, last + 1);
    if (rest == 3) along_channels<3>(to, reader_.image(image), samples, last, last + 1);
    if (rest == 4 && plan_.channels % lanes == 0) {
      return along_channels<4>(to, reader_.image(image), samples, 0, plan_.channels);
    }
    if (rest == 4) along_channels<4>(to, reader_.image(image), samples, last, last + 1);
    if (last > 0) along_channels<4>(to, reader_.image(image), samples, 0, last);
  }

 private:
  static constexpr int lanes = kLanes<Real>;
  using Image = typename PixelReader<T, Real>::Image;

  [[gnu::noinline]] void along_points(Result* to, const Image image) {
    const int64_t count = taps_.count(), pitch = taps_.pitch(), end = plan_.corners() * pitch;
    const auto* pixels = taps_.pixels();
    const Real* weights = taps_.weights();
    for (int64_t i = 0; i < count; i += lanes) {
      Vec<Real> sum{};
      for (int64_t at = i; at < end; at += 2 * pitch) {
        Vec<Real> values[2];
        image.gather(values, load<Mask<Real>>(pixels + at), load<Mask<Real>>(pixels + at + pitch));
        sum += load<Vec<Real>>(weights + at) * values[0] +
               load<Vec<Real>>(weights + at + pitch) * values[1];
      }
      store_before(to + i, sum, to + count);
    }
  }

  template <int vectors>
  JAXOPS_INLINE static void add_corners(Vec<Real> (&sums)[vectors], const Image& image,
                                        const MaskLane<Real>* pixels, const Real* weights,
                                        int64_t pitch, int64_t offset) {
    const T* from[4];
    image.find(from, pixels, pitch, offset);
#pragma GCC unroll 4
    for (int corner = 0; corner < 4; ++corner) {
      const Real weight = weights[corner * pitch];
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) sums[v] += weight * load_as<Real>(from[corner] + v * lanes);
    }
  }

  // Writes `vectors` vectors of each sample from each channel of [begin, end) in such steps.
  template <int vectors>
  [[gnu::noinline]] void along_channels(Result* to, const Image image, int64_t samples,
                                        int64_t begin, int64_t end) {
    const int64_t channels = plan_.channels, points = plan_.points(), pitch = taps_.pitch();
    const int64_t taps_end = plan_.corners() * pitch;
    const Result* to_end = to + samples * channels;
    const auto* pixels = taps_.pixels();
    const Real* weights = taps_.weights();
    for (int64_t head = 0; to < to_end; to += channels, pixels += points, weights += points) {
      for (int64_t channel = begin; channel < end; channel += vectors * lanes) {
        Vec<Real> sums[vectors] = {};
        for (int64_t plane = 0; plane < taps_end; plane += 4 * pitch) {
          for (int64_t point = plane; point < plane + points; ++point) {
            add_corners(sums, image, pixels + point, weights + point, pitch, head + channel);
          }
        }
#pragma GCC unroll 4
        for (int v = 0; v + 1 < vectors; ++v) store_as(to + channel + v * lanes, sums[v]);
        store_before(to + channel + (vectors - 1) * lanes, sums[vectors - 1], to_end);
      }
      head = head + channels < image.pitch ? head + channels : 0;
    }
  }

  const SamplesPlan& plan_;
  const int64_t block_;
  PixelReader<T, Real> reader_;
  PointTaps<Real> taps_;
};

}  // namespace

void run(const SamplesPlan& plan, const Pool& pool) {
  const int64_t count = plan.batch * plan.queries * plan.heads * plan.channels;
  if (count == 0) return;
  visit_pixel_types(plan.dtype, [&]<class T, class Result>(T, Result) {
    if (plan.points() == 0 || plan.pixels() == 0) {
      return zero_bytes(plan.samples, count * sizeof(Result));
    }
    if (is_flat_image(plan)) return sample_flat_image(plan, pool);
    const int64_t block = queries_in_a_block(plan, plan.heads);
    parallel_tasks<PointSampler<T, Result>>(pool, plan.batch * ceil_div(plan.queries, block),
                                            cost_of_taps(plan), plan, block);
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
