// The transpose of pooling. A task is one tile of one map, which sums the boxes that reach it in
// their order, and is then written once. No sum depends on where the tiles' edges are.
#include "cpu/kernels.h"
#include "cpu/kernels/roi_align/pixel_blender.h"
#include "cpu/kernels/roi_align/resampler.h"
#include "cpu/support/bytes.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

// A tile's sums stay in the second-level cache, beside the bins that it reads.
constexpr int64_t kTileBytes = 256 << 10;

struct Tile {
  int64_t map;  // of its level, counted through the batch
  int level;
  Window window;
  std::vector<int64_t> boxes;
};

// Tiles are as near to square as the widest map allows, since a box's weights are worked out
// again for each that it reaches. Small maps are still cut into enough for every thread.
template <class Real>
std::pair<int32_t, int32_t> tile_sides(const RoiPlan& plan, const Pool& pool) {
  int64_t widest = 1, all_rows = 0;
  for (int level = 0; level < plan.level_count; ++level) {
    widest = greater<int64_t>(widest, plan.levels[level].width);
    all_rows += plan.levels[level].width ? plan.batch * plan.stack * plan.levels[level].height : 0;
  }
  const int64_t pixels = ceil_div(kTileBytes, plan.channels * sizeof(Real));
  const int64_t across = ceil_div(widest, int64_t(2 * std::sqrt(pixels)));
  const int64_t columns = ceil_div(widest, across);
  const int64_t shared =
      ceil_div(all_rows, ceil_div(4 * greater<int64_t>(pool.threads, 1), across));
  return {clip<int64_t>(pixels / columns, 1, greater<int64_t>(shared, 8)), columns};
}

// Along one axis, which of the bands of `side` pixels that meet [low, high) the box may read.
template <class Real>
void list_bands(const RoiPlan& plan, int64_t box, int axis, int32_t low, int32_t high, int32_t side,
                std::vector<int32_t>& bands) {
  bands.clear();
  for (int32_t band = low / side; band * side < high; ++band) {
    if (!plan.skips<Real>(box, axis, band * side, (band + 1) * side)) bands.push_back(band);
  }
}

template <class Real>
std::vector<Tile> binned_tiles(const RoiPlan& plan, const Pool& pool) {
  const auto [rows, columns] = tile_sides<Real>(plan, pool);
  std::vector<Tile> tiles;
  std::vector<int32_t> tile_rows, tile_columns;
  for (int64_t image = 0; image < plan.batch; ++image) {
    int64_t first_tile[kMaxLevels];
    for (int level = 0; level < plan.level_count; ++level) {
      const RoiLevel& map = plan.levels[level];
      first_tile[level] = tiles.size();
      for (int64_t place = 0; place < plan.stack && map.width && map.height; ++place) {
        for (int32_t y = 0; y < map.height; y += rows) {
          for (int32_t x = 0; x < map.width; x += columns) {
            const Window window{x, y, lesser(x + columns, map.width), lesser(y + rows, map.height)};
            tiles.push_back({image * plan.stack + place, level, window, {}});
          }
        }
      }
    }
    for (int64_t box = image * plan.count; box < (image + 1) * plan.count; ++box) {
      const int level = plan.level_of<Real>(box);
      const Window reach = level < 0 ? Window{} : plan.reach<Real>(box, plan.levels[level]);
      if (reach.empty()) continue;
      const int64_t across = ceil_div(plan.levels[level].width, columns);
      const int64_t down = ceil_div(plan.levels[level].height, rows);
      Tile* own = &tiles[first_tile[level] + plan.place_in_stack(box) * down * across];
      list_bands<Real>(plan, box, 1, reach.y1, reach.y2, rows, tile_rows);
      list_bands<Real>(plan, box, 0, reach.x1, reach.x2, columns, tile_columns);
      for (const int32_t y : tile_rows) {
        for (const int32_t x : tile_columns) own[y * across + x].boxes.push_back(box);
      }
    }
  }
  return tiles;
}

template <class T>
class BinScatterer {
 public:
  using Real = Sum<T>;

  BinScatterer(const RoiPlan& plan, const std::vector<Tile>& tiles)
      : plan_(plan), tiles_(tiles), resampler_(plan.channels), blender_(plan.channels) {}

  void run(int64_t task) {
    const Tile& tile = tiles_[task];
    const RoiLevel& map = plan_.levels[tile.level];
    const auto [x1, y1, x2, y2] = tile.window;
    const int64_t length = (x2 - x1) * plan_.channels;
    pitch_ = ceil_div(length, lanes) + 1;  // whole vectors are added at any offset
    if (!tile.boxes.empty()) {
      sums_.resize(greater<size_t>(sums_.size(), (y2 - y1) * pitch_));
      zero_bytes(sums_.data(), (y2 - y1) * pitch_ * kVectorBytes);
    }
    for (size_t i = 0; i < tile.boxes.size(); ++i) {
      const int64_t box = tile.boxes[i];
      if (i + kBoxesAhead < tile.boxes.size()) prefetch_bins(tile.boxes[i + kBoxesAhead]);
      const bool is_sparse = plan_.is_sparse<Real>(box, 0) || plan_.is_sparse<Real>(box, 1);
      is_sparse ? add_tap_by_tap(box, map, tile.window) : add(box, map, tile.window);
    }
    for (int64_t y = y1; y < y2; ++y) {
      const int64_t pixel = (tile.map * map.height + y) * map.width + x1;
      T* to = static_cast<T*>(map.data) + pixel * plan_.channels;
      tile.boxes.empty() ? zero_bytes(to, length * sizeof(T))
                         : store_elements(to, sums_.data() + (y - y1) * pitch_, length);
    }
  }

 private:
  static constexpr int lanes = kLanes<Real>;

  // A box with few bins is done before the processor's own prefetcher would have noticed it.
  static constexpr int kBoxesAhead = 4, kBytesAhead = 512;

  void prefetch_bins(int64_t box) const {
    const int64_t bytes = plan_.pooled_per_box() * sizeof(T);
    prefetch_bytes(plan_.pooled, box * bytes, lesser<int64_t>(bytes, kBytesAhead));
  }

  // A line for each pixel in [low, high) from the first that the box reads to the last.
  void set_to_pixels(Weights<Real>& weights, const RoiAxis& axis, int32_t low, int32_t high) {
    by_bin_.set_to_bins(axis, axis.bins_reaching(low, high), low, high);
    weights.set_to_transpose(by_bin_);
  }

  // The resampler writes every pixel between a row's first and last, which would be mostly zeros.
  void add_tap_by_tap(int64_t box, const RoiLevel& map, Window tile) {
    const RoiAxis down = plan_.axis_of<Real>(box, map, 1),
                  across = plan_.axis_of<Real>(box, map, 0);
    Weights<Real>& columns = by_bin_;
    rows_.set_to_bins(down, down.bins_reaching(tile.y1, tile.y2), tile.y1, tile.y2);
    columns.set_to_bins(across, across.bins_reaching(tile.x1, tile.x2), tile.x1, tile.x2);
    const int64_t channels = plan_.channels;
    for (int64_t i = 0; i < rows_.lines(); ++i) {
      const int64_t first_bin =
          (box * plan_.bin_rows + rows_.first_line + i) * plan_.bin_columns + columns.first_line;
      for (const Term<Real>& y : rows_.line(i)) {
        Real* row = reinterpret_cast<Real*>(sums_.data() + (y.at - tile.y1) * pitch_);
        for (int64_t j = 0; j < columns.lines(); ++j) {
          const T* bin = static_cast<const T*>(plan_.pooled) + (first_bin + j) * channels;
          for (const Term<Real>& x : columns.line(j)) {
            add_scaled(row + (x.at - tile.x1) * channels, y.weight * x.weight, bin, channels);
          }
        }
      }
    }
  }

  static void add_scaled(Real* to, Real weight, const T* from, int64_t count) {
    for (; count >= lanes; count -= lanes, to += lanes, from += lanes) {
      store(to, load<Vec<Real>>(to) + weight * load_as<Real>(from));
    }
    for (int i = 0; i < count; ++i) to[i] += weight * Real(from[i]);
  }

  void add(int64_t box, const RoiLevel& map, Window tile) {
    Weights<Real>& columns = resampler_.columns;
    const RoiAxis down = plan_.axis_of<Real>(box, map, 1),
                  across = plan_.axis_of<Real>(box, map, 0);
    set_to_pixels(rows_, down, tile.y1, tile.y2);
    if (rows_.terms.empty()) return;
    set_to_pixels(columns, across, tile.x1, tile.x2);
    if (columns.terms.empty()) return;
    const T* pooled = static_cast<const T*>(plan_.pooled);
    const T* bins = pooled + box * plan_.pooled_per_box();
    const int64_t bins_pitch = plan_.bin_columns * plan_.channels;
    const int64_t offset = (columns.first_line - tile.x1) * plan_.channels;
    const auto row_of_sums = [&](int64_t y) {
      return reinterpret_cast<Real*>(sums_.data() + (y - tile.y1) * pitch_) + offset;
    };
    if (blender_.suits(down, across)) {
      return blender_.template apply<true>(bins, bins_pitch, rows_, columns,
                                           row_of_sums(rows_.first_line), pitch_ * lanes);
    }
    resampler_.lay_out();
    const int64_t whole = columns.lines() * plan_.channels / lanes;
    const Mask<Real> rest = lanes_between<Real>(0, columns.lines() * plan_.channels % lanes);
    resampler_.apply(bins, bins_pitch, pooled + plan_.batch * plan_.count * plan_.pooled_per_box(),
                     rows_, [&](int64_t y, const Vec<Real>* values) {
                       if (!values) return;
                       Real* to = row_of_sums(y);
                       for (int64_t v = 0; v < whole; ++v, to += lanes) {
                         store(to, load<Vec<Real>>(to) + values[v]);
                       }
                       store(to, load<Vec<Real>>(to) + keep(rest, values[whole]));
                     });
  }

  const RoiPlan& plan_;
  const std::vector<Tile>& tiles_;
  Resampler<Real> resampler_;
  PixelBlender<T> blender_;
  Weights<Real> by_bin_, rows_;
  std::vector<Vec<Real>> sums_;
  int64_t pitch_ = 0;  // of `sums_`
};

}  // namespace

void run(const RoiTransposePlan& plan, const Pool& pool) {
  double elements = 0;
  for (int level = 0; level < plan.level_count; ++level) {
    const RoiLevel& map = plan.levels[level];
    elements += double(plan.batch) * plan.stack * map.height * map.width * plan.channels;
  }
  if (elements == 0) return;
  elements += double(plan.batch * plan.count) * (8.0 * plan.pooled_per_box() + 256);
  visit_float(plan.dtype, [&]<class T>(T) {
    const std::vector<Tile> tiles = binned_tiles<Sum<T>>(plan, pool);
    const auto cost = int64_t(lesser(elements * sizeof(Sum<T>), double(kMaxExtent)));
    parallel_tasks<BinScatterer<T>>(pool, tiles.size(), cost, plan, tiles);
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
