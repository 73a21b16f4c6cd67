// The instances whose windows reach a band of rows, and which of them reach each of its tiles.
#pragma once

#include "cpu/kernels/mask_head/mask_tile.h"
#include "cpu/support/bytes.h"

namespace jaxops::cpu::JAXOPS_ISA {

// Places in a `BandMembers`.
using MemberList = std::span<const int64_t>;

template <class T>
class BandMembers {
  using Real = Sum<T>;
  using V = Vec<Real>;

 public:
  struct Member {
    Window window;  // cut to the band
    int64_t instance, target;
    Real weight;
    bool finite;  // its coefficients are
  };

  explicit BandMembers(const MaskPlan& plan)
      : plan_(plan), vectors_(ceil_div(plan.channels, kLanes<Real>)) {}

  void collect(int64_t image, Window band) {
    const Scene& scene = plan_.scene;
    members_.clear();
    for (int64_t i = 0; i < scene.instances; ++i) {
      const int64_t flat = image * scene.instances + i;
      const Window window = scene.windows[flat].within(band);
      if (window.empty()) continue;
      members_.push_back({window, i, plan_.truth.index.data ? plan_.truth.index[flat] : 0,
                          plan_.weights ? static_cast<const Real*>(plan_.weights)[flat] : 1, true});
    }
    if (plan_.op != MaskOp::kCoeffsTranspose) widen_rows(plan_.coeffs, image, coeffs_);
    if (plan_.op == MaskOp::kLossTangent) widen_rows(plan_.coeffs_tangent, image, coeffs_tangent_);
    for (int64_t m = 0; gives_protos(plan_.op) && m < size(); ++m) {
      FiniteCheck<Real> finite;
      for (int64_t v = 0; v < vectors_; ++v) finite.add(coeffs_[m * vectors_ + v]);
      members_[m].finite = finite.passed();
    }
  }

  int64_t size() const { return members_.size(); }
  const Member& operator[](int64_t m) const { return members_[m]; }

  // Narrows the search to one row of tiles.
  void enter_rows(int32_t top, int32_t bottom) {
    in_rows_.clear();
    for (int64_t m = 0; m < size(); ++m) {
      const Window& window = members_[m].window;
      if (window.y1 < bottom && window.y2 > top) in_rows_.push_back({window.x1, window.x2, m});
    }
    reached_.resize(in_rows_.size());
  }

  // The members that reach a tile of those rows. The list lasts until the next call.
  MemberList reaching(Window tile) {
    size_t count = 0;
    for (const Span& span : in_rows_) {
      reached_[count] = span.member;
      count += (span.x1 < tile.x2) & (span.x2 > tile.x1);
    }
    return {reached_.data(), count};
  }

  // These copy a row of whole vectors for each member of `group` to `to`, and return that.
  const V* gather_coeffs(MemberList group, V* to) const { return gather(coeffs_, group, to); }
  const V* gather_coeffs_tangent(MemberList group, V* to) const {
    return gather(coeffs_tangent_, group, to);
  }

 private:
  struct Span {
    int32_t x1, x2;
    int64_t member;
  };

  void widen_rows(const void* coeffs, int64_t image, std::vector<V>& rows) const {
    const int64_t k = plan_.channels, instances = plan_.scene.instances;
    const T* first = static_cast<const T*>(coeffs) + image * instances * k;
    rows.resize(size() * vectors_);
    for (int64_t m = 0; m < size(); ++m) {
      load_elements(rows.data() + m * vectors_, first + members_[m].instance * k, k,
                    first + instances * k);
    }
  }

  const V* gather(const std::vector<V>& rows, MemberList group, V* gathered) const {
    const int64_t bytes = vectors_ * sizeof(V);
    char* to = reinterpret_cast<char*>(gathered);
    const char* from = reinterpret_cast<const char*>(rows.data());
    for (int64_t member : group) copy_bytes(to, from + member * bytes, bytes), to += bytes;
    return gathered;
  }

  const MaskPlan& plan_;
  const int64_t vectors_;  // in a row of channels
  std::vector<Member> members_;
  std::vector<V> coeffs_, coeffs_tangent_;
  std::vector<Span> in_rows_;
  std::vector<int64_t> reached_;
};

}  // namespace jaxops::cpu::JAXOPS_ISA
