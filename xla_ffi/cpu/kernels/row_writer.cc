#include "cpu/kernels/row_writer.h"

#include <numeric>

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

constexpr int64_t kNoSource = ShuffleProgram::kNoSource;

// Rows up to this long are cheaper as cells of a longer row.
constexpr int64_t kShortRowBytes = 128;

// Cells this long are copied well one at a time.
constexpr int64_t kLongCellBytes = 32;

constexpr int64_t kMaxPeriodBytes = 1024;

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
  // The shortest period that is whole chunks, unless that is long: then the last chunk overlaps.
  const int64_t pitch = dilation_ * cell_bytes_, advance = axis.step * source_stride_;
  const int64_t most = std::min({kMaxPeriodBytes / pitch, axis.result_size / dilation_,
                                 axis.source_size / std::abs(axis.step)});
  int64_t cells = std::min(most, 16 / std::gcd<int64_t>(pitch, 16));
  // A period may also have to grow until it spans the 16 source bytes that one load reads.
  for (; cells > 0 && cells <= most && !program_; cells *= 2) {
    std::vector<int64_t> sources(cells * pitch, kNoSource);
    for (int64_t cell = 0; cell < cells; ++cell) {
      for (int64_t byte = 0; byte < cell_bytes_; ++byte) {
        const int64_t within = byte & (width_ - 1);
        const int64_t element = table_.empty() ? byte - within : table_[byte / width_];
        if (element != kNoSource) sources[cell * pitch + byte] = cell * advance + element + within;
      }
    }
    program_ = ShuffleProgram::compile(sources, cells * advance);
    program_cells_ = cells;
    if (cells * std::abs(advance) >= 32) break;
  }
  program_step_ = axis.step;
}

void RowWriter::write_strided(const Segment& segment, char* to, const char* from,
                              const Fill& fill) const {
  const int64_t advance = segment.step * source_stride_, pitch = dilation_ * cell_bytes_;
  // A dilated segment ends on a cell, without the gap that follows each of the others.
  const int64_t cells = dilation_ == 1 ? segment.count : segment.count / dilation_;
  if (program_ && segment.step == program_step_ && cells >= program_cells_) {
    const int64_t periods = cells / program_cells_, last = cells - program_cells_;
    program_->run(to, from, periods, fill);
    if (periods * program_cells_ < cells) {
      program_->run(to + last * pitch, from + last * advance, 1, fill);
    }
  } else {
    if (dilation_ > 1) fill(to, cells * pitch);
    write_cells(cells, advance, pitch, to, from, fill);
  }
  if (dilation_ > 1) write_cells(1, 0, 0, to + cells * pitch, from + cells * advance, fill);
}

void RowWriter::write_cells(int64_t cells, int64_t advance, int64_t pitch, char* to,
                            const char* from, const Fill& fill) const {
  const int64_t bytes = cell_bytes_;
  if (!table_.empty()) {
    visit_width(width_, [&, table = std::span(table_)]<class Element>(Element) {
      const Element filler = load<Element>(&fill.pattern);
      for (int64_t cell = 0; cell < cells; ++cell) {
        for (size_t i = 0; i < table.size(); ++i) {
          store(to + cell * pitch + i * sizeof(Element),
                table[i] == kNoSource ? filler : load<Element>(from + cell * advance + table[i]));
        }
      }
    });
  } else if (bytes <= 16 && std::has_single_bit(uint64_t(bytes))) {
    visit_width(bytes, [=]<class Cell>(Cell) {
#pragma GCC unroll 4
      for (int64_t cell = 0; cell < cells; ++cell) {
        store(to + cell * pitch, load<Cell>(from + cell * advance));
      }
    });
  } else {
    for (int64_t cell = 0; cell < cells; ++cell) {
      copy_bytes(to + cell * pitch, from + cell * advance, bytes);
    }
  }
}

}  // namespace jaxops::cpu::JAXOPS_ISA
