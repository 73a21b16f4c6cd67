#include "cpu/support/shuffle_program.h"

#include <array>
#include <numeric>

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

constexpr uint8_t kPickZero = 0x80;

}  // namespace

std::optional<ShuffleProgram> ShuffleProgram::compile(const Pattern& pattern, int64_t most) {
  const int64_t pitch = pattern.sources.size(), stride = std::abs(pattern.advance);
  if (stride == 0) return std::nullopt;  // the source is empty
  std::optional<ShuffleProgram> best;
  const auto consider = [&](int64_t period, int64_t reach, int lanes) {
    if (period == 0 || reach > most) return;
    auto program = with_period(pattern, period, reach, lanes);
    if (program && (!best || program->cost_per_cell() < best->cost_per_cell())) best = program;
  };
  // A period of whole chunks wastes no part of a store. It must span the bytes of one load.
  int64_t whole = kChunkBytes / std::gcd<int64_t>(pitch, kChunkBytes);
  while (whole < ceil_div(16, stride)) whole *= 2;
  consider(std::min(whole, most), std::min(whole, most), kChunkLanes);
  if (best && best->chunks_.size() == 1) return best;
  // A brief one may need fewer loads. Each store then runs over into the next period.
  for (int lanes = 1; lanes <= kChunkLanes; ++lanes) {
    const int64_t brief = std::max<int64_t>(1, 16 * lanes / std::max(pitch, stride));
    consider(brief, std::max({brief + 1, ceil_div(16, stride) + 1, ceil_div(16 * lanes, pitch)}),
             lanes);
  }
  return best;
}

std::optional<ShuffleProgram> ShuffleProgram::with_period(const Pattern& pattern, int64_t period,
                                                          int64_t reach, int lanes) {
  const int64_t pitch = pattern.sources.size(), width = 16 * lanes;
  std::vector<int64_t> sources(reach * pitch, kNoSource);
  int64_t least = INT64_MAX, greatest = kNoSource;
  for (int64_t cell = 0; cell < reach; ++cell) {
    for (int64_t byte = 0; byte < pitch; ++byte) {
      if (pattern.sources[byte] == kNoSource) continue;
      const int64_t source = pattern.sources[byte] + cell * pattern.advance;
      least = std::min(least, source), greatest = std::max(greatest, source);
      if (cell < period) sources[cell * pitch + byte] = source;
    }
  }
  if (reach * pitch < width || greatest == kNoSource || greatest - least + 1 < 16) {
    return std::nullopt;
  }

  ShuffleProgram program;
  program.lanes_ = lanes;
  program.pitch_ = pitch, program.advance_ = pattern.advance;
  program.period_ = period, program.reach_ = reach;
  for (int64_t at = 0; at < period * pitch; at += width) {
    Chunk& chunk = program.chunks_.emplace_back();
    chunk.to = std::min(at, reach * pitch - width);
    std::ranges::fill(chunk.picks, ChunkBytes{} + kPickZero);
    for (int lane = 0; lane < lanes; ++lane) {
      const auto wanted = std::span(sources).subspan(chunk.to + 16 * lane, 16);
      for (int i = 0; i < 16; ++i) chunk.fill_mask[16 * lane + i] = -(wanted[i] == kNoSource);
      for (auto& offsets : chunk.from) offsets[lane] = least;
      // Each load starts at the lowest byte that the loads before it have not reached.
      for (int64_t reached = least, load = 0;; ++load) {
        int64_t next = INT64_MAX;
        for (int64_t source : wanted) next = source >= reached ? std::min(next, source) : next;
        if (next == INT64_MAX) break;
        if (load == kMaxLoads) return std::nullopt;
        const int64_t from = chunk.from[load][lane] = std::min(next, greatest + 1 - 16);
        reached = from + 16;
        for (int i = 0; i < 16; ++i) {
          if (wanted[i] < from || wanted[i] >= reached) continue;
          chunk.picks[load][16 * lane + i] = wanted[i] - from;
        }
        program.loads_ = std::max<int>(program.loads_, load + 1);
      }
    }
  }
  return program;
}

// In units fitted to timings. Loads cost the most, and the more if their picks are loaded too.
double ShuffleProgram::cost_per_cell() const {
  const double per_chunk = 2 + lanes_ + 5 * lanes_ * loads_;
  const bool held = chunks_.size() <= kMaxHeld;
  // A store that does not start on a multiple of four bytes takes several cycles.
  const double misaligned = period_ * pitch_ % 4 ? 6 : 0;
  return chunks_.size() * (per_chunk * (held ? 1 : 1.75) + misaligned) / period_;
}

template <int lanes, int loads, int held>
void ShuffleProgram::repeat(char* to, const char* from, int64_t cells, Rows rows, int64_t ahead,
                            ChunkBytes fill) const {
  using V = Vec<uint8_t, 16 * lanes>;
  constexpr int per_line = kLineBytes / sizeof(V);
  // Local copies, since stores through `to` could otherwise alias them.
  std::array<Chunk, held> local;
  std::copy_n(chunks_.begin(), held, local.begin());
  const std::span<const Chunk> chunks = chunks_;
  const int64_t to_step = period_ * pitch_, from_step = period_ * advance_;
  const int64_t last_to = (cells - reach_) * pitch_, last_from = (cells - reach_) * advance_;
  const auto shuffled = [&](const Chunk& chunk, const char* from) __attribute__((always_inline)) {
    V bytes = load<V>(&fill) & load<V>(&chunk.fill_mask);
    for (int i = 0; i < loads; ++i)
      bytes |= pick_bytes(from, chunk.from[i], load<V>(&chunk.picks[i]));
    return bytes;
  };
  const auto write_periods = [&]<int periods>(char* to,
                                              const char* from) __attribute__((always_inline)) {
    if constexpr (held > 0) {
      // All loads come first: one that follows a store to the same offset in another page waits.
      V bytes[periods * held];
#pragma GCC unroll 8
      for (int i = 0; i < periods * held; ++i) {
        if (i % per_line == 0 || loads > 1)
          prefetch(from + i / held * from_step + ahead, local[i % held].from[0][0]);
        bytes[i] = shuffled(local[i % held], from + i / held * from_step);
      }
#pragma GCC unroll 8
      for (int i = 0; i < periods * held; ++i) {
        char* at = to + i / held * to_step + local[i % held].to;
        if (i % per_line == 0) prefetch(at, kPrefetchLead);
        store(at, bytes[i]);
      }
    } else {
      for (const Chunk& chunk : chunks) {
        prefetch(from + ahead, chunk.from[0][0]);
        prefetch(to + kPrefetchLead, chunk.to);
        store(to + chunk.to, shuffled(chunk, from));
      }
    }
  };
  constexpr int unrolled = held == 1 ? per_line : 1;
  for (int64_t row = 0; row < rows.count; ++row) {
    char* row_to = to + row * rows.result_pitch;
    const char* row_from = from + row * rows.source_pitch;
    const char* source = row_from;
    char* at = row_to;
    for (; at + (unrolled - 1) * to_step < row_to + last_to;
         at += unrolled * to_step, source += unrolled * from_step) {
      write_periods.template operator()<unrolled>(at, source);
    }
    for (; unrolled > 1 && at < row_to + last_to; at += to_step, source += from_step)
      write_periods.template operator()<1>(at, source);
    // The last period reaches to the end of the row, over the one before it.
    write_periods.template operator()<1>(row_to + last_to, row_from + last_from);
  }
}

int64_t ShuffleProgram::run(char* to, const char* from, int64_t cells, Rows rows, int64_t ahead,
                            const Fill& fill) const {
  if (cells < reach_) return 0;
  const auto choose = [&]<int lanes, int... i>(std::integer_sequence<int, i...>) {
    static constexpr std::array kByLoads = {std::array{
        &ShuffleProgram::repeat<lanes, i + 1, 0>, &ShuffleProgram::repeat<lanes, i + 1, 1>,
        &ShuffleProgram::repeat<lanes, i + 1, 2>, &ShuffleProgram::repeat<lanes, i + 1, 3>}...};
    return kByLoads[loads_ - 1][chunks_.size() <= kMaxHeld ? chunks_.size() : 0];
  };
  constexpr auto all_loads = std::make_integer_sequence<int, kMaxLoads>();
  const auto chosen =
      lanes_ > 1 ? choose.operator()<kChunkLanes>(all_loads) : choose.operator()<1>(all_loads);
  (this->*chosen)(to, from, cells, rows, ahead, load<ChunkBytes>(&fill.pattern));
  return cells - reach_ + period_;
}

}  // namespace jaxops::cpu::JAXOPS_ISA
