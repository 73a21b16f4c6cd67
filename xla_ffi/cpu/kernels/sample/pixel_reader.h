// Reads the pixels of a plan's value, for the kernels that gather.
#pragma once

#include "cpu/support/simd.h"
#include "plans/sample.h"

namespace jaxops::cpu::JAXOPS_ISA {

// Whether each point has one number to read at a corner, so that vectors must run along the points.
inline bool is_scalar_image(const SamplePlan& plan) {
  return plan.channels == 1 && plan.heads == 1 && plan.points() == 1;
}

template <class T, class Real>
class PixelReader {
 public:
  static constexpr int lanes = kLanes<Real>;

  // What a hot loop needs, as a value that its stores cannot change.
  struct Image {
    const T *data, *zeros, *tail;
    int64_t pitch, tail_start;

    // A pixel's channels from element `offset` on, which may be read as whole vectors.
    JAXOPS_INLINE const T* channels(int64_t pixel, int64_t offset) const {
      const int64_t at = pixel * pitch + offset;
      if (pixel < 0) return zeros;
      return __builtin_expect(at < tail_start, 1) ? data + at : tail + (at - tail_start);
    }

    // For a scalar image. A pixel of -1 gives zero.
    JAXOPS_INLINE Vec<Real> gather(const MaskLane<Real>* pixels) const {
      const Mask<Real> given = load<Mask<Real>>(pixels), is_read = given >= 0;
      MaskLane<Real> places[lanes];
      store(places, given & is_read);
      asm volatile("" : : "r"(places) : "memory");  // loads are cheaper than extracting the lanes
      return [&]<int... i>(std::integer_sequence<int, i...>) __attribute__((always_inline)) {
        return keep(is_read, Vec<Real>{Real(data[places[i]])...});
      }(std::make_integer_sequence<int, lanes>());
    }
  };

  // The end of the value is copied, so that a vector may hang over it.
  explicit PixelReader(const SamplePlan& plan)
      : plan_(plan),
        zeros_(plan.channels + lanes),
        tail_(2 * lanes + 2 * plan.channels),
        image_size_(plan.pixels() * plan.heads * plan.channels),
        tail_start_(greater<int64_t>(plan.batch * image_size_ - plan.channels - lanes, 0)) {
    const T* value = static_cast<const T*>(plan.value);
    std::copy(value + tail_start_, value + plan.batch * image_size_, tail_.begin());
  }

  Image image(int64_t index) const {
    return {static_cast<const T*>(plan_.value) + index * image_size_, zeros_.data(), tail_.data(),
            plan_.heads * plan_.channels, tail_start_ - index * image_size_};
  }

 private:
  const SamplePlan& plan_;
  std::vector<T> zeros_, tail_;
  const int64_t image_size_, tail_start_;
};

}  // namespace jaxops::cpu::JAXOPS_ISA
