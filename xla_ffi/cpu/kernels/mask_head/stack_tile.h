// Moves the values of a group of instances between a tile and the stack of masks.
#pragma once

#include <span>

#include "cpu/kernels/mask_head/mask_tile.h"

namespace jaxops::cpu::JAXOPS_ISA {

template <class T>
class StackTile {
  using Real = Sum<T>;
  using V = Vec<Real>;
  static constexpr int kColumns = kLanes<Real>;

 public:
  // `hits` are in ascending order of instance.
  StackTile(const MaskPlan& plan, int64_t image, Window tile, std::span<const Hit> hits)
      : hits_(hits),
        planar_(plan.layout == Layout::kNHW),
        columns_(tile.x2 - tile.x1),
        rows_(tile.y2 - tile.y1),
        pixel_stride_(planar_ ? 1 : plan.scene.instances),
        row_stride_(plan.scene.width * pixel_stride_),
        instance_stride_(planar_ ? plan.scene.pixels() : 1),
        corner_(static_cast<T*>(plan.masks) +
                plan.mask_offset(image, 0, int64_t(tile.y1) * plan.scene.width + tile.x1)) {}

  // Gives zeros outside the windows.
  void load(V* values) const { walk<&StackTile::load_block, &StackTile::load_one>(values); }

  // Writes over zeros, of which it may write some again.
  void store(const V* values) const {
    walk<&StackTile::store_block, &StackTile::store_one>(values);
  }

 private:
  template <auto move_block, auto move_one, class Values>
  void walk(Values* values) const {
    for (size_t i = 0; i < hits_.size();) {
      if (starts_block(i)) {
        (this->*move_block)(i, values + i * kTileRows);
        i += kColumns;
      } else {
        (this->*move_one)(hits_[i], values + i * kTileRows);
        ++i;
      }
    }
  }

  // With instances innermost, a run of them is a vector at each pixel, and a transpose away.
  bool starts_block(size_t i) const {
    return !planar_ && columns_ == kColumns && i + kColumns <= hits_.size() &&
           hits_[i + kColumns - 1].instance - hits_[i].instance == kColumns - 1;
  }

  T* row_of(const Hit& hit, int row) const {
    return corner_ + hit.instance * instance_stride_ + row * row_stride_;
  }

  void load_block(size_t first, V* values) const {
    for (int r = 0; r < kTileRows; ++r) {
      const T* from = row_of(hits_[first], std::min(r, rows_ - 1));
      V block[kColumns];
#pragma GCC unroll 16
      for (int x = 0; x < kColumns; ++x) {
        prefetch(from + x * pixel_stride_, kColumns * pixel_stride_ * sizeof(T));  // the next tile
        block[x] = load_as<Real>(from + x * pixel_stride_);
      }
      transpose<Real>(block);
#pragma GCC unroll 16
      for (int i = 0; i < kColumns; ++i)
        values[i * kTileRows + r] =
            keep(WindowLanes<Real>(hits_[first + i].window).row(r), block[i]);
    }
  }

  void store_block(size_t first, const V* values) const {
    for (int r = 0; r < rows_; ++r) {
      T* to = row_of(hits_[first], r);
      V block[kColumns];
#pragma GCC unroll 16
      for (int i = 0; i < kColumns; ++i)
        block[i] =
            keep(WindowLanes<Real>(hits_[first + i].window).row(r), values[i * kTileRows + r]);
      transpose<Real>(block);
#pragma GCC unroll 16
      for (int x = 0; x < kColumns; ++x) store_as(to + x * pixel_stride_, block[x]);
    }
  }

  void load_one(const Hit& hit, V* values) const {
    const Window window = hit.window;
    std::fill_n(values, kTileRows, V{});
    for (int r = window.y1; r < window.y2; ++r) {
      const T* from = row_of(hit, r);
      if (planar_ && columns_ == kColumns) {
        prefetch(from, kLineBytes);
        values[r] = keep(lanes_between<Real>(window.x1, window.x2), load_as<Real>(from));
      } else {
        for (int x = window.x1; x < window.x2; ++x) values[r][x] = Real(from[x * pixel_stride_]);
      }
    }
  }

  void store_one(const Hit& hit, const V* values) const {
    const Window window = hit.window;
    for (int r = window.y1; r < window.y2; ++r) {
      T* to = row_of(hit, r);
      for (int x = window.x1; x < window.x2; ++x) to[x * pixel_stride_] = T(values[r][x]);
    }
  }

  const std::span<const Hit> hits_;
  const bool planar_;
  const int columns_, rows_;
  const int64_t pixel_stride_, row_stride_, instance_stride_;
  T* const corner_;  // of the tile, in the first instance
};

}  // namespace jaxops::cpu::JAXOPS_ISA
