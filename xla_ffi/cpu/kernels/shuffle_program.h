// Vectorises any short repeating pattern of bytes: strides, reversals, interleaved fills, pixels
// of three bytes and padded rows of a few elements are all the same problem. One period of the
// result is compiled into 16-byte chunks, each the OR of a few byte shuffles of the source.
#pragma once

#include <optional>
#include <span>

#include "cpu/kernels/bytes.h"

namespace jaxops::cpu::JAXOPS_ISA {

class ShuffleProgram {
 public:
  // Marks a result byte that takes the fill.
  static constexpr int64_t kNoSource = INT64_MIN;

  // `sources` has the source offset of each result byte in a period, and the next period's are
  // `advance` further on. Gives nothing where the bytes lie too far apart for shuffles to pay.
  // The program reads only between the least and the greatest of those offsets.
  static std::optional<ShuffleProgram> compile(std::span<const int64_t> sources, int64_t advance);

  void run(char* to, const char* from, int64_t periods, const Fill& fill) const;

 private:
  static constexpr int kMaxLoads = 4;

  struct Chunk {
    Bytes16 fill_mask, picks[kMaxLoads];
    int64_t to, from[kMaxLoads];
    int loads;
  };

  template <int loads>
  void repeat(const Chunk& chunk, char* to, const char* from, int64_t periods, Bytes16 fill) const;

  std::vector<Chunk> chunks_;
  int64_t period_bytes_, advance_, periods_per_pass_;
};

}  // namespace jaxops::cpu::JAXOPS_ISA
