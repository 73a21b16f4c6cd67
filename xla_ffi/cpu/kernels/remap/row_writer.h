// Writes the innermost loop of a remap: a segment of cells along the row axis.
#pragma once

#include "cpu/support/segments.h"
#include "cpu/support/shuffle_program.h"
#include "plans/remap.h"

namespace jaxops::cpu::JAXOPS_ISA {

// A cell is the trailing axes that the map leaves alone. Where the axes before them are too short
// to make a worthwhile row, those join the cell, which a table of offsets then describes.
class RowWriter {
 public:
  explicit RowWriter(const RemapPlan& plan);

  int row_axis() const { return row_axis_; }
  int64_t cell_bytes() const { return cell_bytes_; }

  // Writes one segment of each of `rows`. `from` points at the first row's first source cell.
  void write(const Segment& segment, Rows rows, char* to, const char* from, const Fill& fill) const;

 private:
  void absorb_axis(const Axis& axis, Mode mode);
  void compile_program(const Axis& axis);
  void write_strided(const Segment& segment, Rows rows, int64_t ahead, char* to, const char* from,
                     const Fill& fill) const;
  // Each cell is followed by `gap` bytes of the fill.
  void write_cells(Rows cells, int64_t gap, int64_t ahead, char* to, const char* from,
                   const Fill& fill) const;

  int element_bytes_, row_axis_;
  int64_t cell_bytes_, source_stride_, dilation_;
  std::vector<int64_t> table_;  // source byte offsets of a cell's elements; empty if contiguous

  std::optional<ShuffleProgram> program_;
  int64_t program_step_ = 0;
};

}  // namespace jaxops::cpu::JAXOPS_ISA
