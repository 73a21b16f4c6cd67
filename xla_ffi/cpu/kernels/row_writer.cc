#include "cpu/kernels/row_writer.h"

#include <numeric>

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

constexpr int64_t kNoSource = ShuffleProgram::kNoSource, kChunkBytes = ShuffleProgram::kChunkBytes;

// Rows up to this long are cheaper as cells of a longer row.
constexpr int64_t kShortRowBytes = 64;

// Cells this long are copied well one at a time.
constexpr int64_t kLongCellBytes = 32;

constexpr int64_t kMaxPeriodBytes = 1024;

// Where the source will be read a little later: some rows on, or further along a long run. The
// processor's own prefetcher stops at each 4 KiB page, and loses track when rows are skipped.
int64_t prefetch_distance(int64_t pitch, int64_t run) {
  if (pitch == 0 || std::abs(run) > 4 * kPrefetchLead)
    return run < 0 ? -kPrefetchLead : kPrefetchLead;
  return pitch * ceil_div(kPrefetchLead, std::max<int64_t>(std::abs(run), kLineBytes));
}

}  // namespace

RowWriter::RowWriter(const RemapPlan& plan)
    : width_(plan.width),
      row_axis_(plan.map.axes.size() - 1),
      cell_bytes_(plan.map.cell * plan.width) {
  const IndexMap& map = plan.map;
  while (row_axis_ > map.example_rank && !map.axes[row_axis_].starts &&
         map.axes[row_axis_].result_size * cell_bytes_ <= kShortRowBytes) {
    absorb_axis(map.axes[row_axis_--], map.mode);
  }
  const Axis& axis = map.axes[row_axis_];
  source_stride_ = axis.source_stride * width_;
  dilation_ = axis.dilation;
  const bool copies_well =
      table_.empty() && ((axis.step == 1 && dilation_ == 1) || cell_bytes_ >= kLongCellBytes);
  if (!copies_well && dilation_ <= kMaxPeriodBytes / cell_bytes_) compile_program(axis);
}

void RowWriter::absorb_axis(const Axis& axis, Mode mode) {
  if (table_.empty()) {
    for (int64_t offset = 0; offset < cell_bytes_; offset += width_) table_.push_back(offset);
  }
  std::vector<int64_t> table;
  for (int64_t at = 0; at < axis.result_size; ++at) {
    const int64_t index = segment_at(axis, mode, axis.start, at).source;
    for (int64_t inner : table_) {
      const bool filled = index == kFill || inner == kNoSource;
      table.push_back(filled ? kNoSource : index * axis.source_stride * width_ + inner);
    }
  }
  table_ = std::move(table);
  cell_bytes_ *= axis.result_size;
}

void RowWriter::compile_program(const Axis& axis) {
  const int64_t pitch = dilation_ * cell_bytes_, advance = axis.step * source_stride_;
  const int64_t most = std::min({kMaxPeriodBytes / pitch, axis.result_size / dilation_,
                                 axis.source_size / std::abs(axis.step)});
  // Short cells make one chunk, which may reach into the next period, and then a row is written
  // in order. Longer ones make the shortest period that is whole chunks, if that is not too long.
  const int64_t period = pitch <= kChunkBytes
                             ? kChunkBytes / pitch
                             : std::min(most, kChunkBytes / std::gcd(pitch, kChunkBytes));
  // The cells may also have to grow until they span the 16 source bytes that one load reads.
  for (int64_t cells = std::max(period, ceil_div(kChunkBytes, pitch));
       period > 0 && cells <= most && !program_; cells *= 2) {
    std::vector<int64_t> sources(cells * pitch, kNoSource);
    for (int64_t cell = 0; cell < cells; ++cell) {
      for (int64_t byte = 0; byte < cell_bytes_; ++byte) {
        const int64_t within = byte & (width_ - 1);
        const int64_t element = table_.empty() ? byte - within : table_[byte / width_];
        if (element != kNoSource) sources[cell * pitch + byte] = cell * advance + element + within;
      }
    }
    program_ = ShuffleProgram::compile(sources, cells, period, advance);
    if (cells * std::abs(advance) >= 32) break;
  }
  program_step_ = axis.step;
}

void RowWriter::write(const Segment& segment, Rows rows, char* to, const char* from,
                      const Fill& fill) const {
  const int64_t bytes = segment.count * cell_bytes_;
  to += segment.result * cell_bytes_;
  if (segment.source == kFill) {
    const Bytes pattern = fill.pattern;
    return cover_rows(bytes, rows.count,
                      [=](int64_t row, int64_t at, auto piece) __attribute__((always_inline)) {
                        store(to + row * rows.result_pitch + at, load<decltype(piece)>(&pattern));
                      });
  }
  from += segment.source * source_stride_;
  const int64_t ahead = prefetch_distance(
      rows.source_pitch, segment.count * segment.step * source_stride_ / dilation_);
  if (table_.empty() && (segment.count == 1 || (segment.step == 1 && dilation_ == 1))) {
    return copy_rows(to, from, bytes, rows, ahead);
  }
  write_strided(segment, rows, ahead, to, from, fill);
}

void RowWriter::write_strided(const Segment& segment, Rows rows, int64_t ahead, char* to,
                              const char* from, const Fill& fill) const {
  const int64_t advance = segment.step * source_stride_, pitch = dilation_ * cell_bytes_;
  // A dilated segment ends on a cell, without the gap that follows each of the others.
  const int64_t cells = dilation_ == 1 ? segment.count : segment.count / dilation_;
  if (program_ && segment.step == program_step_ && cells >= program_->least_cells()) {
    program_->run(to, from, cells, rows, ahead, fill);
  } else {
    for (int64_t row = 0; row < rows.count; ++row) {
      char* first = to + row * rows.result_pitch;
      if (dilation_ > 1) fill(first, cells * pitch);
      write_cells({cells, pitch, advance}, first, from + row * rows.source_pitch, fill);
    }
  }
  if (dilation_ > 1) write_cells(rows, to + cells * pitch, from + cells * advance, fill);
}

void RowWriter::write_cells(Rows cells, char* to, const char* from, const Fill& fill) const {
  if (table_.empty()) return copy_rows(to, from, cell_bytes_, cells, kPrefetchLead);
  visit_width(width_, [&, table = std::span(table_)]<class Element>(Element) {
    const Element filler = load<Element>(&fill.pattern);
    for (int64_t cell = 0; cell < cells.count; ++cell) {
      for (size_t i = 0; i < table.size(); ++i) {
        store(to + cell * cells.result_pitch + i * sizeof(Element),
              table[i] == kNoSource ? filler
                                    : load<Element>(from + cell * cells.source_pitch + table[i]));
      }
    }
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
