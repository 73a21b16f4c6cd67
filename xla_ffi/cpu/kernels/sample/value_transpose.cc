// The gradient of the value. A task is one head of one image, or where those are too few for the
// threads, a band of its pixels. It goes through all the head's points in order, so no sum depends
// on where the bands' edges are.
#include "cpu/kernels.h"
#include "cpu/kernels/sample/taps.h"
#include "cpu/support/bytes.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

template <class T>
class PointSpreader {
 public:
  using Real = Sum<T>;

  PointSpreader(const SamplePlan& plan, int64_t bands)
      : plan_(plan),
        bands_(bands),
        block_(queries_in_a_block(plan, 1)),
        width_(plan.channels == 1      ? 1
               : plan.channels <= kFew ? kFew
                                       : lanes),
        depth_(ceil_div(plan.channels, width_) * width_),
        taps_(plan, block_ * plan.points()),
        samples_(ceil_div(block_ * depth_, lanes) + 2) {}

  void run(int64_t task) {
    const int64_t band = task % bands_, head = task / bands_ % plan_.heads;
    const int64_t image = task / bands_ / plan_.heads, channels = plan_.channels;
    const int64_t first = plan_.pixels() * band / bands_;
    const int64_t count = plan_.pixels() * (band + 1) / bands_ - first;
    const int64_t pitch = plan_.heads * channels;
    T* to =
        static_cast<T*>(plan_.value) + (image * plan_.pixels() + first) * pitch + head * channels;

    const bool in_place = std::is_same_v<T, Real> && depth_ == pitch && plan_.heads == 1;
    if (!in_place && !sums_) {
      sums_.reset(new Vec<Real>[ceil_div(ceil_div(plan_.pixels(), bands_) * depth_, lanes)]);
    }
    Real* sums = in_place ? reinterpret_cast<Real*>(to) : reinterpret_cast<Real*>(sums_.get());
    zero_bytes(sums, count * depth_ * sizeof(Real));
    for (int64_t query = 0; query < plan_.queries; query += block_) {
      const int64_t queries = lesser(block_, plan_.queries - query);
      const int64_t step =
          read_block((image * plan_.queries + query) * plan_.heads + head, queries);
      if (width_ == 1) {
        add_block<Real>(sums, first, count, step);
      } else if (width_ == kFew) {
        add_block<Vec<Real, kFew>>(sums, first, count, step);
      } else {
        add_block<Vec<Real>>(sums, first, count, step);
      }
    }
    if (!in_place) write_out(to, count);
  }

 private:
  static constexpr int lanes = kLanes<Real>, kFew = lesser(lanes, 4);

  // Finds the taps, and widens the samples. Gives the step from each of those to the next.
  int64_t read_block(int64_t first_sample, int64_t queries) {
    const int64_t points = plan_.points(), channels = plan_.channels, heads = plan_.heads;
    const T* from = static_cast<const T*>(plan_.samples) + first_sample * channels;
    const T* end = from + ((queries - 1) * heads + 1) * channels;
    if (heads == 1) {
      taps_.locate(first_sample * points, queries * points);
      load_elements(samples_.data(), from, queries * channels, end);
    } else {
      taps_.locate(first_sample * points, points, queries, heads * points);
      Real* to = reinterpret_cast<Real*>(samples_.data());
      for (int64_t query = 0; query < queries; ++query) {
        const T* sample = from + query * heads * channels;
        for (int64_t c = 0; c < channels; c += lanes) {
          store(to + query * depth_ + c,
                load_first<Real>(sample + c, lesser<int64_t>(lanes, channels - c), end));
        }
      }
    }
    taps_.weigh();
    return heads == 1 ? channels : depth_;
  }

  // A pixel's sums are whole pieces. Lanes past the channels gather rubbish, and are never written.
  template <class Piece>
  [[gnu::noinline]] void add_block(Real* sums, int64_t first, uint64_t count, int64_t step) {
    constexpr int width = sizeof(Piece) / sizeof(Real);
    const int64_t depth = width < lanes ? width : depth_, points = plan_.points();
    const int64_t pitch = taps_.pitch(), end = plan_.corners() * pitch, total = taps_.count();
    const auto* pixels = taps_.pixels();
    const Real *weights = taps_.weights(), *sample = reinterpret_cast<Real*>(samples_.data());
    for (int64_t i = 0, left = points; i < total; ++i) {
      for (int64_t at = i; at < end; at += 4 * pitch) {
#pragma GCC unroll 4
        for (int corner = 0; corner < 4; ++corner) {
          const uint64_t pixel = pixels[at + corner * pitch] - first;
          if (pixel >= count) continue;
          const Real weight = weights[at + corner * pitch];
          Real* to = sums + pixel * depth;
#pragma GCC unroll 2
          for (int64_t c = 0; c < depth; c += width) {
            store(to + c, load<Piece>(to + c) + weight * load<Piece>(sample + c));
          }
        }
      }
      if (--left == 0) left = points, sample += step;
    }
  }

  [[gnu::noinline]] void write_out(T* to, int64_t count) const {
    const int64_t channels = plan_.channels, pitch = plan_.heads * channels, depth = depth_;
    if (depth == pitch && plan_.heads == 1) return store_elements(to, sums_.get(), count * depth);
    const Real* from = reinterpret_cast<const Real*>(sums_.get());
    for (int64_t pixel = 0; pixel < count; ++pixel, to += pitch, from += depth) {
      if (depth >= lanes) {
        store_elements(to, reinterpret_cast<const Vec<Real>*>(from), channels);
        continue;
      }
#pragma GCC unroll 4
      for (int c = 0; c < kFew; ++c) {
        if (c < channels) to[c] = T(from[c]);
      }
    }
  }

  const SamplePlan& plan_;
  const int64_t bands_, block_;
  const int64_t width_, depth_;  // the lanes of a piece, and those of all a pixel's pieces
  Taps<Real> taps_;
  std::vector<Vec<Real>> samples_;
  std::unique_ptr<Vec<Real>[]> sums_;
};

}  // namespace

void run(const ValueTransposePlan& plan, const Pool& pool) {
  const int64_t planes = plan.batch * plan.heads;
  const int64_t bytes = planes * plan.pixels() * plan.channels * element_bytes(plan.dtype);
  if (bytes == 0) return;
  if (plan.points_per_image() == 0) return zero_bytes(plan.value, bytes);
  const int64_t cost = lesser(cost_of_taps(plan) + bytes, kMaxExtent);
  // Each band finds every tap again, so there are only as many as will have a thread.
  const int64_t threads = lesser(pool.threads, cost / kBytesPerThread);
  const int64_t bands = clip<int64_t>(threads / planes, 1, plan.pixels());
  visit_float(plan.dtype, [&]<class T>(T) {
    parallel_tasks<PointSpreader<T>>(pool, planes * bands, cost, plan, bands);
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
