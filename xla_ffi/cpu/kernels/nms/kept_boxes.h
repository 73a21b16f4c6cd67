// The boxes of one class that suppression has kept, and the test of a candidate against them.
#pragma once

#include <cmath>
#include <memory>
#include <optional>

#include "cpu/support/lane_tests.h"
#include "plans/nms.h"

namespace jaxops::cpu::JAXOPS_ISA {

// Boxes that are tested a vector at a time, in the order in which they came.
template <class Real>
class BoxList {
  using V = Vec<Real>;
  static constexpr int lanes = kLanes<Real>;

 public:
  int64_t size() const { return count_; }

  Box<Real> operator[](int64_t i) const {
    const Box<V>& some = vectors_[i / lanes];
    const int lane = i % lanes;
    return {some.x1[lane], some.y1[lane], some.x2[lane], some.y2[lane], some.area[lane]};
  }

  // Unused lanes hold an empty box. That suppresses only at a negative threshold, where all do.
  JAXOPS_INLINE bool suppress(const Box<Real>& box, Real threshold) const {
    const Box<V> all{splat(box.x1), splat(box.y1), splat(box.x2), splat(box.y2), splat(box.area)};
    for (const Box<V>& kept : vectors_) {
      if (any(iou<Real>(kept, all) > threshold)) return true;
    }
    return false;
  }

  void add(const Box<Real>& box) {
    const int lane = count_++ % lanes;
    Box<V>& last = lane ? vectors_.back() : vectors_.emplace_back();
    last.x1[lane] = box.x1, last.y1[lane] = box.y1, last.x2[lane] = box.x2, last.y2[lane] = box.y2;
    last.area[lane] = box.area;
  }

 private:
  std::vector<Box<V>> vectors_;
  int64_t count_ = 0;
};

// Lists each box in every cell that it touches. Only boxes that overlap can suppress each other,
// and those share a point. The point lies in a cell of both, since a greater coordinate never has
// an earlier cell. So the cells' sizes change the time, but never the answer.
template <class Real>
class BoxGrid {
 public:
  explicit BoxGrid(const BoxList<Real>& boxes)
      : x_(boxes, &Box<Real>::x1, &Box<Real>::x2), y_(boxes, &Box<Real>::y1, &Box<Real>::y2) {
    // With fewer boxes to a cell, most lanes of its vector would be empty.
    const double most = double(boxes.size()) / kBoxesInACell;
    const double excess = std::sqrt(greater(x_.cells * double(y_.cells) / most, 1.0));
    x_.coarsen(excess, most), y_.coarsen(x_.cells * double(y_.cells) / most, most);
    cells_.resize(x_.cells * int64_t{y_.cells});
    for (int64_t i = 0; i < boxes.size(); ++i) add(boxes[i]);
  }

  void add(const Box<Real>& box) {
    const Block block = block_of(box);
    if (block.cells() > kMostCells) return large_.add(box);
    for (int64_t y = block.top; y <= block.bottom; ++y) {
      for (int64_t x = block.left; x <= block.right; ++x) cells_[y * x_.cells + x].add(box);
    }
  }

  // Gives no answer for a box so large that testing it against `count` boxes would be quicker.
  std::optional<bool> suppress(const Box<Real>& box, Real threshold, int64_t count) const {
    const Block block = block_of(box);
    if (block.cells() * kLanes<Real> > count) return std::nullopt;
    for (int64_t y = block.top; y <= block.bottom; ++y) {
      for (int64_t x = block.left; x <= block.right; ++x) {
        if (cells_[y * x_.cells + x].suppress(box, threshold)) return true;
      }
    }
    return large_.suppress(box, threshold);
  }

 private:
  static constexpr int kBoxesInACell = 4, kMostCells = 16, kSampled = 255;

  // Cells at least twice as wide as the median box. They leave out the farthest few boxes, which
  // the outer cells take in, so that a stray box does not stretch them.
  struct Axis {
    Real origin, extent, scale = 0;
    int32_t cells;

    Axis(const BoxList<Real>& boxes, Real Box<Real>::* low, Real Box<Real>::* high) {
      Real starts[kSampled], sides[kSampled];
      for (int i = 0; i < kSampled; ++i) {
        const Box<Real> box = boxes[i * boxes.size() / kSampled];
        starts[i] = box.*low, sides[i] = greater(box.*high - box.*low, Real(0));
      }
      const auto ranked = [](Real(&values)[kSampled], int rank) {
        return std::nth_element(values, values + rank, values + kSampled), values[rank];
      };
      origin = ranked(starts, 2), extent = ranked(starts, kSampled - 3) - origin;
      cells = 1 + index_below(extent / (2 * ranked(sides, kSampled / 2)), 1 << 20);
    }

    void coarsen(double factor, double most) {
      cells = int32_t(clip(cells / greater(factor, 1.0), 1.0, most));
      scale = cells / extent;
    }

    int32_t cell_of(Real coordinate) const {
      return index_below((coordinate - origin) * scale, cells);
    }

    // An extent of zero or infinity leads to infinities and NaNs, which keep their order here.
    static int32_t index_below(Real place, int32_t count) {
      return place > 0 ? int32_t(lesser(place, Real(count - 1))) : 0;
    }
  };

  struct Block {
    int64_t left, top, right, bottom;

    int64_t cells() const { return (right - left + 1) * (bottom - top + 1); }
  };

  Block block_of(const Box<Real>& box) const {
    return {x_.cell_of(box.x1), y_.cell_of(box.y1), x_.cell_of(box.x2), y_.cell_of(box.y2)};
  }

  Axis x_, y_;
  std::vector<BoxList<Real>> cells_;
  BoxList<Real> large_;  // which touch too many cells, and are tested against every candidate
};

// A few boxes are only a list. Many get a grid too, so that the time follows the pairs that touch.
// At a negative threshold boxes need not touch, but then only one is ever kept.
template <class Real>
class KeptBoxes {
 public:
  JAXOPS_INLINE bool suppress(const Box<Real>& box, Real threshold) const {
    if (grid_) {
      if (const auto found = grid_->suppress(box, threshold, all_.size())) return *found;
    }
    return all_.suppress(box, threshold);
  }

  void add(const Box<Real>& box) {
    all_.add(box);
    if (all_.size() == next_grid_) {
      grid_ = std::make_unique<BoxGrid<Real>>(all_), next_grid_ *= 4;
    } else if (grid_) {
      grid_->add(box);
    }
  }

 private:
  BoxList<Real> all_;
  std::unique_ptr<BoxGrid<Real>> grid_;
  int64_t next_grid_ = 64 * kLanes<Real>;  // the size at which a finer grid replaces it
};

}  // namespace jaxops::cpu::JAXOPS_ISA
