// Draws bilinearly resized masks on a canvas, in each of its forms. A Source resizes rows of its
// grid along x, and two such rows give an output row. It has:
//
//   Real, and `threshold()`, which the value of a set pixel exceeds
//   select(instance, band)   takes up a flat instance, and gives the pixels it may set in the band
//   row_tap(y)               the two rows, equal or adjacent, that output row y lies between
//   resize_row(row, values)  one of those, at the columns of the selected pixels
#pragma once

#include <optional>

#include "common/bilinear.h"
#include "cpu/parallel.h"
#include "cpu/support/run_encoder.h"

namespace jaxops::cpu::JAXOPS_ISA {

// Output rows in a task. Each task resizes up to two rows that its neighbour does too.
inline int32_t band_rows(const Canvas& canvas) {
  if (canvas.output == MaskOutput::kRunLengths) return greater(canvas.height, 1);
  return canvas.output == MaskOutput::kLabels ? 32 : 128;
}

inline int64_t band_count(const Canvas& canvas) {
  return canvas.output == MaskOutput::kRunLengths ? 1 : ceil_div(canvas.height, band_rows(canvas));
}

// Eight bytes of 0 or 1 as one, the first in its highest bit.
JAXOPS_INLINE uint8_t pack_bits(const uint8_t* flags) {
  return load<uint64_t>(flags) * 0x8040201008040201u >> 56;
}

template <class Source>
class MaskDrawer {
  using Real = typename Source::Real;

  // Output pixels handled in one step of the inner loop.
  static constexpr int kStep = kVectorBytes;

 public:
  template <class Plan>
  explicit MaskDrawer(const Plan& plan) : canvas_(plan.canvas), source_(plan) {
    for (auto& row : resized_) row.resize(canvas_.width + kStep);
    for (auto& row : flags_) row.resize(canvas_.width + 3 * kStep);
    if (canvas_.output == MaskOutput::kRunLengths) encoder_.emplace(canvas_);
  }

  // A band of rows of one plane of the result: an instance's, or an image's labels.
  void run(int64_t task) {
    const int32_t rows = band_rows(canvas_);
    const int64_t bands = band_count(canvas_), plane = task / bands, n = canvas_.instances;
    const int32_t top = task % bands * rows, bottom = top + std::min(rows, canvas_.height - top);
    const bool labels = canvas_.output == MaskOutput::kLabels;
    const Window band =
        canvas_.visible(labels ? plane : plane / n).within({0, top, canvas_.width, bottom});
    if (encoder_) return draw(plane, band), encoder_->finish(plane);

    plane_ = static_cast<char*>(canvas_.pixels) + plane * canvas_.height * canvas_.row_bytes();
    zero_bytes(plane_ + top * canvas_.row_bytes(), (bottom - top) * canvas_.row_bytes());
    if (!labels) return draw(plane, band);
    // The lowest instance is drawn last, and so wins.
    for (label_ = n; label_ > 0; --label_) draw(plane * n + label_ - 1, band);
  }

 private:
  void draw(int64_t instance, Window band) {
    area_ = band.empty() ? band : source_.select(instance, band);
    if (encoder_) encoder_->begin(area_);
    if (area_.empty()) return;
    int32_t held[2] = {-1, -1};
    for (int32_t y = area_.y1; y < area_.y2; ++y) {
      const Tap<Real> tap = source_.row_tap(y);
      // The two rows are equal or adjacent, so their parity picks the buffer.
      for (const int32_t row : {tap.first, tap.second}) {
        if (held[row & 1] != row) source_.resize_row(row, resized_[row & 1].data());
        held[row & 1] = row;
      }
      write_row(y, tap);
    }
  }

  // Sets `count` >= kStep flags to 0 or 1. The last step overlaps the one before it.
  void compare(Tap<Real> tap, int32_t count, uint8_t* flags) const {
    const Real weight = tap.weight, threshold = source_.threshold();
    const Real *above = resized_[tap.first & 1].data(), *below = resized_[tap.second & 1].data();
    const auto step = [&](const Real* __restrict top, const Real* __restrict bottom,
                          uint8_t* __restrict to) __attribute__((always_inline)) {
      for (int i = 0; i < kStep; ++i) to[i] = top[i] + weight * (bottom[i] - top[i]) > threshold;
    };
    for (int32_t x = 0; x < count; x += kStep) {
      const int32_t at = std::min(x, count - kStep);
      step(above + at, below + at, flags + at);
    }
  }

  void write_row(int32_t y, Tap<Real> tap) {
    const int32_t count = area_.x2 - area_.x1;
    char* row = encoder_ ? nullptr : plane_ + y * canvas_.row_bytes();
    const bool direct = canvas_.output == MaskOutput::kBool && count >= kStep;
    uint8_t* flags =
        direct ? reinterpret_cast<uint8_t*>(row + area_.x1) : flags_[y & 1].data() + kStep;
    if (direct) prefetch_bytes(flags, 4 * canvas_.row_bytes(), count + kLineBytes);
    compare(tap, std::max(count, kStep), flags);
    if (encoder_) {
      encoder_->add_row(y, flags);
    } else if (canvas_.output == MaskOutput::kBool) {
      if (!direct) copy_bytes(row + area_.x1, reinterpret_cast<const char*>(flags), count);
    } else if (canvas_.output == MaskOutput::kPacked) {
      store(flags + count, uint64_t{0});
      for (int32_t x = area_.x1 & ~7; x < area_.x2; x += 8) {
        row[x / 8] = pack_bits(flags + (x - area_.x1));
      }
    } else {
      int32_t* __restrict labels = reinterpret_cast<int32_t*>(row) + area_.x1;
      const int32_t label = label_;
      for (int32_t x = 0; x < count; ++x) labels[x] ^= (labels[x] ^ label) & -int32_t(flags[x]);
    }
  }

  const Canvas& canvas_;
  Source source_;
  std::optional<RunEncoder> encoder_;

  char* plane_ = nullptr;
  int32_t label_ = 0;
  Window area_{};  // the output pixels of this instance
  std::vector<Real> resized_[2];
  std::vector<uint8_t> flags_[2];  // output rows, each after kStep zeros
};

// `cost` is what the source adds for each instance.
template <class Source, class Plan>
void draw_masks(const Plan& plan, const Pool& pool, int64_t cost) {
  const Canvas& canvas = plan.canvas;
  if (canvas.output != MaskOutput::kRunLengths && canvas.pixel_bytes == 0) return;
  const int64_t masks = canvas.batch * canvas.instances;
  const int64_t planes = canvas.output == MaskOutput::kLabels ? canvas.batch : masks;
  cost = planes * canvas.height * canvas.row_bytes() + masks * cost;
  parallel_tasks<MaskDrawer<Source>>(pool, planes * band_count(canvas), cost, plan);
}

}  // namespace jaxops::cpu::JAXOPS_ISA
