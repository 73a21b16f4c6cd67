// Each instance's sum over pixels: a loss, its tangent, or the gradient of its coefficients. A band
// stores its own part in the workspace, and a last pass adds up the bands in a fixed order.
#pragma once

#include <utility>

#include "cpu/kernels/mask_head/bands.h"
#include "cpu/kernels/mask_head/members.h"
#include "cpu/support/logistic.h"

namespace jaxops::cpu::JAXOPS_ISA {

// The sums of one band, for each of its members.
template <class T>
class BandSums {
  using Real = Sum<T>;
  using V = Vec<Real>;

  // Sums move to double after so many tiles, which bounds their error on any image.
  static constexpr int kTilesPerFlush = 24;
  static_assert(kTilesPerFlush * kTileRows <= CrossEntropies<float>::kMostTerms);

 public:
  explicit BandSums(const MaskPlan& plan)
      : plan_(plan),
        is_scalar_(gives_losses(plan.op)),
        vectors_(is_scalar_ ? 1 : ceil_div(plan.channels, kLanes<Real>)) {}

  void reset(int64_t members) {
    tiles_ = 0;
    recent_.assign(plan_.partial_sums ? members * vectors_ : 0, V{});
    entropies_.assign(plan_.op == MaskOp::kLoss ? members : 0, {});
    totals_.assign(recent_.size() * (is_scalar_ ? 1 : kLanes<Real>), 0);
  }

  // Where a member's terms are added: `entropies` for the loss, and `row` for the others. The row
  // of a scalar sum is one vector, whose lanes are added up later.
  CrossEntropies<Real>& entropies(int64_t member) { return entropies_[member]; }
  V* row(int64_t member) { return recent_.data() + member * vectors_; }

  void finish_tile() {
    if (++tiles_ % kTilesPerFlush == 0) flush();
  }

  void store(int64_t image, int64_t band, const BandMembers<T>& members) {
    flush();
    const int64_t length = is_scalar_ ? 1 : plan_.channels;
    const int64_t pitch = is_scalar_ ? 1 : vectors_ * kLanes<Real>;
    Real* slot = static_cast<Real*>(plan_.partial_sums) +
                 (image * plan_.slots + band) * plan_.scene.instances * length;
    for (int64_t m = 0; m < members.size(); ++m) {
      std::copy_n(totals_.data() + m * pitch, length, slot + members[m].instance * length);
    }
  }

 private:
  void flush() {
    for (size_t m = 0; m < entropies_.size(); ++m) {
      recent_[m] = std::exchange(entropies_[m], {}).total();
    }
    const Real* lanes = reinterpret_cast<const Real*>(recent_.data());
    if (is_scalar_) {
      for (size_t m = 0; m < recent_.size(); ++m) totals_[m] += sum_lanes<Real>(recent_[m]);
    } else {
      for (size_t i = 0; i < totals_.size(); ++i) totals_[i] += lanes[i];
    }
    std::ranges::fill(recent_, V{});
  }

  const MaskPlan& plan_;
  const bool is_scalar_;
  const int64_t vectors_;  // in a member's row
  int64_t tiles_ = 0;
  std::vector<V> recent_;                        // the terms since the last flush
  std::vector<CrossEntropies<Real>> entropies_;  // and those of the loss
  std::vector<double> totals_;
};

// Adds up, for instances [begin, end), the partial sums of the bands that each window reaches.
template <class Out>
void add_partial_sums(const MaskPlan& plan, const Bands& bands, int64_t length, Out* result,
                      int64_t begin, int64_t end) {
  using Real = Sum<Out>;
  const int64_t n = plan.scene.instances;
  std::vector<Real> total(length);
  for (int64_t flat = begin; flat < end; ++flat) {
    std::ranges::fill(total, 0);
    const auto [first, last] =
        bands.reached_by(plan.scene.windows[flat].within(plan.scene.bounds()));
    for (int64_t band = first; band < last; ++band) {
      const Real* part = static_cast<const Real*>(plan.partial_sums) +
                         ((flat / n * plan.slots + band) * n + flat % n) * length;
      for (int64_t c = 0; c < length; ++c) total[c] += part[c];
    }
    for (int64_t c = 0; c < length; ++c) result[flat * length + c] = Out(total[c]);
  }
}

}  // namespace jaxops::cpu::JAXOPS_ISA
