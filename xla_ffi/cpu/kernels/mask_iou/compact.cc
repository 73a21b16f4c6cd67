#include "cpu/kernels/mask_iou/compact.h"

#include "cpu/support/bytes.h"
#include "cpu/support/lane_tests.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

// Eight rows at a time become a plane of bytes, in the order of memory. Four planes then make the
// words, but only over the columns that have a pixel, which for most bands of a mask is none.
class MaskPacker {
  static constexpr int kPlanes = kWordRows / 8;

 public:
  MaskPacker(const MaskList& list, CompactMask* const& masks)
      : list_(list), masks_(masks), planes_(int64_t(kPlanes) * list.width) {}

  void run(int64_t index) {
    MaskSummary summary = list_.blank(index);
    bands_.clear(), words_.clear();
    for (int32_t word_row = 0; word_row < list_.word_rows(); ++word_row) {
      const int32_t top = word_row * kWordRows;
      Columns used{list_.width, 0};
      for (int32_t plane = 0, y = top; plane < kPlanes; ++plane, y += 8) {
        const int rows = clip(list_.height - y, 0, 8);
        const int64_t first = (index * list_.height + lesser(y, list_.height)) * list_.width;
        pack_rows(list_.pixels + first, rows, planes_.data() + int64_t(plane) * list_.width, used);
      }
      if (used.begin < used.end) add_band(word_row, used, summary);
    }
    keep_box(summary, masks_[index]);
  }

 private:
  struct Columns {
    int32_t begin, end;
  };
  struct Band {
    int32_t word_row;
    Columns columns;
  };

  // Widens `used` to cover the columns that have a pixel.
  void pack_rows(const uint8_t* pixels, int rows, uint8_t* plane, Columns& used) const {
    const int64_t width = list_.width;
    const auto note = [&](int32_t x, uint64_t set) __attribute__((always_inline)) {
      used.begin = lesser(used.begin, x + std::countr_zero(set));
      used.end = greater(used.end, x + 64 - std::countl_zero(set));
    };
    if (width < kVectorBytes) {
      for (int32_t x = 0; x < width; ++x) {
        plane[x] = 0;
        for (int row = 0; row < rows; ++row) plane[x] |= (pixels[row * width + x] != 0) << row;
        if (plane[x]) note(x, 1);
      }
      return;
    }
    // The last vector overlaps the one before it.
    const auto pack = [&](int count) __attribute__((always_inline)) {
      for (int64_t next = 0; next < width; next += kVectorBytes) {
        const int64_t x = lesser(next, width - kVectorBytes);
        prefetch_bytes(pixels, 8 * (width + next), 8 * kVectorBytes);
        Bytes bits{};
#pragma GCC unroll 8
        for (int row = 0; row < count; ++row) {
          const uint8_t bit = 1 << row;
          bits |= Bytes(load<Bytes>(pixels + row * width + x) != 0) & bit;
        }
        store(plane + x, bits);
        if (any(bits)) note(x, bits_of_equal<uint8_t>(Bytes(bits == 0), Bytes{}));
      }
    };
    rows == 8 ? pack(8) : pack(rows);  // a constant count leaves no loop over the rows
  }

  void add_band(int32_t word_row, Columns used, MaskSummary& summary) {
    const int64_t width = list_.width, count = used.end - used.begin;
    words_.resize(words_.size() + count);
    uint32_t* __restrict words = &words_[words_.size() - count];
    const uint8_t* __restrict bytes = &planes_[used.begin];
    uint32_t rows = 0;
    for (int64_t x = 0; x < count; ++x) {
      rows |= words[x] = bytes[x] | bytes[width + x] << 8 | bytes[2 * width + x] << 16 |
                         uint32_t(bytes[3 * width + x]) << 24;
    }
    summary.area += common_ones(words, words, count);
    const int32_t top = word_row * kWordRows;
    summary.cover({used.begin, top + std::countr_zero(rows), used.end,
                   top + kWordRows - std::countl_zero(rows)});
    bands_.push_back({word_row, used});
  }

  void keep_box(const MaskSummary& summary, CompactMask& mask) const {
    mask.summary = summary;
    if (bands_.empty()) return;
    const int64_t pitch = summary.box.x2 - summary.box.x1, top = bands_.front().word_row;
    mask.words.resize((bands_.back().word_row + 1 - top) * pitch);
    const uint32_t* from = words_.data();
    for (const auto& [word_row, columns] : bands_) {
      const int32_t count = columns.end - columns.begin;
      std::copy_n(std::exchange(from, from + count), count,
                  &mask.words[(word_row - top) * pitch + columns.begin - summary.box.x1]);
    }
  }

  const MaskList& list_;
  CompactMask* masks_;
  std::vector<uint8_t> planes_;
  std::vector<Band> bands_;
  std::vector<uint32_t> words_;  // of each band's columns in turn
};

CompactMask spans_of(const MaskList& list, int64_t index) {
  CompactMask mask{list.blank(index), {}, {}};
  MaskSummary& summary = mask.summary;
  if (summary.area < 0) return mask;
  const int32_t *counts = list.counts + index * list.max_runs, runs = list.runs[index];
  int64_t total = 0;
  int32_t signs = 0;
  for (int32_t run = 0; run < runs; ++run) total += counts[run], signs |= counts[run];
  if (signs < 0 || total != int64_t(summary.height) * summary.width) {
    summary.area = -1;
    return mask;
  }
  mask.spans.resize(summary.spans);
  int32_t end = 0;
  for (Span& span : mask.spans) {
    const int32_t start = end + *counts++;
    span = {start, end = start + *counts++, summary.area};
    summary.area += end - start;
    if (start < end) summary.cover(start, end);
  }
  return mask;
}

}  // namespace

std::vector<CompactMask> compact(const MaskList& list, int64_t batch, const Pool& pool) {
  const int64_t count = batch * list.masks;
  std::vector<CompactMask> masks(count);
  if (list.is_encoded) {
    parallel_for(pool, count, 4 * count * list.max_runs, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) masks[index] = spans_of(list, index);
    });
  } else {
    parallel_tasks<MaskPacker>(pool, count, count * list.height * list.width, list, masks.data());
  }
  return masks;
}

}  // namespace jaxops::cpu::JAXOPS_ISA
