// Run lengths go down the columns, and masks are read or drawn by rows. So the pixels that differ
// from those above them are found a vector at a time, and only these few are sorted by column.
// Changes that come after the first `max_runs` are only counted, so memory follows that and the
// width.
#pragma once

#include <bit>
#include <numeric>

#include "common/canvas.h"
#include "cpu/support/bytes.h"
#include "cpu/support/lane_tests.h"

namespace jaxops::cpu::JAXOPS_ISA {

class RunEncoder {
 public:
  explicit RunEncoder(const Canvas& canvas) : canvas_(canvas), zeros_(canvas.width) {}

  // Starts a mask that is zero outside `area`.
  void begin(Window area) {
    area_ = area.empty() ? Window{} : area;
    above_ = zeros_.data();
    changes_.clear();
    columns_.assign(area_.x2 - area_.x1 + 1, 0);
    open_columns_ = area_.x2 - area_.x1, dropped_ = 0;
  }

  // Takes each row of the area in turn, as bytes of 0 or 1 that last until after the next.
  void add_row(int32_t y, const uint8_t* flags) {
    const uint8_t* above = std::exchange(above_, flags);
    const int32_t width = area_.x2 - area_.x1;
    note_changes(y, flags, above, open_columns_);
    int32_t dropped = 0;
    for (int32_t x = open_columns_; x < width; ++x) dropped += (flags[x] ^ above[x]) & 1;
    dropped_ += dropped;
    if (std::ssize(changes_) > 2 * (canvas_.max_runs + width)) drop_what_cannot_fit();
  }

  // `mask` is the flat index of the instance.
  void finish(int64_t mask) {
    note_changes(area_.y2, zeros_.data(), above_, area_.x2 - area_.x1);
    const Window image = canvas_.visible(mask / canvas_.instances);
    std::partial_sum(columns_.begin(), columns_.end(), columns_.begin());
    edges_.resize(changes_.size());
    for (const auto& [x, y] : changes_) edges_[columns_[x]++] = (area_.x1 + x) * image.y2 + y;

    int32_t* counts = canvas_.counts + mask * canvas_.max_runs;
    const int32_t pixels = image.x2 * image.y2;
    int32_t runs = 0, start = 0;
    const auto end_run = [&](int32_t edge) {
      if (runs < canvas_.max_runs) counts[runs] = edge - start;
      ++runs, start = edge;
    };
    for (size_t i = 0; i < edges_.size() && edges_[i] < pixels; ++i) {
      // A run may end with one column and go on at the top of the next.
      const bool goes_on = i + 1 < edges_.size() && edges_[i + 1] == edges_[i];
      goes_on ? void(++i) : end_run(edges_[i]);
    }
    end_run(pixels);
    canvas_.runs[mask] = runs + dropped_;
    if (runs < canvas_.max_runs)
      zero_bytes(counts + runs, (canvas_.max_runs - runs) * sizeof *counts);
  }

 private:
  void note_changes(int32_t y, const uint8_t* flags, const uint8_t* above, int32_t count) {
    const auto note_word = [&](int32_t x) __attribute__((always_inline)) {
      uint64_t changed =
          (load<uint64_t>(flags + x) ^ load<uint64_t>(above + x)) & 0x0101010101010101;
      for (; changed; changed &= changed - 1) note(x + std::countr_zero(changed) / 8, y);
    };
    int32_t x = 0;
    for (; x + kVectorBytes <= count; x += kVectorBytes) {
      prefetch(flags + x, kPrefetchLead);
      if (!any(load<Bytes>(flags + x) ^ load<Bytes>(above + x))) continue;
      for (int word = 0; word < kVectorBytes; word += 8) note_word(x + word);
    }
    for (; x + 8 <= count; x += 8) note_word(x);
    for (; x < count; ++x) {
      if ((flags[x] ^ above[x]) & 1) note(x, y);
    }
  }

  // A change in the top row may cancel one below the column before it. So those are all kept, and
  // one change of each column is not counted on to fill a slot.
  [[gnu::noinline]] void drop_what_cannot_fit() {
    int64_t room = canvas_.max_runs;
    int32_t last = 0;
    for (; columns_[last + 1] <= room; ++last) room -= greater<int64_t>(columns_[last + 1] - 1, 0);
    size_t kept = 0;
    for (const auto& [x, y] : changes_) {
      if (y == 0 || x < last || (x == last && room-- > 0)) {
        changes_[kept++] = {x, y};
      } else {
        --columns_[x + 1], ++dropped_;
      }
    }
    changes_.resize(kept);
    open_columns_ = last;
  }

  JAXOPS_INLINE void note(int32_t x, int32_t y) { changes_.emplace_back(x, y), ++columns_[x + 1]; }

  const Canvas& canvas_;
  const std::vector<uint8_t> zeros_;
  Window area_{};
  const uint8_t* above_ = nullptr;
  int32_t open_columns_ = 0;  // those in which a further change may still fit
  int32_t dropped_ = 0;
  std::vector<std::pair<int32_t, int32_t>> changes_;  // x is relative to the area
  std::vector<int64_t> columns_;                      // where each starts in `edges_`
  std::vector<int32_t> edges_;                        // offsets down the columns of the image
};

}  // namespace jaxops::cpu::JAXOPS_ISA
