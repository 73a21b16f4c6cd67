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
#include "cpu/support/lane_tests.h"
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

template <class Source>
class MaskDrawer {
  using Real = typename Source::Real;

  // Output pixels handled in one step of the inner loop.
  static constexpr int kStep = kVectorBytes;

  // Vectors on each side of a resized row, into which whole steps and whole bytes of bits reach.
  static constexpr int kMargin = kStep / kLanes<Real>;

  // The most output rows that are packed together.
  static constexpr int kPackedRows = 16;

 public:
  template <class Plan>
  explicit MaskDrawer(const Plan& plan) : canvas_(plan.canvas), source_(plan) {
    for (auto& row : resized_) row.resize(ceil_div(canvas_.width, kLanes<Real>) + 2 * kMargin);
    for (auto& row : flags_) row.resize(canvas_.width + kStep);
    if (canvas_.output == MaskOutput::kRunLengths) encoder_.emplace(canvas_);
  }

  // A band of rows of one plane of the result: an instance's, or an image's labels.
  void run(int64_t task) {
    const int32_t rows = band_rows(canvas_);
    const int64_t bands = band_count(canvas_), n = canvas_.instances;
    // Bytes go in the order of the result, which is the larger stream. Bits go band by band, which
    // keeps the source in the cache from one instance to the next.
    const bool by_band = canvas_.output == MaskOutput::kPacked;
    const int64_t plane = by_band ? task / (bands * n) * n + task % n : task / bands;
    const int32_t top = (by_band ? task / n : task) % bands * rows,
                  bottom = top + std::min(rows, canvas_.height - top);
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
    for (int32_t y = area_.y1; y < area_.y2;) {
      const Tap<Real> tap = source_.row_tap(y);
      // The two rows are equal or adjacent, so their parity picks the buffer.
      for (const int32_t row : {tap.first, tap.second}) {
        if (held[row & 1] != row) source_.resize_row(row, resized(row));
        held[row & 1] = row;
      }
      if (canvas_.output == MaskOutput::kPacked) {
        y += pack_rows(y, tap);
      } else {
        write_row(y++, tap);
      }
    }
  }

  Real* resized(int32_t row) { return reinterpret_cast<Real*>(resized_[row & 1].data() + kMargin); }

  // Writes the rows from `y` that lie between the same two resized rows, and gives their number.
  int pack_rows(int32_t y, Tap<Real> tap) {
    Real weights[kPackedRows] = {};
    int rows = 0;
    for (; rows < kPackedRows && y + rows < area_.y2; ++rows) {
      const Tap<Real> next = source_.row_tap(y + rows);
      if (next.first != tap.first || next.second != tap.second) break;
      weights[rows] = next.weight;
    }
    constexpr int lanes = kLanes<Real>, pixels = greater(lanes, 8), vectors = pixels / lanes;
    const Vec<Real> threshold = splat(source_.threshold());
    const Real *above = resized(tap.first), *below = resized(tap.second);
    const int64_t pitch = canvas_.row_bytes();
    const int32_t count = area_.x2 - area_.x1;
    char* to = plane_ + y * pitch + area_.x1 / 8;
    for (int32_t x = -(area_.x1 % 8); x < count; x += pixels, to += pixels / 8) {
      // The first pixel of a byte is its highest bit. Outside the area is a NaN, which exceeds
      // nothing.
      constexpr auto mirror = [](int i) { return i ^ (lesser(lanes, 8) - 1); };
      Vec<Real> tops[vectors], rises[vectors];
      for (int v = 0; v < vectors; ++v) {
        const int32_t at = x + (vectors - 1 - v) * lanes;
        const auto top =
            Vec<Real>(load<Mask<Real>>(above + at) | ~lanes_between<Real>(-at, count - at));
        const Vec<Real> rise = load<Vec<Real>>(below + at) - top;
        tops[v] = shuffle<Real>(top, top, mirror), rises[v] = shuffle<Real>(rise, rise, mirror);
      }
      const bool has_two_bytes = pixels == 16 && x + 8 < count;
      for (int r = 0; r < rows; ++r) {
        uint32_t bits = 0;
        for (int v = 0; v < vectors; ++v) {
          bits |= bits_of_greater<Real>(tops[v] + weights[r] * rises[v], threshold) << v * lanes;
        }
        has_two_bytes ? store(to + r * pitch, uint16_t(bits))
                      : store(to + r * pitch, uint8_t(bits));
      }
    }
    return rows;
  }

  // Sets `count` >= kStep flags to 0 or 1. The last step overlaps the one before it.
  void compare(Tap<Real> tap, int32_t count, uint8_t* flags) {
    const Real weight = tap.weight, threshold = source_.threshold();
    const Real *above = resized(tap.first), *below = resized(tap.second);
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
    uint8_t* flags = direct ? reinterpret_cast<uint8_t*>(row + area_.x1) : flags_[y & 1].data();
    if (direct) prefetch_bytes(flags, 4 * canvas_.row_bytes(), count + kLineBytes);
    compare(tap, std::max(count, kStep), flags);
    if (encoder_) {
      encoder_->add_row(y, flags);
    } else if (canvas_.output == MaskOutput::kBool) {
      if (!direct) copy_bytes(row + area_.x1, reinterpret_cast<const char*>(flags), count);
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
  std::vector<Vec<Real>> resized_[2];
  std::vector<uint8_t> flags_[2];  // output rows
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
