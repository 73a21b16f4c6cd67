// Pasting: each row of a small mask is stretched over its box once, when an output row needs it.
#include "cpu/kernels.h"
#include "cpu/support/mask_drawer.h"
#include "cpu/support/taps.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

// A Source for MaskDrawer. The type of the masks is known only at run time: few are read.
template <class Wide>
class Probabilities {
 public:
  using Real = Wide;

  explicit Probabilities(const PastePlan& plan)
      : plan_(plan),
        threshold_(std::nextafter(Real(plan.threshold), Real(0))),
        row_(plan.mask_width + 2 + kLanes<Real>),
        first_(plan.canvas.width + kLanes<Real>),
        second_(plan.canvas.width + kLanes<Real>),
        weights_(plan.canvas.width + kLanes<Real>) {}

  Real threshold() const { return threshold_; }

  Window select(int64_t instance, Window band) {
    BoxSampler<Real> x;
    const Window area = plan_.samplers(instance, band, x, y_);
    instance_ = instance, count_ = area.empty() ? 0 : area.x2 - area.x1;
    for (int32_t i = 0; i < count_; ++i) {
      const Tap<Real> tap = x.tap(area.x1 + i);
      first_[i] = tap.first, second_[i] = tap.second, weights_[i] = tap.weight;
    }
    return area;
  }

  Tap<Real> row_tap(int32_t y) const { return y_.tap(y); }

  void resize_row(int32_t row, Real* resized) {
    if (row == 0 || row > plan_.mask_height) return void(std::fill_n(resized, count_, Real(0)));
    const int64_t start = (instance_ * plan_.mask_height + row - 1) * plan_.mask_width;
    visit_float(plan_.dtype, [&]<class T>(T) {
      std::copy_n(static_cast<const T*>(plan_.masks) + start, plan_.mask_width, row_.data() + 1);
    });
    interpolate(row_.data(), first_.data(), second_.data(), weights_.data(), count_, resized);
  }

 private:
  const PastePlan& plan_;
  const Real threshold_;   // just below the plan's, which a set pixel may equal
  std::vector<Real> row_;  // of the mask, between zeros

  int64_t instance_ = 0;
  int32_t count_ = 0;  // of the selected columns
  BoxSampler<Real> y_{};
  std::vector<int32_t> first_, second_;
  std::vector<Real> weights_;
};

}  // namespace

void run(const PastePlan& plan, const Pool& pool) {
  const int64_t cost = int64_t(plan.canvas.height) * plan.canvas.width / 8;
  visit_wide(plan.dtype,
             [&]<class Real>(Real) { draw_masks<Probabilities<Real>>(plan, pool, cost); });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
