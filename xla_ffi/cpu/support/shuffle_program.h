// Vectorises any short repeating pattern of bytes: strides, reversals, interleaved fills, pixels
// of three bytes and padded rows of a few elements are all the same problem. A period of a few
// cells is compiled into chunks, and each 16-byte lane of a chunk is the OR of a few byte shuffles
// of the source.
#pragma once

#include <optional>
#include <span>

#include "cpu/support/bytes.h"

namespace jaxops::cpu::JAXOPS_ISA {

class ShuffleProgram {
 public:
  // Marks a result byte that takes the fill.
  static constexpr int64_t kNoSource = INT64_MIN;

  struct Pattern {
    std::vector<int64_t> sources;  // the source offset of each byte of one result cell
    int64_t advance;               // source bytes from each cell to the next
  };

  // The fastest program that needs no more than `most` cells in a row. Gives nothing where the
  // bytes lie too far apart for shuffles to pay.
  static std::optional<ShuffleProgram> compile(const Pattern& pattern, int64_t most);

  // Of `cells` cells in each row, writes all, or all but the last few, and returns how many.
  // Touches no byte beyond those cells, and prefetches the source `ahead` bytes on.
  int64_t run(char* to, const char* from, int64_t cells, Rows rows, int64_t ahead,
              const Fill& fill) const;

 private:
  static constexpr int kChunkBytes = lesser(kVectorBytes, 32), kChunkLanes = kChunkBytes / 16;
  static constexpr int kMaxLoads = 4, kMaxHeld = 3;
  using ChunkBytes = Vec<uint8_t, kChunkBytes>;

  struct Chunk {
    ChunkBytes fill_mask, picks[kMaxLoads];
    int64_t to, from[kMaxLoads][kChunkLanes];
  };

  static std::optional<ShuffleProgram> with_period(const Pattern& pattern, int64_t period,
                                                   int64_t reach, int lanes);
  double cost_per_cell() const;

  // `held` is the number of chunks if they are few enough to stay in registers, and otherwise 0.
  template <int lanes, int loads, int held>
  void repeat(char* to, const char* from, int64_t cells, Rows rows, int64_t ahead,
              ChunkBytes fill) const;

  std::vector<Chunk> chunks_;
  int lanes_, loads_ = 1;  // in every chunk, and in every lane
  int64_t pitch_, advance_;
  int64_t period_;  // cells that the chunks write
  int64_t reach_;   // cells that their loads and stores may touch
};

}  // namespace jaxops::cpu::JAXOPS_ISA
