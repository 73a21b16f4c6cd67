// Reads the pixels of a plan's value, for the kernels that gather.
#pragma once

#include "cpu/support/lane_tests.h"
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

  // A vector's lanes in memory, since loading them is cheaper than extracting them.
  struct Places {
    MaskLane<Real> lanes[kLanes<Real>];

    JAXOPS_INLINE explicit Places(Mask<Real> places) {
      store(lanes, places);
#if JAXOPS_VECTOR_BYTES == 64
      // Intel's processors stall on a small load from the upper half of a fresh 64-byte store.
      asm("" : "+m"(lanes));
      store(lanes + kLanes<Real> / 2, _mm512_extracti64x4_epi64(__m512i(places), 1));
#endif
      asm("" : "+m"(lanes));
    }
  };

  template <class Lane, class Read>
  JAXOPS_INLINE static Vec<Lane> collect(Read read) {
    return [&]<int... i>(std::integer_sequence<int, i...>) __attribute__((always_inline)) {
      return Vec<Lane>{read(i)...};
    }(std::make_integer_sequence<int, kLanes<Lane>>());
  }

  // The elements at a vector of places, and those just after them.
  JAXOPS_INLINE static void gather_pairs(Vec<Real> (&values)[2], const T* data,
                                         const MaskLane<Real>* places) {
    if constexpr (std::is_same_v<T, float>) {
      const auto pairs = [&](int first) __attribute__((always_inline)) {
        return Vec<float>(collect<double>([&](int i) __attribute__((always_inline)) {
          return load<double>(data + places[first + i]);
        }));
      };
      const Vec<float> low = pairs(0), high = pairs(lanes / 2);
      values[0] = shuffle<float>(low, high, [](int i) { return 2 * i; });
      values[1] = shuffle<float>(low, high, [](int i) { return 2 * i + 1; });
    } else if constexpr (sizeof(T) == 1) {
      const Vec<int32_t> pairs = collect<int32_t>(
          [&](int i) __attribute__((always_inline)) { return load<uint16_t>(data + places[i]); });
      values[0] = __builtin_convertvector(pairs & 255, Vec<float>);
      values[1] = __builtin_convertvector(pairs >> 8, Vec<float>);
    } else {
      values[0] = gather_each(data, places), values[1] = gather_each(data + 1, places);
    }
  }

  JAXOPS_INLINE static Vec<Real> gather_each(const T* data, const MaskLane<Real>* places) {
    if constexpr (sizeof(T) == 1) {
      const auto read = [&](int i) __attribute__((always_inline)) { return data[places[i]]; };
      return __builtin_convertvector(collect<int32_t>(read), Vec<float>);
    } else {
      return collect<Real>([&](int i)
                               __attribute__((always_inline)) { return Real(data[places[i]]); });
    }
  }

  // What a hot loop needs, as a value that its stores cannot change.
  struct Image {
    const T *data, *zeros, *tail;
    int64_t pitch, tail_start;
    MaskLane<Real> pixels;

    // Where a pixel has its channels from element `offset` on. They may be read as whole vectors.
    JAXOPS_INLINE const T* channels_of(int64_t pixel, int64_t offset) const {
      const int64_t at = pixel * pitch + offset;
      return pixel < 0 ? zeros : at < tail_start ? data + at : tail + (at - tail_start);
    }

    // The same for four corners. Their pixels lie `step` apart, and the first and the last are
    // opposite.
    JAXOPS_INLINE void find(const T* (&from)[4], const MaskLane<Real>* corners, int64_t step,
                            int64_t offset) const {
      const int64_t first = corners[0], last = corners[3 * step], last_at = last * pitch + offset;
      if (__builtin_expect((first | last) >= 0 && last_at < tail_start, 1)) {
        from[0] = data + offset + first * pitch, from[1] = from[0] + pitch;
        from[3] = data + last_at, from[2] = from[3] - pitch;
        return;
      }
      asm("" : "+r"(corners));  // or the compiler does this work before the branch
#pragma GCC unroll 4
      for (int c = 0; c < 4; ++c) from[c] = channels_of(corners[c * step], offset);
    }

    // For a scalar image, two corners of a vector of points, of which the second is one pixel to
    // the right. A pixel of -1 gives zero.
    JAXOPS_INLINE void gather(Vec<Real> (&values)[2], Mask<Real> left, Mask<Real> right) const {
      // One load serves for both, unless it would hang over an end of the image.
      if (pixels > 1 && !any((right == 0) | (left == pixels - 1))) {
        gather_pairs(values, data, Places(left >= 0 ? left : keep(right > 0, right - 1)).lanes);
        values[0] = keep(left >= 0, values[0]), values[1] = keep(right >= 0, values[1]);
        return;
      }
      values[0] = gather_one(left), values[1] = gather_one(right);
    }

    JAXOPS_INLINE Vec<Real> gather_one(Mask<Real> given) const {
      return keep(given >= 0, gather_each(data, Places(keep(given >= 0, given)).lanes));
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
    return {static_cast<const T*>(plan_.value) + index * image_size_,
            zeros_.data(),
            tail_.data(),
            plan_.heads * plan_.channels,
            tail_start_ - index * image_size_,
            plan_.pixels()};
  }

  // Where the points will touch most of a small image, each of its blocks fetches a part of the
  // next image. Memory is several times as fast in order as at random.
  void prefetch_next(int64_t index, int64_t block, int64_t blocks) const {
    const int64_t bytes = image_size_ * sizeof(T),
                  share = ceil_div(bytes, blocks * kLineBytes) * kLineBytes;
    if (bytes > kSmallImageBytes || plan_.points_per_image() * kLineBytes < bytes) return;
    prefetch_bytes(plan_.value, (index + 1) * bytes + block * share, share);
  }

 private:
  static constexpr int64_t kSmallImageBytes = 512 << 10;

  const SamplePlan& plan_;
  std::vector<T> zeros_, tail_;
  const int64_t image_size_, tail_start_;
};

}  // namespace jaxops::cpu::JAXOPS_ISA
