// Decoding: for each instance, only the logits that its output pixels sample are computed. They
// are resized along x one prototype row at a time, and two such rows give an output row.
#include <numeric>

#include "cpu/kernels.h"
#include "cpu/support/bytes.h"
#include "cpu/support/logistic.h"
#include "cpu/support/taps.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

// Output rows in a task. Each task computes up to two prototype rows that its neighbour does too.
int32_t band_rows(const DecodePlan& plan) {
  return plan.output == DecodeOutput::kLabels ? 32 : 128;
}

// Output pixels handled in one step of the inner loop.
constexpr int kStep = kVectorBytes;

// Eight bytes of 0 or 1 as one, the first in its highest bit.
JAXOPS_INLINE uint8_t pack_bits(const uint8_t* flags) {
  return load<uint64_t>(flags) * 0x8040201008040201u >> 56;
}

template <class T>
class BandDecoder {
  using Real = Sum<T>;
  using V = Vec<Real>;
  static constexpr int kWide = kLanes<Real>;

 public:
  BandDecoder(const DecodePlan& plan)
      : plan_(plan), scene_(plan.scene), coeffs_(ceil_div(plan.channels, kWide)) {
    for (auto& row : resized_) row.resize(plan.width + kStep);
    flags_.resize(plan.width + 3 * kStep);
  }

  // A band of rows of one plane of the result: an instance's, or an image's labels.
  void run(int64_t task) {
    const int32_t rows = band_rows(plan_);
    const int64_t bands = ceil_div(plan_.height, rows), plane = task / bands;
    const int32_t top = task % bands * rows, bottom = top + std::min(rows, plan_.height - top);
    const bool labels = plan_.output == DecodeOutput::kLabels;
    const int64_t image = labels ? plane : plane / scene_.instances;
    plane_ = static_cast<char*>(plan_.result) + plane * plan_.height * plan_.row_bytes();
    zero_bytes(plane_ + top * plan_.row_bytes(), (bottom - top) * plan_.row_bytes());
    if (image != image_) enter(image);
    if (!has_source_) return;
    const Window band{0, top, plan_.width, bottom};
    if (!labels) return draw(plane % scene_.instances, band);
    // The lowest instance is drawn last, and so wins.
    for (int64_t instance = scene_.instances - 1; instance >= 0; --instance) draw(instance, band);
  }

 private:
  void enter(int64_t image) {
    const bool same_taps = image_ >= 0 && !plan_.source;
    image_ = image;
    if (same_taps) return;
    Sampler<Real> x, y;
    has_source_ = plan_.samplers(image, x, y);
    if (!has_source_) return;
    x_.build(x), y_.build(y);
    values_.resize(x_.samples.size() + kWide);
  }

  void draw(int64_t instance, Window band) {
    const int64_t flat = image_ * scene_.instances + instance;
    Window area = scene_.windows[flat];
    kept_ = scene_.bounds();
    if (plan_.crop_before) {
      kept_ = area.within(kept_);
      if (kept_.empty()) return;
      std::tie(area.x1, area.x2) = x_.outputs_reading(kept_.x1, kept_.x2);
      std::tie(area.y1, area.y2) = y_.outputs_reading(kept_.y1, kept_.y2);
    }
    area_ = area.within(band);
    if (area_.empty()) return;
    const T* coeffs = static_cast<const T*>(plan_.coeffs) + flat * plan_.channels;
    load_elements(coeffs_.data(), coeffs, plan_.channels, coeffs + plan_.channels);

    int32_t held[2] = {-1, -1};
    for (int32_t y = area_.y1; y < area_.y2; ++y) {
      // The two samples are equal or adjacent, so their parity picks the buffer.
      for (const int32_t sample : {y_.first[y], y_.second[y]}) {
        if (held[sample & 1] != sample) resize_row(y_.samples[sample], resized_[sample & 1].data());
        held[sample & 1] = sample;
      }
      write_row(y, instance, resized_[y_.first[y] & 1].data(), resized_[y_.second[y] & 1].data());
    }
  }

  // The activated logits of `count` <= kWide pixels of a prototype row.
  JAXOPS_INLINE V activations(const T* row, const int32_t* columns, int count) const {
    const int64_t k = plan_.channels, whole = k / kWide;
    const T* end = static_cast<const T*>(plan_.protos) + scene_.batch * scene_.pixels() * k;
    const T* pixels[kWide];
    V products[kWide];
#pragma GCC unroll 16
    for (int i = 0; i < kWide; ++i) {
      pixels[i] = row + columns[std::min(i, count - 1)] * k;
      products[i] = V{};
    }
    for (int64_t v = 0; v < whole; ++v) {
#pragma GCC unroll 16
      for (int i = 0; i < kWide; ++i) {
        prefetch(pixels[i] + v * kWide, scene_.width * k * sizeof(T));  // the next row
        products[i] += load_as<Real>(pixels[i] + v * kWide) * coeffs_[v];
      }
    }
    if (k % kWide) {
#pragma GCC unroll 16
      for (int i = 0; i < kWide; ++i) {
        products[i] += load_first<Real>(pixels[i] + whole * kWide, k % kWide, end) * coeffs_[whole];
      }
    }
    transpose<Real>(products);
    V logits = products[0];
#pragma GCC unroll 16
    for (int i = 1; i < kWide; ++i) logits += products[i];
    return plan_.sigmoid ? sigmoid<Real>(logits, exp_minus_abs<Real>(logits)) : logits;
  }

  // Prototype row `y` at the output's columns, from `area_.x1` on.
  void resize_row(int32_t y, Real* __restrict resized) {
    const int32_t count = area_.x2 - area_.x1;
    if (y < kept_.y1 || y >= kept_.y2) return void(std::fill_n(resized, count, Real(0)));
    const T* row = static_cast<const T*>(plan_.protos) +
                   (image_ * scene_.pixels() + int64_t(y) * scene_.width) * plan_.channels;
    const int32_t begin = x_.first[area_.x1], end = x_.second[area_.x2 - 1] + 1;
    Real* __restrict values = values_.data();
    for (int32_t i = begin; i < end; i += kWide) {
      store(values + i, activations(row, &x_.samples[i], std::min(kWide, end - i)));
    }
    // Only the outermost samples can lie outside a window that is applied first.
    if (x_.samples[begin] < kept_.x1) values[begin] = 0;
    if (x_.samples[end - 1] >= kept_.x2) values[end - 1] = 0;

    const int32_t *first = &x_.first[area_.x1], *second = &x_.second[area_.x1];
    const Real* weights = &x_.weights[area_.x1];
    int32_t x = 0;
#ifndef __clang__
    // When enlarging, a vector of outputs reads from one vector of samples.
    for (; x + kWide <= count && second[x + kWide - 1] - first[x] < kWide; x += kWide) {
      const V near = load<V>(values + first[x]);
      const auto pick = [&](const int32_t* taps) {
        const auto lanes = load<Vec<int32_t, kWide>>(taps) - first[x];
        return __builtin_shuffle(near, __builtin_convertvector(lanes, Mask<Real>));
      };
      const V left = pick(first + x), right = pick(second + x);
      store(resized + x, left + load<V>(weights + x) * (right - left));
    }
#endif
    for (; x < count; ++x) {
      resized[x] = values[first[x]] + weights[x] * (values[second[x]] - values[first[x]]);
    }
  }

  // Sets `count` >= kStep flags to 0 or 1. The last step overlaps the one before it.
  void compare(int32_t y, const Real* above, const Real* below, int32_t count,
               uint8_t* flags) const {
    const Real weight = y_.weights[y], threshold = Real(plan_.threshold);
    const auto step = [&](const Real* __restrict top, const Real* __restrict bottom,
                          uint8_t* __restrict to) __attribute__((always_inline)) {
      for (int i = 0; i < kStep; ++i) to[i] = top[i] + weight * (bottom[i] - top[i]) > threshold;
    };
    for (int32_t x = 0; x < count; x += kStep) {
      const int32_t at = std::min(x, count - kStep);
      step(above + at, below + at, flags + at);
    }
  }

  void write_row(int32_t y, int64_t instance, const Real* above, const Real* below) {
    const int32_t count = area_.x2 - area_.x1;
    char* row = plane_ + y * plan_.row_bytes();
    const bool direct = plan_.output == DecodeOutput::kBool && count >= kStep;
    uint8_t* flags = direct ? reinterpret_cast<uint8_t*>(row + area_.x1) : flags_.data() + kStep;
    if (direct) prefetch_bytes(flags, 4 * plan_.row_bytes(), count + kLineBytes);
    compare(y, above, below, std::max(count, kStep), flags);
    if (plan_.output == DecodeOutput::kBool) {
      if (!direct) copy_bytes(row + area_.x1, reinterpret_cast<const char*>(flags), count);
    } else if (plan_.output == DecodeOutput::kPacked) {
      store(flags + count, uint64_t{0});
      for (int32_t x = area_.x1 & ~7; x < area_.x2; x += 8) {
        row[x / 8] = pack_bits(flags + (x - area_.x1));
      }
    } else {
      int32_t* __restrict labels = reinterpret_cast<int32_t*>(row) + area_.x1;
      const int32_t label = instance + 1;
      for (int32_t x = 0; x < count; ++x) labels[x] ^= (labels[x] ^ label) & -int32_t(flags[x]);
    }
  }

  const DecodePlan& plan_;
  const Scene& scene_;

  int64_t image_ = -1;
  bool has_source_ = false;
  Taps<Real> x_, y_;
  char* plane_ = nullptr;

  Window area_{};  // the output pixels of this instance
  Window kept_{};  // the prototype pixels that are not cropped away
  std::vector<V> coeffs_;
  std::vector<Real> values_, resized_[2];
  std::vector<uint8_t> flags_;  // one output row, after kStep zeros
};

}  // namespace

void run(const DecodePlan& plan, const Pool& pool) {
  if (plan.result_bytes == 0) return;
  const Scene& scene = plan.scene;
  const bool labels = plan.output == DecodeOutput::kLabels;
  const int64_t bands = ceil_div(plan.height, band_rows(plan));
  const int64_t planes = scene.batch * (labels ? 1 : scene.instances);
  const int64_t cost = plan.result_bytes + scene.batch * scene.instances * scene.pixels() * 4;
  visit_float(plan.dtype, [&]<class T>(T) {
    parallel_tasks<BandDecoder<T>>(pool, planes * bands, cost, plan);
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
