// How a resize is split into tasks, each a rectangle of one image's output.
#pragma once

#include "cpu/parallel.h"
#include "cpu/support/bytes.h"
#include "plans/interpolate.h"

namespace jaxops::cpu::JAXOPS_ISA {

struct OutputTile {
  int64_t image;
  ImagePlace place;
  PixelRun rows, columns;  // those that the image fills

  bool empty() const { return rows.size() == 0 || columns.size() == 0; }

  // Whether a table of the other's columns serves for this one's.
  bool has_columns_of(const OutputTile& other) const {
    const auto key = [](const OutputTile& t) {
      return std::tuple(t.columns.begin, t.columns.end, t.place.source.x2, t.place.target.x1,
                        t.place.target.x2);
    };
    return key(*this) == key(other);
  }
};

class OutputTiles {
 public:
  // The rows of a tile are a multiple of `row_group`.
  OutputTiles(const InterpolatePlan& plan, const Pool& pool, int output_bytes, int64_t row_group)
      : plan_(plan), element_bytes_(output_bytes) {
    const auto [h, w] = plan.input_sides;
    const auto [height, width] = plan.output_sides;
    const int64_t column_elements = plan.channels * ceil_div(w, width);
    panels_ = lesser(ceil_div(width * column_elements, kMostRowElements), width);
    tile_width_ = ceil_div(width, panels_);
    panels_ = ceil_div(width, tile_width_);

    const int64_t row_elements = tile_width_ * column_elements * ceil_div(h, height);
    const int64_t to_share =
        plan.batch * panels_ * height / (4 * greater<int64_t>(pool.threads, 1));
    const int64_t rows =
        clip<int64_t>(lesser(kMostElements / row_elements, to_share), 1, kMostRows);
    tile_height_ = ceil_div(rows, row_group) * row_group;
    bands_ = ceil_div(height, tile_height_);
  }

  int64_t count() const { return plan_.batch * panels_ * bands_; }

  int64_t cost() const {
    const auto [h, w] = plan_.input_sides;
    const auto [height, width] = plan_.output_sides;
    return plan_.batch * plan_.channels * (h * w + height * width) * element_bytes_;
  }

  // Writes the part of a task's rectangle that lies outside the image, and returns the rest.
  OutputTile start(int64_t task) const {
    const auto [height, width] = plan_.output_sides;
    const int64_t image = task / bands_ / panels_;
    const int64_t top = task % bands_ * tile_height_, left = task / bands_ % panels_ * tile_width_;
    const Window whole{int32_t(left), int32_t(top), int32_t(lesser(left + tile_width_, width)),
                       int32_t(lesser(top + tile_height_, height))};
    const ImagePlace place = plan_.place_of(image);
    const Window inside = (plan_.is_transpose ? place.source : place.target).within(whole);
    if (inside.area() < whole.area()) fill_around(image, whole, inside);
    return {image, place, {inside.y1, inside.y2}, {inside.x1, inside.x2}};
  }

 private:
  // Of the input or the output, whichever is larger. These bound the tables of a tile, and keep its
  // pages in cache from when the system zeroes them until they are written.
  static constexpr int64_t kMostRowElements = 1 << 15, kMostElements = 1 << 20, kMostRows = 1024;

  void fill_around(int64_t image, Window whole, Window inside) const {
    const auto [height, width] = plan_.output_sides;
    const char* values = static_cast<const char*>(plan_.values);
    const Fill fill = values ? Fill(values + image * element_bytes_, element_bytes_) : Fill();
    const int64_t pixel = plan_.channels * element_bytes_;
    for (int64_t y = whole.y1; y < whole.y2; ++y) {
      char* row = static_cast<char*>(plan_.output) + (image * height + y) * width * pixel;
      const bool crosses = inside.y1 <= y && y < inside.y2;
      fill(row + whole.x1 * pixel, ((crosses ? inside.x1 : whole.x2) - whole.x1) * pixel);
      if (crosses) fill(row + inside.x2 * pixel, (whole.x2 - inside.x2) * pixel);
    }
  }

  const InterpolatePlan& plan_;
  const int element_bytes_;
  int64_t panels_, bands_, tile_width_, tile_height_;
};

}  // namespace jaxops::cpu::JAXOPS_ISA
