#include "cpu/kernels/shuffle_program.h"

#ifdef __aarch64__
#include <arm_neon.h>
#endif

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

constexpr uint8_t kPickZero = 0x80;

JAXOPS_INLINE Bytes16 pick_bytes(Bytes16 bytes, Bytes16 picks) {
#if defined(__x86_64__)
  return Bytes16(_mm_shuffle_epi8(__m128i(bytes), __m128i(picks)));
#elif defined(__aarch64__)
  return Bytes16(vqtbl1q_u8(uint8x16_t(bytes), uint8x16_t(picks)));
#else
#error "jaxops builds for x86-64 and AArch64"
#endif
}

}  // namespace

std::optional<ShuffleProgram> ShuffleProgram::compile(std::span<const int64_t> sources,
                                                      int64_t advance) {
  const int64_t size = sources.size();
  int64_t least = INT64_MAX, greatest = kNoSource;
  for (int64_t source : sources) {
    if (source != kNoSource) least = std::min(least, source), greatest = std::max(greatest, source);
  }
  if (size < 16 || greatest == kNoSource || greatest - least < 15) return std::nullopt;

  ShuffleProgram program;
  program.period_bytes_ = size;
  program.advance_ = advance;
  // A pass runs each chunk over several periods, with its shuffles in registers. It is kept
  // short enough for the next chunk to find the same lines in the first-level cache.
  program.periods_per_pass_ = size == 16 ? INT64_MAX : ceil_div(2048, size);
  for (int64_t at = 0; at < size; at += 16) {
    Chunk chunk{};
    chunk.to = std::min(at, size - 16);
    const auto wanted = sources.subspan(chunk.to, 16);
    for (int i = 0; i < 16; ++i) chunk.fill_mask[i] = wanted[i] == kNoSource ? 0xff : 0;
    // Each load starts at the lowest byte that the loads before it have not reached.
    for (int64_t reached = least;; ++chunk.loads) {
      int64_t next = INT64_MAX;
      for (int64_t source : wanted) next = source >= reached ? std::min(next, source) : next;
      if (next == INT64_MAX) break;
      if (chunk.loads == kMaxLoads) return std::nullopt;
      const int64_t from = chunk.from[chunk.loads] = std::min(next, greatest - 15);
      reached = from + 16;
      for (int i = 0; i < 16; ++i) {
        const bool here = wanted[i] >= from && wanted[i] < reached;
        chunk.picks[chunk.loads][i] = here ? uint8_t(wanted[i] - from) : kPickZero;
      }
    }
    program.chunks_.push_back(chunk);
  }
  return program;
}

template <int loads>
JAXOPS_INLINE void ShuffleProgram::repeat(const Chunk& given, char* to, const char* from,
                                          int64_t periods, Bytes16 fill) const {
  // Local copies, since stores through `to` could otherwise alias them.
  Bytes16 picks[kMaxLoads];
  int64_t offsets[kMaxLoads];
  for (int i = 0; i < loads; ++i) picks[i] = given.picks[i], offsets[i] = given.from[i];
  const int64_t period_bytes = period_bytes_, advance = advance_;
  fill &= given.fill_mask;
  to += given.to;
#pragma GCC unroll 2
  for (int64_t period = 0; period < periods; ++period) {
    Bytes16 bytes = fill;
    for (int i = 0; i < loads; ++i) {
      bytes |= pick_bytes(load<Bytes16>(from + period * advance + offsets[i]), picks[i]);
    }
    store(to + period * period_bytes, bytes);
  }
}

void ShuffleProgram::run(char* to, const char* from, int64_t periods, const Fill& fill) const {
  const Bytes16 pattern = load<Bytes16>(&fill.pattern);
  for (int64_t done = 0, pass; done < periods; done += pass) {
    pass = std::min(periods_per_pass_, periods - done);
    char* pass_to = to + done * period_bytes_;
    const char* pass_from = from + done * advance_;
    for (const Chunk& chunk : chunks_) {
      switch (chunk.loads) {
        case 0: repeat<0>(chunk, pass_to, pass_from, pass, pattern); break;
        case 1: repeat<1>(chunk, pass_to, pass_from, pass, pattern); break;
        case 2: repeat<2>(chunk, pass_to, pass_from, pass, pattern); break;
        case 3: repeat<3>(chunk, pass_to, pass_from, pass, pattern); break;
        default: repeat<4>(chunk, pass_to, pass_from, pass, pattern);
      }
    }
  }
}

}  // namespace jaxops::cpu::JAXOPS_ISA
