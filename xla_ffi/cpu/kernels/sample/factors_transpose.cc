// The gradient of the factors, and so of the points and of attention's weights. Each corner's pixel
// is multiplied with its point's sample. A task is a block of one image's queries.
#include "cpu/kernels.h"
#include "cpu/kernels/sample/pixel_reader.h"
#include "cpu/kernels/sample/taps.h"
#include "cpu/support/bytes.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

template <class T, class Result>
class FactorFinder {
 public:
  using Real = Sum<Result>;

  FactorFinder(const SamplePlan& plan, int64_t block)
      : plan_(plan),
        block_(block),
        reader_(plan),
        taps_(plan, block * plan.heads * plan.points()),
        samples_(ceil_div(block * plan.heads * plan.channels, lanes) + 1),
        offsets_(taps_.pitch()) {
    for (int64_t i = 0; i < block * plan.heads * plan.points(); ++i) {
      const int64_t sample = i / plan.points();
      offsets_[i] = {sample * plan.channels, sample % plan.heads * plan.channels};
    }
  }

  void run(int64_t task) {
    const int64_t blocks = ceil_div(plan_.queries, block_), image = task / blocks;
    const int64_t query = task % blocks * block_, queries = lesser(block_, plan_.queries - query);
    const int64_t first = (image * plan_.queries + query) * plan_.heads;
    const int64_t length = queries * plan_.heads * plan_.channels;
    taps_.locate(first * plan_.points(), queries * plan_.heads * plan_.points());
    const Result* samples = static_cast<const Result*>(plan_.samples) + first * plan_.channels;
    load_elements(samples_.data(), samples, length, samples + length);
    reader_.prefetch_next(image, task % blocks, blocks);
    multiply(reader_.image(image));
    taps_.write_factors();
  }

 private:
  static constexpr int lanes = kLanes<Real>;
  using Image = typename PixelReader<T, Real>::Image;

  // Where a point's channels start.
  struct Offsets {
    int64_t in_samples, in_pixel;
  };

  void multiply(const Image& image) {
    if (is_scalar_image(plan_)) return along_points(image);
    if constexpr (std::is_same_v<T, float>) {
      if (plan_.channels <= 4) return with_few_channels(image);
    }
    plan_.channels <= lanes ? along_channels<true>(image) : along_channels<false>(image);
  }

  [[gnu::noinline]] void along_points(const Image image) {
    const int64_t count = taps_.count(), pitch = taps_.pitch(), end = plan_.corners() * pitch;
    const auto* pixels = taps_.pixels();
    Real* products = taps_.weights();
    for (int64_t i = 0; i < count; i += lanes) {
      const Vec<Real> samples = samples_[i / lanes];
      for (int64_t at = i; at < end; at += 2 * pitch) {
        Vec<Real> values[2];
        image.gather(values, load<Mask<Real>>(pixels + at), load<Mask<Real>>(pixels + at + pitch));
        store(products + at, samples * values[0]),
            store(products + at + pitch, samples * values[1]);
      }
    }
  }

  // As `along_channels`, but a wider vector than four floats would straddle more cache lines.
  [[gnu::noinline]] void with_few_channels(const Image image) {
    using Few = Vec<float, 4>;
    const auto add_pairs = [](Few a, Few b) {
      return __builtin_shufflevector(a, b, 0, 2, 4, 6) + __builtin_shufflevector(a, b, 1, 3, 5, 7);
    };
    const int64_t count = taps_.count(), pitch = taps_.pitch(), end = plan_.corners() * pitch;
    const auto is_channel = Vec<int32_t, 4>{0, 1, 2, 3} < int32_t(plan_.channels);
    const auto* samples = reinterpret_cast<const Real*>(samples_.data());
    const auto* pixels = taps_.pixels();
    const Offsets* offsets = offsets_.data();
    Real* products = taps_.weights();
    for (int64_t plane = 0; plane < end; plane += 4 * pitch) {
      for (int64_t i = 0; i < count; i += 4) {
        Few rows[4][4];
#pragma GCC unroll 4
        for (int lane = 0; lane < 4; ++lane) {
          const Few given = load<Few>(samples + offsets[i + lane].in_samples);
          const T* from[4];
          image.find(from, pixels + plane + i + lane, pitch, offsets[i + lane].in_pixel);
#pragma GCC unroll 4
          for (int c = 0; c < 4; ++c) rows[c][lane] = keep(is_channel, given * load<Few>(from[c]));
        }
#pragma GCC unroll 4
        for (int c = 0; c < 4; ++c) {
          const Few low = add_pairs(rows[c][0], rows[c][1]);
          const Few high = add_pairs(rows[c][2], rows[c][3]);
          store(products + plane + i + c * pitch, add_pairs(low, high));
        }
      }
    }
  }

  // A vector of products for each corner of a vector of points, whose lanes are then added
  // together.
  template <bool is_one_vector>
  [[gnu::noinline]] void along_channels(const Image image) {
    const int64_t count = taps_.count(), pitch = taps_.pitch(), end = plan_.corners() * pitch;
    const int64_t last = is_one_vector ? 0 : (plan_.channels - 1) / lanes * lanes;
    const Mask<Real> is_channel = lanes_between<Real>(0, plan_.channels - last);
    const auto* samples = reinterpret_cast<const Real*>(samples_.data());
    const auto* pixels = taps_.pixels();
    const Offsets* offsets = offsets_.data();
    Real* products = taps_.weights();
    for (int64_t i = 0; i < count; i += lanes) {
      for (int64_t at = i; at < end; at += 4 * pitch) {
        Vec<Real> rows[4][lanes];
#pragma GCC unroll 1
        for (int lane = 0; lane < lanes; ++lane) {
          const Real* sample = samples + offsets[i + lane].in_samples;
          const T* from[4];
          Vec<Real> sums[4] = {};
          image.find(from, pixels + at + lane, pitch, offsets[i + lane].in_pixel);
          for (int64_t channel = 0; channel < last; channel += lanes) {
            const auto given = load<Vec<Real>>(sample + channel);
#pragma GCC unroll 4
            for (int c = 0; c < 4; ++c) sums[c] += given * load_as<Real>(from[c] + channel);
          }
          const auto given = load<Vec<Real>>(sample + last);
#pragma GCC unroll 4
          for (int c = 0; c < 4; ++c) {
            const Vec<Real> rest = keep(is_channel, given * load_as<Real>(from[c] + last));
            rows[c][lane] = is_one_vector ? rest : sums[c] + rest;
          }
        }
#pragma GCC unroll 1
        for (int c = 0; c < 4; ++c) store(products + at + c * pitch, sum_each<Real>(rows[c]));
      }
    }
  }

  const SamplePlan& plan_;
  const int64_t block_;
  PixelReader<T, Real> reader_;
  PointTaps<Real> taps_;
  std::vector<Vec<Real>> samples_;
  std::vector<Offsets> offsets_;
};

}  // namespace

void run(const FactorsTransposePlan& plan, const Pool& pool) {
  const int64_t count = plan.batch * plan.points_per_image() * plan.term_count;
  if (count == 0) return;
  visit_pixel_types(plan.dtype, [&]<class T, class Result>(T, Result) {
    if (plan.channels == 0 || plan.pixels() == 0) {
      return zero_bytes(plan.factors, count * sizeof(Sum<Result>));
    }
    const int64_t block = queries_in_a_block(plan, plan.heads);
    parallel_tasks<FactorFinder<T, Result>>(pool, plan.batch * ceil_div(plan.queries, block),
                                            cost_of_taps(plan), plan, block);
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
