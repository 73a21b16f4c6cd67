// Decoding: for each instance, only the logits that its output pixels sample are computed.
#include <functional>

#include "cpu/kernels.h"
#include "cpu/support/logistic.h"
#include "cpu/support/mask_drawer.h"
#include "cpu/support/taps.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

// A Source for MaskDrawer.
template <class T>
class Logits {
 public:
  using Real = Sum<T>;

  explicit Logits(const DecodePlan& plan)
      : plan_(plan), scene_(plan.scene), coeffs_(ceil_div(plan.channels, kWide)) {}

  Real threshold() const { return Real(plan_.threshold); }

  Window select(int64_t instance, Window band) {
    if (instance / scene_.instances != image_) enter(instance / scene_.instances);
    if (!has_source_) return {};
    Window area = scene_.windows[instance];
    kept_ = scene_.bounds();
    if (plan_.crop_before) {
      kept_ = area.within(kept_);
      if (kept_.empty()) return {};
      std::tie(area.x1, area.x2) = x_.outputs_reading(kept_.x1, kept_.x2);
      std::tie(area.y1, area.y2) = y_.outputs_reading(kept_.y1, kept_.y2);
    }
    area_ = area.within(band);
    const T* coeffs = static_cast<const T*>(plan_.coeffs) + instance * plan_.channels;
    if (!area_.empty())
      load_elements(coeffs_.data(), coeffs, plan_.channels, coeffs + plan_.channels);
    return area_;
  }

  Tap<Real> row_tap(int32_t y) const { return {y_.first[y], y_.second[y], y_.weights[y]}; }

  void resize_row(int32_t sample, Real* __restrict resized) {
    const int32_t y = y_.samples[sample], count = area_.x2 - area_.x1;
    if (y < kept_.y1 || y >= kept_.y2) return void(std::fill_n(resized, count, Real(0)));
    const T* row = static_cast<const T*>(plan_.protos) +
                   (image_ * scene_.pixels() + int64_t(y) * scene_.width) * plan_.channels;
    const int32_t begin = x_.first[area_.x1], end = x_.second[area_.x2 - 1] + 1;
    Real* __restrict values = values_.data();
    const int32_t* columns = x_.samples.data();
    for (int32_t i = begin; i < end; i += kWide) {
      const int last = std::min(kWide, end - i) - 1;
      // Pixels past the last are free when they lie beside it.
      if (columns[i + last] - columns[i] == last && scene_.width - columns[i] >= kWide) {
        store(values + i, activations(row + columns[i] * plan_.channels, std::identity()));
      } else {
        store(values + i, activations(row, [&](int j) { return columns[i + std::min(j, last)]; }));
      }
    }
    // Only the outermost samples can lie outside a window that is applied first.
    if (x_.samples[begin] < kept_.x1) values[begin] = 0;
    if (x_.samples[end - 1] >= kept_.x2) values[end - 1] = 0;
    interpolate(values, &x_.first[area_.x1], &x_.second[area_.x1], &x_.weights[area_.x1], count,
                resized);
  }

 private:
  using V = Vec<Real>;
  static constexpr int kWide = kLanes<Real>;

  void enter(int64_t image) {
    const bool same_taps = image_ >= 0 && !plan_.source && !plan_.canvas.image_sizes;
    image_ = image;
    if (same_taps) return;
    Sampler<Real> x, y;
    has_source_ = plan_.samplers(image, x, y);
    if (!has_source_) return;
    const Window visible = plan_.canvas.visible(image);
    x_.build(x, visible.x2), y_.build(y, visible.y2);
    values_.resize(x_.samples.size() + kWide);
  }

  // The activated logits of the pixels at `column(i)` in a prototype row.
  template <class Column>
  JAXOPS_INLINE V activations(const T* row, Column column) const {
    const int64_t k = plan_.channels, whole = k / kWide;
    const T* end = static_cast<const T*>(plan_.protos) + scene_.batch * scene_.pixels() * k;
    V products[kWide] = {};
    const auto add = [&](int64_t v, auto read) __attribute__((always_inline)) {
      const T* first = row + v * kWide;
#pragma GCC unroll 16
      for (int i = 0; i < kWide; ++i) products[i] += read(first + column(i) * k) * coeffs_[v];
    };
    for (int64_t v = 0; v < whole; ++v) add(v, [](const T* from) { return load_as<Real>(from); });
    if (k % kWide)
      add(whole, [&](const T* from) { return load_first<Real>(from, k % kWide, end); });
    const V logits = sum_each<Real>(products);
    return plan_.sigmoid ? sigmoid<Real>(logits, exp_minus_abs<Real>(logits)) : logits;
  }

  const DecodePlan& plan_;
  const Scene& scene_;

  int64_t image_ = -1;
  bool has_source_ = false;
  Taps<Real> x_, y_;

  Window area_{};  // the output pixels of this instance
  Window kept_{};  // the prototype pixels that are not cropped away
  std::vector<V> coeffs_;
  std::vector<Real> values_;
};

}  // namespace

void run(const DecodePlan& plan, const Pool& pool) {
  visit_float(plan.dtype,
              [&]<class T>(T) { draw_masks<Logits<T>>(plan, pool, plan.scene.pixels() * 4); });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
