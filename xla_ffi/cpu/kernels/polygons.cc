// Fills polygons. The edges of an outline flip one bit for each row that they cross, and the set
// bits of a row, taken in pairs, are then the spans to fill. So nothing is sorted.
#include <optional>
#include <span>

#include "cpu/kernels.h"
#include "cpu/support/run_encoder.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

using Vertices = std::span<const Vertex>;

// The rows of a task, which is then in the cache from its zeroing to its last span.
int32_t band_rows(const Canvas& canvas) {
  if (canvas.output == MaskOutput::kRunLengths) return greater(canvas.height, 1);
  return canvas.output == MaskOutput::kLabels ? 64 : 256;
}

int64_t band_count(const Canvas& canvas) {
  return ceil_div(greater(canvas.height, 1), band_rows(canvas));
}

// Sets the pixels [x1, x2) of a row, in which the first pixel of a byte is its highest bit.
JAXOPS_INLINE void set_bits(char* row, int32_t x1, int32_t x2, const Fill& full_bytes) {
  const int32_t first = x1 / 8, last = (x2 - 1) / 8;
  const char head = 0xff >> x1 % 8, tail = 0xff00 >> ((x2 - 1) % 8 + 1);
  if (first == last) return void(row[first] |= head & tail);
  row[first] |= head, row[last] |= tail;
  full_bytes(row + first + 1, last - first - 1);
}

class PolygonFiller {
 public:
  explicit PolygonFiller(const PolygonsPlan& plan) : plan_(plan), canvas_(plan.canvas) {
    if (canvas_.output == MaskOutput::kRunLengths) encoder_.emplace(canvas_);
  }

  // A band of rows of one plane of the result: an instance's, or an image's labels.
  void run(int64_t task) {
    if (encoder_) return encode(task);
    const int64_t bands = band_count(canvas_), plane = task / bands, pitch = canvas_.row_bytes();
    const int32_t top = task % bands * band_rows(canvas_);
    const Window band{0, top, canvas_.width, lesser(top + band_rows(canvas_), canvas_.height)};
    char* pixels = static_cast<char*>(canvas_.pixels) + plane * canvas_.height * pitch;
    zero_bytes(pixels + top * pitch, (band.y2 - top) * pitch);

    if (canvas_.output == MaskOutput::kBool) {
      for_each_span(plane, band, [&](int32_t y, int32_t x1, int32_t x2) {
        ones_(pixels + y * pitch + x1, x2 - x1);
      });
    } else if (canvas_.output == MaskOutput::kPacked) {
      for_each_span(plane, band, [&](int32_t y, int32_t x1, int32_t x2) {
        set_bits(pixels + y * pitch, x1, x2, full_bytes_);
      });
    } else {
      // The lowest instance is drawn last, and so wins.
      for (int32_t label = canvas_.instances; label > 0; --label) {
        for_each_span(plane * canvas_.instances + label - 1, band,
                      [&](int32_t y, int32_t x1, int32_t x2) {
                        int32_t* row = reinterpret_cast<int32_t*>(pixels + y * pitch);
                        std::fill(row + x1, row + x2, label);
                      });
      }
    }
  }

 private:
  Vertices vertices_of(int64_t instance) const {
    return {plan_.vertices + instance * plan_.slots, size_t(plan_.slots)};
  }

  // Draws only the instance's box, which the encoder then reads.
  void encode(int64_t instance) {
    Extent extent;
    for (const Vertex vertex : vertices_of(instance)) {
      if (vertex.is_finite()) extent.add(vertex);
    }
    const Window box = extent.pixels({0, 0, canvas_.width, canvas_.height});
    encoder_->begin(box);
    if (!box.empty()) {
      flags_.assign(box.area(), 0);
      const auto row = [&](int32_t y) { return &flags_[int64_t(y - box.y1) * (box.x2 - box.x1)]; };
      for_each_span(instance, box, [&](int32_t y, int32_t x1, int32_t x2) {
        ones_(reinterpret_cast<char*>(row(y)) + (x1 - box.x1), x2 - x1);
      });
      for (int32_t y = box.y1; y < box.y2; ++y) encoder_->add_row(y, row(y));
    }
    encoder_->finish(instance);
  }

  // Calls `fill(y, x1, x2)` for spans inside `bounds`. Those of different outlines may overlap.
  template <class FillSpan>
  void for_each_span(int64_t instance, Window bounds, FillSpan fill) {
    const Vertices all = vertices_of(instance);
    for (size_t begin = 0, end; begin < all.size(); begin = end + 1) {
      Extent extent;
      for (end = begin; end < all.size() && all[end].is_finite(); ++end) extent.add(all[end]);
      if (end - begin < 3) continue;
      const Window area = extent.pixels(bounds);
      if (area.empty()) continue;
      flip_crossings(all.subspan(begin, end - begin), area);
      take_spans(area, fill);
    }
  }

  // A row has a bit for each column of the area, and one for the crossings beyond them.
  static int64_t row_words(Window area) { return (area.x2 - area.x1) / 64 + 1; }

  void flip_crossings(Vertices outline, Window area) {
    const int64_t words = row_words(area);
    flips_.resize(greater<size_t>(flips_.size(), words * (area.y2 - area.y1)));
    Vertex before = outline.back();
    for (const Vertex vertex : outline) {
      const Edge edge(std::exchange(before, vertex), vertex);
      const int32_t first = edge.first_row(area), end = edge.end_row(area);
      if (first == end) continue;
      const double slope = edge.slope();
      uint64_t* row = &flips_[(first - area.y1) * words];
      for (int32_t y = first; y < end; ++y, row += words) {
        const uint32_t x = edge.first_flipped(y, slope, area) - area.x1;
        row[x / 64] ^= uint64_t{1} << x % 64;
      }
    }
  }

  // Leaves `flips_` all zeros again.
  template <class FillSpan>
  void take_spans(Window area, FillSpan fill) {
    uint64_t* word = flips_.data();
    for (int32_t y = area.y1; y < area.y2; ++y) {
      int32_t start = -1;
      for (int32_t left = area.x1; left <= area.x2; left += 64) {
        for (uint64_t bits = std::exchange(*word++, 0); bits; bits &= bits - 1) {
          const int32_t x = left + std::countr_zero(bits);
          start < 0 ? void(start = x) : fill(y, std::exchange(start, -1), x);
        }
      }
    }
  }

  const PolygonsPlan& plan_;
  const Canvas& canvas_;
  const Fill ones_{"\x01", 1}, full_bytes_{"\xff", 1};
  std::vector<uint64_t> flips_;
  std::optional<RunEncoder> encoder_;
  std::vector<uint8_t> flags_;
};

}  // namespace

void run(const PolygonsPlan& plan, const Pool& pool) {
  const Canvas& canvas = plan.canvas;
  if (canvas.output != MaskOutput::kRunLengths && canvas.pixel_bytes == 0) return;
  const int64_t instances = canvas.batch * canvas.instances;
  const int64_t planes = canvas.output == MaskOutput::kLabels ? canvas.batch : instances;
  // An edge takes about as long as moving this many bytes.
  constexpr int64_t kEdgeCost = 256;
  const int64_t cost =
      planes * canvas.height * canvas.row_bytes() + instances * plan.slots * kEdgeCost;
  parallel_tasks<PolygonFiller>(pool, planes * band_count(canvas), cost, plan);
}

}  // namespace jaxops::cpu::JAXOPS_ISA
