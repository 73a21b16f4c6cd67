// The gradient of the value. A task is one head of one image, or all its heads. Where those are too
// few for the threads, it is a band of their pixels. It goes through all its points in order, so no
// sum depends on how the work is shared out.
#include "cpu/kernels.h"
#include "cpu/kernels/sample/taps.h"
#include "cpu/support/bytes.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

// How the sums of one task lie in memory.
template <class T>
struct Layout {
  static constexpr int lanes = kLanes<Sum<T>>, kFew = lesser(lanes, 4);

  int64_t width, depth;  // the lanes of a piece, and those of all a head's pieces
  bool in_place;
  int64_t heads;  // of a task

  // One head's sums are compact in a scratch array, which pays where each pixel has many terms.
  explicit Layout(const SamplePlan& plan)
      : width(plan.channels == 1      ? 1
              : plan.channels <= kFew ? kFew
                                      : lanes),
        depth(ceil_div(plan.channels, width) * width),
        in_place(std::is_same_v<T, Sum<T>> && depth == plan.channels &&
                 (plan.heads == 1 || plan.queries * plan.points() < plan.pixels())),
        heads(in_place ? plan.heads : 1) {}
};

template <class T>
class PointScatterer : Layout<T> {
 public:
  using Real = Sum<T>;

  PointScatterer(const SamplePlan& plan, int64_t bands)
      : Layout<T>(plan),
        plan_(plan),
        bands_(bands),
        block_(queries_in_a_block(plan, heads)),
        taps_(plan, block_ * heads * plan.points()),
        samples_(ceil_div(block_ * heads * depth, lanes) + 2) {}

  void run(int64_t task) {
    const int64_t band = task % bands_, first_head = task / bands_ * heads;
    const int64_t image = first_head / plan_.heads, head = first_head % plan_.heads;
    const int64_t first = plan_.pixels() * band / bands_;
    const int64_t count = plan_.pixels() * (band + 1) / bands_ - first;
    T* to = static_cast<T*>(plan_.value) +
            ((image * plan_.pixels() + first) * plan_.heads + head) * plan_.channels;

    if (!in_place && !sums_) {
      sums_.reset(new Vec<Real>[ceil_div(ceil_div(plan_.pixels(), bands_) * depth, lanes)]);
    }
    Real* sums = in_place ? reinterpret_cast<Real*>(to) : reinterpret_cast<Real*>(sums_.get());
    zero_bytes(sums, count * heads * depth * sizeof(Real));
    for (int64_t query = 0; query < plan_.queries; query += block_) {
      const int64_t queries = lesser(block_, plan_.queries - query);
      const int64_t step =
          read_block((image * plan_.queries + query) * plan_.heads + head, queries);
      if (width == 1) {
        add_block<Real>(sums, first, count, step);
      } else if (width == kFew) {
        add_block<Vec<Real, kFew>>(sums, first, count, step);
      } else {
        add_block<Vec<Real>>(sums, first, count, step);
      }
    }
    if (!in_place) write_out(to, count);
  }

 private:
  using Layout<T>::lanes, Layout<T>::kFew, Layout<T>::width, Layout<T>::depth;
  using Layout<T>::in_place, Layout<T>::heads;

  // Finds the taps, and widens the samples. Gives the step from each of those to the next.
  int64_t read_block(int64_t first_sample, int64_t queries) {
    const int64_t points = plan_.points(), channels = plan_.channels,
                  pitch = plan_.heads * channels;
    const T* from = static_cast<const T*>(plan_.samples) + first_sample * channels;
    const T* end = from + (queries - 1) * pitch + heads * channels;
    const bool is_contiguous = heads == plan_.heads;
    if (is_contiguous) {
      taps_.locate(first_sample * points, queries * heads * points);
      load_elements(samples_.data(), from, queries * pitch, end);
    } else {
      taps_.locate(first_sample * points, points, queries, plan_.heads * points);
      Real* to = reinterpret_cast<Real*>(samples_.data());
      for (int64_t query = 0; query < queries; ++query, from += pitch) {
        prefetch_bytes(from, 8 * pitch * sizeof(T), channels * sizeof(T));
        for (int64_t c = 0; c < channels; c += lanes) {
          store(to + query * depth + c,
                load_first<Real>(from + c, lesser<int64_t>(lanes, channels - c), end));
        }
      }
    }
    taps_.weigh();
    return is_contiguous ? channels : depth;
  }

  // A head's sums are whole pieces. Lanes past the channels gather rubbish, and are never written.
  template <class Piece>
  [[gnu::noinline]] void add_block(Real* sums, int64_t first, uint64_t count, int64_t step) {
    constexpr int piece = sizeof(Piece) / sizeof(Real);
    const int64_t length = piece < lanes ? piece : depth, points = plan_.points();
    const int64_t pitch = taps_.pitch(), end = plan_.corners() * pitch, total = taps_.count();
    const auto* pixels = taps_.pixels();
    const Real *weights = taps_.weights(), *sample = reinterpret_cast<Real*>(samples_.data());
    const auto add_corners = [&](int64_t at, Real* own,
                                 int64_t stride) __attribute__((always_inline)) {
#pragma GCC unroll 4
      for (int corner = 0; corner < 4; ++corner, at += pitch) {
        const uint64_t pixel = pixels[at] - first;
        if (__builtin_expect(pixel >= count, 0)) continue;
        const Real weight = weights[at];
        Real* to = own + pixel * stride;
#pragma GCC unroll 2
        for (int64_t c = 0; c < length; c += piece) {
          store(to + c, load<Piece>(to + c) + weight * load<Piece>(sample + c));
        }
      }
    };
    if (heads * points * plan_.corners() == 4) {
      for (int64_t i = 0; i < total; ++i, sample += step) add_corners(i, sums, length);
      return;
    }
    const int64_t stride = heads * length;
    for (int64_t i = 0, head = 0; i < total; sample += step) {
      for (const int64_t next = i + points; i < next; ++i) {
        for (int64_t at = i; at < end; at += 4 * pitch) add_corners(at, sums + head, stride);
      }
      head = head + length < stride ? head + length : 0;
    }
  }

  [[gnu::noinline]] void write_out(T* to, int64_t count) const {
    const int64_t channels = plan_.channels, pitch = plan_.heads * channels, step = depth;
    const Real* from = reinterpret_cast<const Real*>(sums_.get());
    if (plan_.heads == 1 && step == channels) return store_elements(to, sums_.get(), count * step);
    // A whole vector may hang over into pixels that are written after it.
    for (; plan_.heads == 1 && step <= lanes && count > lanes; --count, to += pitch, from += step) {
      store_as(to, load<Vec<Real>>(from));
    }
    for (; count > 0; --count, to += pitch, from += step) {
      store_elements(to, reinterpret_cast<const Vec<Real>*>(from), channels);
    }
  }

  const SamplePlan& plan_;
  const int64_t bands_, block_;
  PointTaps<Real> taps_;
  std::vector<Vec<Real>> samples_;
  std::unique_ptr<Vec<Real>[]> sums_;
};

}  // namespace

void run(const ValueTransposePlan& plan, const Pool& pool) {
  const int64_t count = plan.batch * plan.pixels() * plan.heads * plan.channels;
  const int64_t bytes = count * element_bytes(plan.dtype);
  if (bytes == 0) return;
  if (plan.points_per_image() == 0) return zero_bytes(plan.value, bytes);
  const int64_t cost = lesser(cost_of_taps(plan) + bytes, kMaxExtent);
  visit_float(plan.dtype, [&]<class T>(T) {
    // Each band finds every tap again, so there are only as many as will have a thread.
    const int64_t parts = plan.batch * plan.heads / Layout<T>(plan).heads;
    const int64_t threads = lesser(pool.threads, cost / kBytesPerThread);
    const int64_t bands = clip<int64_t>(threads / parts, 1, plan.pixels());
    parallel_tasks<PointScatterer<T>>(pool, parts * bands, cost, plan, bands);
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
