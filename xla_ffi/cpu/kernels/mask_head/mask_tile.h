// A tile of the image, one vector wide, and the products between its prototypes and a group of
// instances. Values for an instance are laid out as one vector for each row of the tile.
#pragma once

#include <cmath>

#include "cpu/support/small_matmul.h"
#include "plans/mask_head.h"

namespace jaxops::cpu::JAXOPS_ISA {

constexpr int kTileRows = 4;

// An instance whose window reaches a tile. The window is relative to the tile.
struct Hit {
  Window window;
  int64_t instance;
};

// Which lanes of each row of a tile lie inside a window.
template <class Real>
class WindowLanes {
 public:
  JAXOPS_INLINE explicit WindowLanes(const Window& window)
      : columns_(lanes_between<Real>(window.x1, window.x2)),
        top_(Mask<Real>{} + window.y1),
        bottom_(Mask<Real>{} + window.y2) {}

  JAXOPS_INLINE Mask<Real> row(int r) const { return columns_ & (top_ <= r) & (bottom_ > r); }

 private:
  Mask<Real> columns_, top_, bottom_;
};

// The `v`-th vector of channels of `columns` pixels, and zeros after those. Reads stop at `end`.
template <class T>
JAXOPS_INLINE void load_pixels(Vec<Sum<T>> (&block)[kLanes<Sum<T>>], const T* pixels, int columns,
                               int64_t channels, int64_t v, const T* end) {
  using Real = Sum<T>;
  constexpr int lanes = kLanes<Real>;
  const int count = std::min<int64_t>(lanes, channels - v * lanes);
  const T* from = pixels + v * lanes;
  if (columns == lanes && count == lanes) {
#pragma GCC unroll 16
    for (int x = 0; x < lanes; ++x) block[x] = load_as<Real>(from + x * channels);
  } else {
#pragma GCC unroll 16
    for (int x = 0; x < lanes; ++x) {
      block[x] = x < columns ? load_first<Real>(from + x * channels, count, end) : Vec<Real>{};
    }
  }
}

template <class T>
class ProtoTile {
 public:
  using Real = Sum<T>;
  using V = Vec<Real>;
  static constexpr int kColumns = kLanes<Real>, kPixels = kTileRows * kColumns;

  explicit ProtoTile(const MaskPlan& plan)
      : plan_(plan),
        vectors_(ceil_div(plan.channels, kColumns)),
        by_pixel_(kPixels * vectors_),
        by_channel_(kPixels * vectors_) {}

  // Copies `area` of an image, with zeros where the tile hangs over its edge.
  void stage(const void* protos, int64_t image, Window area, bool for_logits, bool for_coeffs) {
    const Scene& scene = plan_.scene;
    const int64_t channels = plan_.channels, vectors = vectors_;
    const T* all = static_cast<const T*>(protos);
    const T* end = all + scene.batch * scene.pixels() * channels;
    const int columns = area.x2 - area.x1;
    V* by_pixel = by_pixel_.data();
    V* by_channel = by_channel_.data();
    FiniteCheck<Real> finite;
    for (int r = 0; r < kTileRows; ++r) {
      const bool in_image = area.y1 + r < area.y2;
      const int64_t pixel = int64_t(area.y1 + (in_image ? r : 0)) * scene.width + area.x1;
      const T* row = all + (image * scene.pixels() + pixel) * channels;
      for (int64_t v = 0; v < vectors; ++v) {
        V block[kColumns];
        load_pixels(block, row, in_image ? columns : 0, channels, v, end);
        if (for_coeffs) {
          V total{};
#pragma GCC unroll 16
          for (int x = 0; x < kColumns; ++x) {
            total += by_pixel[(r * kColumns + x) * vectors + v] = block[x];
          }
          finite.add(total);
        }
        if (!for_logits) continue;
        transpose<Real>(block);
#pragma GCC unroll 16
        for (int c = 0; c < kColumns; ++c)
          by_channel[(v * kColumns + c) * kTileRows + r] = block[c];
      }
    }
    finite_ = finite.passed();
  }

  // logits[i] = protos . coeffs[i], or that added to them.
  void logits(const V* coeffs, int count, V* logits, bool accumulate = false) const {
    multiply(Matmul<Real>{count, plan_.channels, kTileRows, reinterpret_cast<const Real*>(coeffs),
                          vectors_ * kColumns, 1, by_channel_.data(), logits, accumulate});
  }

  // sums[i] = the sum over pixels of slopes[i] * protos. Slopes are zero outside the windows.
  void contract_pixels(const V* slopes, const Hit* hits, int count, V* sums) const {
    const Real* scalars = reinterpret_cast<const Real*>(slopes);
    if (finite_) {
      return multiply(Matmul<Real>{count, kPixels, vectors_, scalars, kPixels, 1, by_pixel_.data(),
                                   sums, false});
    }
    std::fill_n(sums, count * vectors_, V{});
    for_each_term(scalars, hits, count, [&](int i, int pixel, int64_t v, Real slope) {
      sums[i * vectors_ + v] += slope * by_pixel_[pixel * vectors_ + v];
    });
  }

  // sums[pixel] = the sum over instances of slopes[i] * coeffs[i], or that added to them.
  void contract_instances(const V* slopes, const Hit* hits, const V* coeffs, int count,
                          bool coeffs_finite, V* sums, bool accumulate) const {
    const Real* scalars = reinterpret_cast<const Real*>(slopes);
    if (coeffs_finite) {
      return multiply(
          Matmul<Real>{kPixels, count, vectors_, scalars, 1, kPixels, coeffs, sums, accumulate});
    }
    if (!accumulate) std::fill_n(sums, kPixels * vectors_, V{});
    for_each_term(scalars, hits, count, [&](int i, int pixel, int64_t v, Real slope) {
      sums[pixel * vectors_ + v] += slope * coeffs[i * vectors_ + v];
    });
  }

 private:
  // A dense product would carry a NaN or an infinity out of its window, as 0 * NaN.
  template <class Add>
  void for_each_term(const Real* slopes, const Hit* hits, int count, Add add) const {
    for (int i = 0; i < count; ++i) {
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        if (!hits[i].window.contains(pixel % kColumns, pixel / kColumns)) continue;
        for (int64_t v = 0; v < vectors_; ++v) add(i, pixel, v, slopes[i * kPixels + pixel]);
      }
    }
  }

  const MaskPlan& plan_;
  const int64_t vectors_;      // in a row of channels
  std::vector<V> by_pixel_;    // [pixel][channel]
  std::vector<V> by_channel_;  // [channel][pixel]
  bool finite_ = true;
};

// The targets of one instance over a tile.
template <class Real>
class TruthTile {
  static constexpr int kColumns = kLanes<Real>;

 public:
  explicit TruthTile(const MaskPlan& plan) : scene_(plan.scene), truth_(plan.truth) {}

  void stage(int64_t image, Window area) {
    image_ = image, area_ = area;
    if (!truth_.is_id_map) return;
    const Integers ids{truth_.data, truth_.dtype};
    const int columns = area.x2 - area.x1;
    for (int r = 0; r < area.y2 - area.y1; ++r) {
      const int64_t first = image * scene_.pixels() + int64_t(area.y1 + r) * scene_.width + area.x1;
      if (columns == kColumns && ids.dtype == DType::kS32) {
        const auto row =
            load<Vec<int32_t, kColumns>>(static_cast<const int32_t*>(ids.data) + first);
        low_[r] = __builtin_convertvector(row, Mask<Real>);
        high_[r] = low_[r] >> 31;
        continue;
      }
      for (int x = 0; x < columns; ++x) {
        const int64_t id = ids[first + x];
        low_[r][x] = MaskLane<Real>(id), high_[r][x] = MaskLane<Real>(id >> 32);
      }
    }
  }

  JAXOPS_INLINE void read(int64_t index, Vec<Real> (&rows)[kTileRows]) const {
    if (truth_.is_id_map) {
      for (int r = 0; r < kTileRows; ++r) {
        rows[r] =
            keep((low_[r] == MaskLane<Real>(index)) & (high_[r] == MaskLane<Real>(index >> 32)),
                 splat(Real(1)));
      }
    } else if (index < 0 || index >= truth_.planes) {
      std::fill_n(rows, kTileRows, Vec<Real>{});
    } else if (is_float(truth_.dtype)) {
      visit_float(truth_.dtype, [&]<class Stored>(Stored) { read_plane<Stored>(index, rows); });
    } else {
      read_plane<uint8_t>(index, rows);
    }
  }

 private:
  template <class Stored>
  void read_plane(int64_t plane, Vec<Real> (&rows)[kTileRows]) const {
    const Stored* first = static_cast<const Stored*>(truth_.data) +
                          (image_ * truth_.planes + plane) * scene_.pixels();
    for (int r = 0; r < kTileRows; ++r) {
      const int64_t y = std::min(area_.y1 + r, area_.y2 - 1);
      rows[r] = load_first<Real>(first + y * scene_.width + area_.x1, area_.x2 - area_.x1,
                                 first + scene_.pixels());
    }
  }

  const Scene& scene_;
  const Truth& truth_;
  int64_t image_ = 0;
  Window area_{};
  Mask<Real> low_[kTileRows] = {}, high_[kTileRows] = {};  // halves of the ids
};

}  // namespace jaxops::cpu::JAXOPS_ISA
