#include "cpu/kernels/shuffle_program.h"

#include <array>

#ifdef __aarch64__
#include <arm_neon.h>
#endif

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

constexpr uint8_t kPickZero = 0x80;

// Loads each lane from its own offset, and shuffles bytes within it.
template <class V>
JAXOPS_INLINE V pick_bytes(const char* from, const int64_t* offsets, V picks) {
#if defined(__AVX2__)
  const __m256i low = _mm256_castsi128_si256(load<__m128i>(from + offsets[0]));
  const __m256i both = _mm256_inserti128_si256(low, load<__m128i>(from + offsets[1]), 1);
  return V(_mm256_shuffle_epi8(both, __m256i(picks)));
#elif defined(__x86_64__)
  return V(_mm_shuffle_epi8(load<__m128i>(from + offsets[0]), __m128i(picks)));
#elif defined(__aarch64__)
  return V(vqtbl1q_u8(load<uint8x16_t>(from + offsets[0]), uint8x16_t(picks)));
#else
#error "jaxops builds for x86-64 and AArch64"
#endif
}

}  // namespace

std::optional<ShuffleProgram> ShuffleProgram::compile(std::span<const int64_t> sources,
                                                      int64_t cells, int64_t period,
                                                      int64_t advance) {
  const int64_t size = sources.size();
  int64_t least = INT64_MAX, greatest = kNoSource;
  for (int64_t source : sources) {
    if (source != kNoSource) least = std::min(least, source), greatest = std::max(greatest, source);
  }
  if (size < kChunkBytes || greatest == kNoSource || greatest - least < 15) return std::nullopt;

  ShuffleProgram program;
  program.least_cells_ = cells;
  program.period_cells_ = period;
  program.pitch_ = size / cells;
  program.advance_ = advance;
  for (int64_t at = 0; at < size; at += kChunkBytes) {
    Chunk chunk{};
    chunk.to = std::min(at, size - kChunkBytes);
    chunk.repeats = at < period * program.pitch_;
    std::ranges::fill(chunk.picks, ChunkBytes{} + kPickZero);
    for (int lane = 0; lane < kChunkLanes; ++lane) {
      const auto wanted = sources.subspan(chunk.to + 16 * lane, 16);
      for (int i = 0; i < 16; ++i) chunk.fill_mask[16 * lane + i] = -(wanted[i] == kNoSource);
      for (auto& offsets : chunk.from) offsets[lane] = least;
      // Each load starts at the lowest byte that the loads before it have not reached.
      for (int64_t reached = least, load = 0;; ++load) {
        int64_t next = INT64_MAX;
        for (int64_t source : wanted) next = source >= reached ? std::min(next, source) : next;
        if (next == INT64_MAX) break;
        if (load == kMaxLoads) return std::nullopt;
        const int64_t from = chunk.from[load][lane] = std::min(next, greatest - 15);
        reached = from + 16;
        for (int i = 0; i < 16; ++i) {
          if (wanted[i] >= from && wanted[i] < reached)
            chunk.picks[load][16 * lane + i] = wanted[i] - from;
        }
        chunk.loads = std::max<int>(chunk.loads, load + 1);
      }
    }
    program.chunks_.push_back(chunk);
  }
  return program;
}

template <int loads>
[[gnu::noinline]] void ShuffleProgram::repeat(const Chunk& given, char* to, const char* from,
                                              int64_t cells, Rows rows, int64_t ahead,
                                              ChunkBytes fill) const {
  // Local copies, since stores through `to` could otherwise alias them.
  ChunkBytes picks[kMaxLoads];
  int64_t offsets[kMaxLoads][kChunkLanes];
  for (int i = 0; i < loads; ++i) {
    picks[i] = given.picks[i];
    for (int lane = 0; lane < kChunkLanes; ++lane) offsets[i][lane] = given.from[i][lane];
  }
  fill &= given.fill_mask;
  const auto write = [&](char* to, const char* from) __attribute__((always_inline)) {
    ChunkBytes bytes = fill;
    for (int i = 0; i < loads; ++i) bytes |= pick_bytes(from, offsets[i], picks[i]);
    if (loads > 0) prefetch(from, offsets[0][0] + ahead);

    store(to, bytes);
  };
  // The last cells of a row are written as a whole, over the periods before them.
  const int64_t last_to = (cells - least_cells_) * pitch_,
                last_from = (cells - least_cells_) * advance_;
  const int64_t to_step = period_cells_ * pitch_, from_step = period_cells_ * advance_;
  const int64_t repeated = given.repeats ? last_to : 0;
  to += given.to;
  for (int64_t row = 0; row < rows.count; ++row) {
    char* row_to = to + row * rows.result_pitch;
    const char* row_from = from + row * rows.source_pitch;
    const char* source = row_from;
    for (char* at = row_to; at < row_to + repeated; at += to_step, source += from_step)
      write(at, source);
    write(row_to + last_to, row_from + last_from);
  }
}

void ShuffleProgram::run(char* to, const char* from, int64_t cells, Rows rows, int64_t ahead,
                         const Fill& fill) const {
  const ChunkBytes pattern = load<ChunkBytes>(&fill.pattern);
  // A pass runs each chunk over several periods, with its shuffles in registers. It is kept short
  // enough for the next chunk to find the same lines in the first-level cache.
  const int64_t per_pass = period_cells_ * pitch_ <= kChunkBytes
                               ? cells
                               : least_cells_ * ceil_div(kPrefetchLead, least_cells_ * pitch_);
  for (int64_t done = 0, pass; done < cells; done += pass) {
    pass = cells - done < per_pass + least_cells_ ? cells - done : per_pass;
    for (const Chunk& chunk : chunks_) {
      static constexpr std::array kRepeat = {&ShuffleProgram::repeat<0>, &ShuffleProgram::repeat<1>,
                                             &ShuffleProgram::repeat<2>, &ShuffleProgram::repeat<3>,
                                             &ShuffleProgram::repeat<4>};
      (this->*kRepeat[chunk.loads])(chunk, to + done * pitch_, from + done * advance_, pass, rows,
                                    ahead, pattern);
    }
  }
}

}  // namespace jaxops::cpu::JAXOPS_ISA
