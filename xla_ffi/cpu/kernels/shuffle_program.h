// Vectorises any short repeating pattern of bytes: strides, reversals, interleaved fills, pixels
// of three bytes and padded rows of a few elements are all the same problem. A few cells of the
// result are compiled into chunks. Each 16-byte lane of a chunk is the OR of a few byte shuffles of
// the source.
#pragma once

#include <optional>
#include <span>

#include "cpu/kernels/bytes.h"

namespace jaxops::cpu::JAXOPS_ISA {

class ShuffleProgram {
 public:
  static constexpr int kChunkBytes = lesser(kVectorBytes, 32);

  // Marks a result byte that takes the fill.
  static constexpr int64_t kNoSource = INT64_MIN;

  // `sources` has the source offset of each result byte in `cells` cells, and each cell's are
  // `advance` beyond those of the one before. The chunks that cover the first `period` cells are
  // repeated along a row, and the others only finish it. Gives nothing where the bytes lie too far
  // apart for shuffles to pay. The program reads only between the least and the greatest offset.
  static std::optional<ShuffleProgram> compile(std::span<const int64_t> sources, int64_t cells,
                                               int64_t period, int64_t advance);

  int64_t least_cells() const { return least_cells_; }

  // Writes `cells` cells of each row, and prefetches the source `ahead` bytes on.
  void run(char* to, const char* from, int64_t cells, Rows rows, int64_t ahead,
           const Fill& fill) const;

 private:
  static constexpr int kMaxLoads = 4, kChunkLanes = kChunkBytes / 16;
  using ChunkBytes = Vec<uint8_t, kChunkBytes>;

  struct Chunk {
    ChunkBytes fill_mask, picks[kMaxLoads];
    int64_t to, from[kMaxLoads][kChunkLanes];
    int loads;
    bool repeats;
  };

  template <int loads>
  void repeat(const Chunk& chunk, char* to, const char* from, int64_t cells, Rows rows,
              int64_t ahead, ChunkBytes fill) const;

  std::vector<Chunk> chunks_;
  int64_t least_cells_, period_cells_, pitch_, advance_;
};

}  // namespace jaxops::cpu::JAXOPS_ISA
