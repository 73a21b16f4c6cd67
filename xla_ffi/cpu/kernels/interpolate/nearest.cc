// A row that reads the same source row as the one above it is a copy of that one. Other rows are
// gathered: by byte shuffles where small pixels lie close together, and otherwise pixel by pixel.
#include "cpu/kernels/interpolate/nearest.h"

#include "cpu/kernels/interpolate/tiles.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

class NearestWorker {
 public:
  NearestWorker(const InterpolatePlan& plan, const OutputTiles& tiles)
      : plan_(plan), tiles_(tiles), pixel_(plan.channels * element_bytes(plan.dtype)) {}

  void run(int64_t task) {
    const OutputTile tile = tiles_.start(task);
    if (tile.empty()) return;
    if (!tile.has_columns_of(tabulated_)) tabulate(tile);
    const LineSums rows = plan_.sums_along(plan_.kRows, tile.place);
    const auto [h, w] = plan_.input_sides;
    const auto [height, width] = plan_.output_sides;
    const char* image = static_cast<const char*>(plan_.input) + tile.image * h * w * pixel_;
    char* to = static_cast<char*>(plan_.output) +
               ((tile.image * height + tile.rows.begin) * width + tile.columns.begin) * pixel_;
    for (int64_t y = tile.rows.begin, above = -1; y < tile.rows.end; ++y, to += width * pixel_) {
      const int64_t source = rows.taps_of(y - rows.lines.begin).begin;
      if (source == above) {
        copy_rows(to, to - width * pixel_, tile.columns.size() * pixel_, {}, 0);
      } else {
        gather(to, image + source * w * pixel_);
      }
      above = source;
    }
  }

 private:
  // Sixteen bytes of a row, as picks from sixteen consecutive bytes of the source.
  struct Shuffle {
    Bytes16 picks;
    int64_t to, from;
  };

  void tabulate(const OutputTile& tile) {
    tabulated_ = tile;
    const LineSums columns = plan_.sums_along(plan_.kColumns, tile.place);
    offsets_.clear();
    for (int64_t x = tile.columns.begin; x < tile.columns.end; ++x) {
      offsets_.push_back(columns.taps_of(x - columns.lines.begin).begin * pixel_);
    }
    shuffles_.clear();
    const int64_t source_bytes = columns.taps.end * pixel_, bytes = tile.columns.size() * pixel_;
    if (pixel_ >= 8 || lesser(source_bytes, bytes) < 16) return;
    for (int64_t at = 0; at < bytes; at += 16) {
      Shuffle shuffle{.picks = {}, .to = lesser(at, bytes - 16), .from = 0};
      shuffle.from = lesser(offsets_[shuffle.to / pixel_], source_bytes - 16);
      for (int b = 0; b < 16; ++b) {
        const int64_t byte = shuffle.to + b;
        const int64_t pick = offsets_[byte / pixel_] + byte % pixel_ - shuffle.from;
        if (pick >= 16) return shuffles_.clear();
        shuffle.picks[b] = pick;
      }
      shuffles_.push_back(shuffle);
    }
  }

  void gather(char* to, const char* from) const {
    if (!shuffles_.empty()) {
      for (const Shuffle& s : shuffles_) {
        store(to + s.to, pick_bytes(from, &s.from, s.picks));
      }
      return;
    }
    // The size of a pixel is looked at once for the whole row.
    const int64_t *offsets = offsets_.data(), pixel = pixel_;
    cover_rows(pixel, std::ssize(offsets_),
               [=](int64_t x, int64_t at, auto piece, bool) __attribute__((always_inline)) {
                 store(to + x * pixel + at, load<decltype(piece)>(from + offsets[x] + at));
               });
  }

  const InterpolatePlan& plan_;
  const OutputTiles& tiles_;
  const int64_t pixel_;  // in bytes
  OutputTile tabulated_{};
  std::vector<int64_t> offsets_;
  std::vector<Shuffle> shuffles_;
};

}  // namespace

void copy_nearest(const InterpolatePlan& plan, const Pool& pool) {
  const OutputTiles tiles(plan, pool, element_bytes(plan.dtype), 1);
  parallel_tasks<NearestWorker>(pool, tiles.count(), tiles.cost(), plan, tiles);
}

}  // namespace jaxops::cpu::JAXOPS_ISA
