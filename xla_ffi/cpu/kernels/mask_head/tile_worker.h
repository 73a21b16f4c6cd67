// The arithmetic of one tile: its products with the instances that reach it, a group at a time.
#pragma once

#include "cpu/kernels/mask_head/instance_sums.h"
#include "cpu/kernels/mask_head/members.h"
#include "cpu/kernels/mask_head/prefetcher.h"
#include "cpu/kernels/mask_head/stack_tile.h"

namespace jaxops::cpu::JAXOPS_ISA {

template <class T>
class TileWorker {
  using Real = Sum<T>;
  using V = Vec<Real>;
  static constexpr int kColumns = ProtoTile<T>::kColumns, kPixels = ProtoTile<T>::kPixels;

  // Instances multiplied at a time: their logits and coefficients stay in the first-level cache.
  static constexpr int kGroup = 48;

 public:
  TileWorker(const MaskPlan& plan, const BandMembers<T>& members, BandSums<T>& sums)
      : plan_(plan),
        op_(plan.op),
        vectors_(ceil_div(plan.channels, kColumns)),
        members_(members),
        sums_(sums),
        protos_(plan),
        protos_tangent_(plan),
        truth_(plan),
        group_coeffs_(kGroup * vectors_),
        coeff_sums_(kGroup * vectors_),
        proto_sums_(kPixels * vectors_) {}

  void run(int64_t image, Window tile, MemberList reached) {
    image_ = image, tile_ = tile;
    TilePrefetcher<T> prefetcher(plan_, image, tile);
    if (!reached.empty() && op_ != MaskOp::kProtosTranspose) stage();
    for (size_t first = 0; first < reached.size(); first += kGroup) {
      group_ = reached.subspan(first, std::min<size_t>(kGroup, reached.size() - first));
      run_group(first > 0, prefetcher);
    }
    prefetcher.up_to(kTileRows);
    if (gives_protos(op_)) store_proto_sums(!reached.empty());
  }

 private:
  void stage() {
    protos_.stage(plan_.protos, image_, tile_, !is_transpose(op_), gives_coeffs(op_));
    if (op_ == MaskOp::kLossTangent) {
      protos_tangent_.stage(plan_.protos_tangent, image_, tile_, true, false);
    }
    if (gives_losses(op_) || op_ == MaskOp::kLossGradient) truth_.stage(image_, tile_);
  }

  void run_group(bool follows_another, TilePrefetcher<T>& prefetcher) {
    prefetcher.up_to(1);
    const int count = group_.size();
    bool finite = true;
    for (int i = 0; i < count; ++i) {
      const auto& member = members_[group_[i]];
      const Window w = member.window.within(tile_);
      hits_[i] = {{w.x1 - tile_.x1, w.y1 - tile_.y1, w.x2 - tile_.x1, w.y2 - tile_.y1},
                  member.instance};
      finite &= member.finite;
    }
    V* const coeffs = group_coeffs_.data();
    if (op_ == MaskOp::kLossTangent) {
      protos_.logits(members_.gather_coeffs_tangent(group_, coeffs), count, tangents_);
    }
    if (op_ != MaskOp::kCoeffsTranspose) members_.gather_coeffs(group_, coeffs);
    if (op_ == MaskOp::kLossTangent) protos_tangent_.logits(coeffs, count, tangents_, true);
    if (is_transpose(op_)) {
      stack_tile().load(values_);
    } else {
      protos_.logits(coeffs, count, values_);
      prefetcher.up_to(2);
      visit_op(op_, [&](auto op) { finish_logits<op()>(); });
    }
    prefetcher.up_to(3);
    if (gives_coeffs(op_)) {
      protos_.contract_pixels(values_, hits_, count, coeff_sums_.data());
      for (int i = 0; i < count; ++i) {
        V* const sums = sums_.row(group_[i]);
        for (int64_t v = 0; v < vectors_; ++v) sums[v] += coeff_sums_[i * vectors_ + v];
      }
    }
    prefetcher.up_to(kTileRows);
    if (gives_protos(op_)) {
      protos_.contract_instances(values_, hits_, coeffs, count, finite, proto_sums_.data(),
                                 follows_another);
    }
  }

  StackTile<T> stack_tile() const { return {plan_, image_, tile_, {hits_, group_.size()}}; }

  // Turns the logits in `values_` into masks, sums, or slopes for the transposes.
  template <MaskOp op>
  void finish_logits() {
    if constexpr (op == MaskOp::kAssemble) {
      if (plan_.sigmoid) apply_sigmoid<Real>(values_, exponentials_, group_.size() * kTileRows);
      stack_tile().store(values_);
    } else if constexpr (!is_transpose(op)) {
      exp_minus_abs_each<Real>(values_, exponentials_, group_.size() * kTileRows);
      for (int i = 0; i < std::ssize(group_); ++i) {
        const int64_t m = group_[i];
        const Real weight = members_[m].weight;
        const WindowLanes<Real> inside(hits_[i].window);
        V targets[kTileRows], total{};
        CrossEntropies<Real> losses;
        if constexpr (op == MaskOp::kLoss) losses = sums_.entropies(m);
        truth_.read(members_[m].target, targets);
#pragma GCC unroll 4
        for (int r = 0, at = i * kTileRows; r < kTileRows; ++r, ++at) {
          const V z = values_[at], e = exponentials_[at];
          if constexpr (op == MaskOp::kLoss) {
            losses.add(inside.row(r), z, e, targets[r]);
          } else if constexpr (op == MaskOp::kLossTangent) {
            total +=
                keep(inside.row(r), cross_entropy_slope<Real>(z, e, targets[r]) * tangents_[at]);
          } else {
            values_[at] = keep(inside.row(r), cross_entropy_slope<Real>(z, e, targets[r]) * weight);
          }
        }
        if constexpr (op == MaskOp::kLoss) sums_.entropies(m) = losses;
        if constexpr (op == MaskOp::kLossTangent) *sums_.row(m) += total;
      }
    }
  }

  void store_proto_sums(bool any) const {
    const Scene& scene = plan_.scene;
    const int64_t k = plan_.channels, columns = tile_.x2 - tile_.x1;
    for (int r = 0; r < tile_.y2 - tile_.y1; ++r) {
      const int64_t pixel = int64_t(tile_.y1 + r) * scene.width + tile_.x1;
      T* to = static_cast<T*>(plan_.protos_out) + (image_ * scene.pixels() + pixel) * k;
      const V* from = proto_sums_.data() + r * kColumns * vectors_;
      if (!any) {
        zero_bytes(to, columns * k * sizeof(T));
      } else if (k % kColumns == 0) {
        store_elements(to, from, columns * k);
      } else {
        for (int x = 0; x < columns; ++x) store_elements(to + x * k, from + x * vectors_, k);
      }
    }
  }

  const MaskPlan& plan_;
  const MaskOp op_;
  const int64_t vectors_;  // in a row of channels
  const BandMembers<T>& members_;
  BandSums<T>& sums_;

  // The tile.
  int64_t image_ = 0;
  Window tile_{};
  ProtoTile<T> protos_, protos_tangent_;
  TruthTile<Real> truth_;

  // The group.
  MemberList group_;
  Hit hits_[kGroup];
  V values_[kGroup * kTileRows];
  V exponentials_[kGroup * kTileRows], tangents_[kGroup * kTileRows];  // of the logits
  std::vector<V> group_coeffs_, coeff_sums_, proto_sums_;
};

}  // namespace jaxops::cpu::JAXOPS_ISA
