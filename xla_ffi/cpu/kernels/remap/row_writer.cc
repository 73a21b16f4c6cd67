#include "cpu/kernels/remap/row_writer.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

constexpr int64_t kNoSource = ShuffleProgram::kNoSource;

// Rows up to this long are cheaper as cells of a longer row.
constexpr int64_t kShortRowBytes = 64;

// Cells this long are copied well one at a time.
constexpr int64_t kLongCellBytes = 32;

// Fewer elements are copied one by one in less time than a program takes to compile.
constexpr int64_t kFewElements = 512;

constexpr int64_t kMaxPeriodBytes = 1024;

}  // namespace

RowWriter::RowWriter(const RemapPlan& plan)
    : element_bytes_(plan.element_bytes),
      row_axis_(plan.map.axes.size() - 1),
      cell_bytes_(plan.map.cell * plan.element_bytes) {
  const IndexMap& map = plan.map;
  while (row_axis_ > map.example_rank && !map.axes[row_axis_].starts &&
         map.axes[row_axis_].result_size * cell_bytes_ <= kShortRowBytes) {
    absorb_axis(map.axes[row_axis_--], map.mode);
  }
  const Axis& axis = map.axes[row_axis_];
  source_stride_ = axis.source_stride * element_bytes_;
  dilation_ = axis.dilation;
  const bool copies_well =
      table_.empty() && ((axis.step == 1 && dilation_ == 1) || cell_bytes_ >= kLongCellBytes);
  if (!copies_well && map.result_count >= kFewElements &&
      dilation_ <= kMaxPeriodBytes / cell_bytes_)
    compile_program(axis);
}

void RowWriter::absorb_axis(const Axis& axis, Mode mode) {
  if (table_.empty()) {
    for (int64_t offset = 0; offset < cell_bytes_; offset += element_bytes_)
      table_.push_back(offset);
  }
  std::vector<int64_t> table;
  for (int64_t at = 0; at < axis.result_size; ++at) {
    const int64_t index = segment_at(axis, mode, axis.start, at).source;
    for (int64_t inner : table_) {
      const bool filled = index == kFill || inner == kNoSource;
      table.push_back(filled ? kNoSource : index * axis.source_stride * element_bytes_ + inner);
    }
  }
  table_ = std::move(table);
  cell_bytes_ *= axis.result_size;
}

void RowWriter::compile_program(const Axis& axis) {
  const int64_t pitch = dilation_ * cell_bytes_;
  ShuffleProgram::Pattern pattern{std::vector(pitch, kNoSource), axis.step * source_stride_};
  for (int64_t byte = 0; byte < cell_bytes_; ++byte) {
    const int64_t within = byte & (element_bytes_ - 1);
    const int64_t element = table_.empty() ? byte - within : table_[byte / element_bytes_];
    if (element != kNoSource) pattern.sources[byte] = element + within;
  }
  program_ = ShuffleProgram::compile(
      pattern, std::min({kMaxPeriodBytes / pitch, axis.result_size / dilation_,
                         axis.source_size / std::abs(axis.step)}));
  program_step_ = axis.step;
}

void RowWriter::write(const Segment& segment, Rows rows, char* to, const char* from,
                      const Fill& fill) const {
  const int64_t bytes = segment.count * cell_bytes_;
  to += segment.result * cell_bytes_;
  if (segment.source == kFill) return fill(to, bytes, rows);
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
  const int64_t done = program_ && segment.step == program_step_
                           ? program_->run(to, from, cells, rows, ahead, fill)
                           : 0;
  to += done * pitch, from += done * advance;
  const int64_t left = cells - done, gap = pitch - cell_bytes_;
  // The longer of the two loops goes inside.
  if (left < rows.count && done > 0) {
    for (int64_t i = 0; i < left; ++i)
      write_cells(rows, gap, ahead, to + i * pitch, from + i * advance, fill);
  } else {
    for (int64_t row = 0; left > 0 && row < rows.count; ++row) {
      write_cells({left, pitch, advance}, gap, ahead, to + row * rows.result_pitch,
                  from + row * rows.source_pitch, fill);
    }
  }
  if (dilation_ > 1) write_cells(rows, 0, ahead, to + left * pitch, from + left * advance, fill);
}

void RowWriter::write_cells(Rows cells, int64_t gap, int64_t ahead, char* to, const char* from,
                            const Fill& fill) const {
  if (table_.empty() && gap == 0) return copy_rows(to, from, cell_bytes_, cells, ahead);
  if (table_.empty() && cell_bytes_ >= kLongCellBytes) {
    for (int64_t cell = 0, bytes = cell_bytes_; cell < cells.count;
         ++cell, to += cells.result_pitch) {
      copy_rows(to, from + cell * cells.source_pitch, bytes, {}, ahead);
      fill(to + bytes, gap);
    }
    return;
  }
  fill(to + cell_bytes_, gap, cells);
  if (table_.empty()) return copy_rows(to, from, cell_bytes_, cells, ahead);
  visit_element(element_bytes_, [&, table = std::span(table_)]<class Element>(Element) {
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
