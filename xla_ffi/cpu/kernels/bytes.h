// Copies and fills that inline: rows are often too short to pay for a call to the C library.
#pragma once

#include "cpu/kernels/simd.h"

namespace jaxops::cpu::JAXOPS_ISA {

using Bytes = Vec<uint8_t>;
using Bytes16 = Vec<uint8_t, 16>;

// Covers `count` bytes with the widest pieces that fit, the last one overlapping the one before.
// `move(offset, piece)` handles the bytes of one piece, whose type is that of `piece`.
template <class Move>
JAXOPS_INLINE void cover(int64_t count, Move move) {
  const auto both_ends = [&](auto piece) __attribute__((always_inline)) {
    move(0, piece);
    move(count - int64_t(sizeof piece), piece);
  };
  if (count >= kVectorBytes) {
    int64_t at = 0;
    for (; at + 2 * kVectorBytes < count; at += 2 * kVectorBytes) {
      move(at, Bytes{});
      move(at + kVectorBytes, Bytes{});
    }
    if (at + kVectorBytes < count) move(at, Bytes{});
    move(count - kVectorBytes, Bytes{});
  } else if (count >= 16) {
    for (int64_t at = 0; at + 16 < count; at += 16) move(at, Bytes16{});
    move(count - 16, Bytes16{});
  } else if (count >= 8) {
    both_ends(uint64_t{});
  } else if (count >= 4) {
    both_ends(uint32_t{});
  } else if (count >= 2) {
    both_ends(uint16_t{});
  } else if (count == 1) {
    move(0, uint8_t{});
  }
}

JAXOPS_INLINE void copy_bytes(char* to, const char* from, int64_t count) {
  cover(count, [&](int64_t at, auto piece) __attribute__((always_inline)) {
    store(to + at, load<decltype(piece)>(from + at));
  });
}

// One element repeated to fill a vector. Widths are powers of two and runs are whole elements,
// so every piece that `cover` picks starts on an element.
struct Fill {
  Bytes pattern{};

  Fill() = default;
  Fill(const char* element, int width) {
    for (int i = 0; i < kVectorBytes; ++i) pattern[i] = element[i & (width - 1)];
  }

  JAXOPS_INLINE void operator()(char* to, int64_t count) const {
    const Bytes held = pattern;
    cover(count, [&](int64_t at, auto piece) __attribute__((always_inline)) {
      store(to + at, load<decltype(piece)>(&held));
    });
  }
};

JAXOPS_INLINE void zero_bytes(void* to, int64_t count) {
  if (count >= 2048) {
    std::memset(to, 0, count);
  } else {
    cover(count, [&](int64_t at, auto piece)
                     __attribute__((always_inline)) { store(static_cast<char*>(to) + at, piece); });
  }
}

}  // namespace jaxops::cpu::JAXOPS_ISA
