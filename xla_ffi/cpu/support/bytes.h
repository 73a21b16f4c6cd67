// Copies and fills that inline: rows are often too short to pay for a call to the C library.
#pragma once

#include "cpu/support/simd.h"

#ifdef __aarch64__
#include <arm_neon.h>
#endif

namespace jaxops::cpu::JAXOPS_ISA {

using Bytes = Vec<uint8_t>;
using Bytes16 = Vec<uint8_t, 16>;

// Loads each 16-byte lane from its own offset, and shuffles bytes within it.
template <class V>
JAXOPS_INLINE V pick_bytes(const char* from, const int64_t* offsets, V picks) {
#if defined(__x86_64__)
  const __m128i low = load<__m128i>(from + offsets[0]);
  if constexpr (sizeof(V) == 16) return V(_mm_shuffle_epi8(low, __m128i(picks)));
#ifdef __AVX2__
  if constexpr (sizeof(V) == 32) {
    const __m256i both = _mm256_set_m128i(load<__m128i>(from + offsets[1]), low);
    return V(_mm256_shuffle_epi8(both, __m256i(picks)));
  }
#endif
#elif defined(__aarch64__)
  return V(vqtbl1q_u8(load<uint8x16_t>(from + offsets[0]), uint8x16_t(picks)));
#else
#error "jaxops builds for x86-64 and AArch64"
#endif
}

// Covers `count` bytes in each of `rows` rows with the widest pieces that fit, the last one
// overlapping the one before. `move(row, offset, piece, prefetches)` handles a piece of the type of
// `piece`. About one whole vector in each cache line is told to prefetch.
template <class Move>
JAXOPS_INLINE void cover_rows(int64_t count, int64_t rows, Move move) {
  const auto both_ends = [&](auto piece) __attribute__((always_inline)) {
    for (int64_t row = 0; row < rows; ++row) {
      move(row, 0, piece, false);
      if (count > int64_t(sizeof piece)) move(row, count - int64_t(sizeof piece), piece, false);
    }
  };
  if (count >= kVectorBytes) {
    for (int64_t row = 0; row < rows; ++row) {
      int64_t at = 0;
      for (; at + 2 * kVectorBytes < count; at += 2 * kVectorBytes) {
        move(row, at, Bytes{}, true);
        move(row, at + kVectorBytes, Bytes{}, kVectorBytes == kLineBytes);
      }
      if (at + kVectorBytes < count) move(row, at, Bytes{}, kVectorBytes == kLineBytes);
      move(row, count - kVectorBytes, Bytes{}, true);
    }
  } else if (count >= 32) {
    both_ends(Vec<uint8_t, lesser(32, kVectorBytes)>{});
  } else if (count >= 16) {
    both_ends(Bytes16{});
  } else if (count >= 8) {
    both_ends(uint64_t{});
  } else if (count >= 4) {
    both_ends(uint32_t{});
  } else if (count >= 2) {
    both_ends(uint16_t{});
  } else if (count == 1) {
    both_ends(uint8_t{});
  }
}

template <class Move>
JAXOPS_INLINE void cover(int64_t count, Move move) {
  cover_rows(count, 1, [&](int64_t, int64_t at, auto piece, bool) __attribute__((always_inline)) {
    move(at, piece);
  });
}

JAXOPS_INLINE void copy_bytes(char* to, const char* from, int64_t count) {
  cover(count, [&](int64_t at, auto piece) __attribute__((always_inline)) {
    store(to + at, load<decltype(piece)>(from + at));
  });
}

// Rows that are written alike, and the bytes from each to the next.
struct Rows {
  int64_t count = 1, result_pitch = 0, source_pitch = 0;
};

// Where the source will be read a little later: some rows on, or further along a long run. The
// processor's own prefetcher stops at each 4 KiB page, and loses track when rows are skipped.
inline int64_t prefetch_distance(int64_t pitch, int64_t run) {
  if (pitch == 0 || std::abs(run) > 4 * kPrefetchLead)
    return run < 0 ? -kPrefetchLead : kPrefetchLead;
  return pitch * ceil_div(kPrefetchLead, std::max<int64_t>(std::abs(run), kLineBytes));
}

// Copies `count` bytes of each row, and prefetches the source `ahead` bytes on.
JAXOPS_INLINE void copy_rows(char* to, const char* from, int64_t count, Rows rows, int64_t ahead) {
  cover_rows(count, rows.count,
             [=](int64_t row, int64_t at, auto piece, bool prefetches)
                 __attribute__((always_inline)) {
                   char* target = to + row * rows.result_pitch + at;
                   const char* source = from + row * rows.source_pitch + at;
                   if (prefetches) prefetch(source, ahead), prefetch(target, kPrefetchLead);
                   store(target, load<decltype(piece)>(source));
                 });
}

// One element repeated to fill a vector. Widths are powers of two and runs are whole elements,
// so every piece that `cover` picks starts on an element.
struct Fill {
  Bytes pattern{};

  Fill() = default;
  Fill(const char* element, int bytes) {
    for (int i = 0; i < kVectorBytes; ++i) pattern[i] = element[i & (bytes - 1)];
  }

  JAXOPS_INLINE void operator()(char* to, int64_t count, Rows rows = {}) const {
    const Bytes held = pattern;
    cover_rows(count, rows.count,
               [&](int64_t row, int64_t at, auto piece, bool prefetches)
                   __attribute__((always_inline)) {
                     char* target = to + row * rows.result_pitch + at;
                     if (prefetches) prefetch(target, kPrefetchLead);
                     store(target, load<decltype(piece)>(&held));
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
