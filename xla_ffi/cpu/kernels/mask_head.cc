// Mask assembly, the loss and their derivatives. A task is a band of rows of one image. It walks
// the band in tiles, and multiplies each tile with only the instances whose windows reach it.
#include <numeric>
#include <utility>

#include "cpu/kernels.h"
#include "cpu/kernels/mask_head/bands.h"
#include "cpu/kernels/mask_head/stack_tile.h"
#include "cpu/support/bytes.h"
#include "cpu/support/logistic.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

// Instances multiplied at a time: their logits and coefficients stay in the first-level cache.
constexpr int kGroup = 48;

// Sums over pixels move to double after so many tiles, which bounds their error on any image.
constexpr int kTilesPerFlush = 24;
static_assert(kTilesPerFlush * kTileRows <= CrossEntropies<float>::kMostTerms);

// The last rows of a tile are asked for just as the one before it ends.
constexpr int kTilesAhead = 2;

template <class T>
class BandWorker {
  using Real = Sum<T>;
  using V = Vec<Real>;
  static constexpr int kColumns = ProtoTile<T>::kColumns, kPixels = ProtoTile<T>::kPixels;

 public:
  BandWorker(const MaskPlan& plan, const Bands& bands)
      : plan_(plan),
        scene_(plan.scene),
        bands_(bands),
        op_(plan.op),
        vectors_(ceil_div(plan.channels, kColumns)),
        protos_(plan),
        protos_tangent_(plan),
        truth_(plan),
        group_coeffs_(kGroup * vectors_),
        coeff_sums_(kGroup * vectors_),
        proto_sums_(kPixels * vectors_) {}

  void run(int64_t task) {
    const int64_t band = task % bands_.count;
    const Window area = bands_.area(scene_, band);
    image_ = task / bands_.count;
    collect_members(area);
    int64_t tiles = 0;
    for (int32_t y = area.y1; y < area.y2; y += kTileRows) {
      const int32_t bottom = std::min(y + kTileRows, area.y2);
      strip_.clear();
      for (int64_t m = 0; m < std::ssize(members_); ++m) {
        const Window& window = members_[m].window;
        if (window.y1 < bottom && window.y2 > y) strip_.push_back({window.x1, window.x2, m});
      }
      reached_.resize(strip_.size());
      if (op_ == MaskOp::kAssemble) clear_masks(y, bottom);
      for (int32_t x = 0; x < scene_.width; x += kColumns) {
        run_tile({x, y, std::min(x + kColumns, scene_.width), bottom});
        if (plan_.partial_sums && ++tiles % kTilesPerFlush == 0) flush_sums();
      }
    }
    if (plan_.partial_sums) store_partial_sums(band);
  }

 private:
  // An instance whose window reaches the band.
  struct Member {
    Window window;
    int64_t instance, target;
    Real weight;
    bool finite;
  };

  struct Span {
    int32_t x1, x2;
    int64_t member;
  };

  void collect_members(Window area) {
    members_.clear();
    for (int64_t i = 0; i < scene_.instances; ++i) {
      const int64_t flat = image_ * scene_.instances + i;
      const Window window = scene_.windows[flat].within(area);
      if (window.empty()) continue;
      members_.push_back({window, i, plan_.truth.index.data ? plan_.truth.index[flat] : 0,
                          plan_.weights ? static_cast<const Real*>(plan_.weights)[flat] : 1, true});
    }
    if (op_ != MaskOp::kCoeffsTranspose) widen_rows(plan_.coeffs, coeffs_);
    if (op_ == MaskOp::kLossTangent) widen_rows(plan_.coeffs_tangent, coeffs_tangent_);
    for (size_t m = 0; gives_protos(op_) && m < members_.size(); ++m) {
      V poison{};
      for (int64_t v = 0; v < vectors_; ++v) poison += coeffs_[m * vectors_ + v] * 0;
      members_[m].finite = sum_lanes<Real>(poison) == 0;
    }
    sums_.assign(members_.size() * (gives_losses(op_) ? 1 : gives_coeffs(op_) ? vectors_ : 0), V{});
    entropies_.assign(op_ == MaskOp::kLoss ? members_.size() : 0, {});
    totals_.assign(sums_.size() * (gives_losses(op_) ? 1 : kColumns), 0);
  }

  void widen_rows(const void* coeffs, std::vector<V>& rows) const {
    const int64_t k = plan_.channels;
    const T* first = static_cast<const T*>(coeffs) + image_ * scene_.instances * k;
    rows.resize(members_.size() * vectors_);
    for (size_t m = 0; m < members_.size(); ++m) {
      load_elements(rows.data() + m * vectors_, first + members_[m].instance * k, k,
                    first + scene_.instances * k);
    }
  }

  void flush_sums() {
    for (size_t m = 0; m < entropies_.size(); ++m) {
      sums_[m] = std::exchange(entropies_[m], {}).total();
    }
    const Real* lanes = reinterpret_cast<const Real*>(sums_.data());
    if (gives_losses(op_)) {
      for (size_t m = 0; m < sums_.size(); ++m) totals_[m] += sum_lanes<Real>(sums_[m]);
    } else {
      for (size_t i = 0; i < totals_.size(); ++i) totals_[i] += lanes[i];
    }
    std::ranges::fill(sums_, V{});
  }

  void store_partial_sums(int64_t band) {
    flush_sums();
    const int64_t length = gives_losses(op_) ? 1 : plan_.channels;
    const int64_t pitch = gives_losses(op_) ? 1 : vectors_ * kColumns;
    Real* slot = static_cast<Real*>(plan_.partial_sums) +
                 (image_ * plan_.slots + band) * scene_.instances * length;
    for (size_t m = 0; m < members_.size(); ++m) {
      std::copy_n(totals_.data() + m * pitch, length, slot + members_[m].instance * length);
    }
  }

  // Instances are innermost here: `assemble_planes` takes the other layout.
  void clear_masks(int32_t top, int32_t bottom) const {
    zero_bytes(
        static_cast<T*>(plan_.masks) + plan_.mask_offset(image_, 0, int64_t(top) * scene_.width),
        int64_t(bottom - top) * scene_.width * scene_.instances * sizeof(T));
  }

  void run_tile(Window tile) {
    tile_ = tile;
    int64_t count = 0;
    for (const Span& span : strip_) {
      reached_[count] = span.member;
      count += (span.x1 < tile.x2) & (span.x2 > tile.x1);
    }
    if (count > 0 && op_ != MaskOp::kProtosTranspose) {
      protos_.stage(plan_.protos, image_, tile, !is_transpose(op_), gives_coeffs(op_));
      if (op_ == MaskOp::kLossTangent) {
        protos_tangent_.stage(plan_.protos_tangent, image_, tile, true, false);
      }
      if (gives_losses(op_) || op_ == MaskOp::kLossGradient) truth_.stage(image_, tile);
    }
    for (int64_t first = 0; first < count; first += kGroup) {
      group_ = std::span(reached_).subspan(first, std::min<int64_t>(kGroup, count - first));
      run_group(first > 0);
    }
    for (int row = 0; count == 0 && row < kTileRows; ++row) prefetch_later_tile(row);
    if (gives_protos(op_)) store_proto_sums(count > 0);
  }

  // Asks for one row of a later tile. A tile's rows are far apart and its products take long, so
  // the processor does not see the pattern. The calls are spread between the products.
  void prefetch_later_tile(int row) const {
    int64_t x = tile_.x1 + kTilesAhead * kColumns, y = tile_.y1 + row;
    if (x >= scene_.width) x = (x - scene_.width) / kColumns * kColumns, y += kTileRows;
    const int64_t pixel = image_ * scene_.pixels() + y * scene_.width + x;
    const int64_t pixel_bytes = plan_.channels * sizeof(T);
    for (const void* array :
         {plan_.protos, plan_.protos_tangent, static_cast<const void*>(plan_.protos_out)}) {
      if (array) prefetch_bytes(array, pixel * pixel_bytes, kColumns * pixel_bytes);
    }
    if (plan_.truth.is_id_map) prefetch(plan_.truth.data, pixel * element_bytes(plan_.truth.dtype));
  }

  void run_group(bool follows_another) {
    int prefetched = follows_another ? kTileRows : 0;
    const auto prefetch_up_to = [&](int rows) {
      while (prefetched < rows) prefetch_later_tile(prefetched++);
    };
    prefetch_up_to(1);
    const int count = group_.size();
    bool finite = true;
    for (int i = 0; i < count; ++i) {
      const Window w = members_[group_[i]].window.within(tile_);
      hits_[i] = {{w.x1 - tile_.x1, w.y1 - tile_.y1, w.x2 - tile_.x1, w.y2 - tile_.y1},
                  members_[group_[i]].instance};
      finite &= members_[group_[i]].finite;
    }
    if (op_ == MaskOp::kLossTangent) protos_.logits(gather(coeffs_tangent_), count, tangents_);
    const V* coeffs = op_ == MaskOp::kCoeffsTranspose ? nullptr : gather(coeffs_);
    if (op_ == MaskOp::kLossTangent) protos_tangent_.logits(coeffs, count, tangents_, true);
    if (is_transpose(op_)) {
      stack_tile().load(values_);
    } else {
      protos_.logits(coeffs, count, values_);
      prefetch_up_to(2);
      visit_op(op_, [&](auto op) { finish_logits<op()>(); });
    }
    prefetch_up_to(3);
    if (gives_coeffs(op_)) {
      protos_.contract_pixels(values_, hits_, count, coeff_sums_.data());
      for (int i = 0; i < count; ++i) {
        for (int64_t v = 0; v < vectors_; ++v) {
          sums_[group_[i] * vectors_ + v] += coeff_sums_[i * vectors_ + v];
        }
      }
    }
    prefetch_up_to(kTileRows);
    if (gives_protos(op_)) {
      protos_.contract_instances(values_, hits_, coeffs, count, finite, proto_sums_.data(),
                                 follows_another);
    }
  }

  const V* gather(const std::vector<V>& rows) {
    const int64_t bytes = vectors_ * sizeof(V);
    char* to = reinterpret_cast<char*>(group_coeffs_.data());
    const char* from = reinterpret_cast<const char*>(rows.data());
    for (int64_t member : group_) copy_bytes(to, from + member * bytes, bytes), to += bytes;
    return group_coeffs_.data();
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
        if constexpr (op == MaskOp::kLoss) losses = entropies_[m];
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
        if constexpr (op == MaskOp::kLoss) entropies_[m] = losses;
        if constexpr (op == MaskOp::kLossTangent) sums_[m] += total;
      }
    }
  }

  void store_proto_sums(bool any) const {
    const int64_t k = plan_.channels, columns = tile_.x2 - tile_.x1;
    for (int r = 0; r < tile_.y2 - tile_.y1; ++r) {
      const int64_t pixel = int64_t(tile_.y1 + r) * scene_.width + tile_.x1;
      T* to = static_cast<T*>(plan_.protos_out) + (image_ * scene_.pixels() + pixel) * k;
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
  const Scene& scene_;
  const Bands& bands_;
  const MaskOp op_;
  const int64_t vectors_;  // in a row of channels

  // The band.
  int64_t image_ = 0;
  std::vector<Member> members_;
  std::vector<V> coeffs_, coeffs_tangent_, sums_;  // a row for each member
  std::vector<CrossEntropies<Real>> entropies_;    // the loss's terms since the last flush
  std::vector<double> totals_;                     // what has been flushed from `sums_`
  std::vector<Span> strip_;                        // members that reach this row of tiles

  // The tile.
  Window tile_{};
  std::vector<int64_t> reached_;  // members
  ProtoTile<T> protos_, protos_tangent_;
  TruthTile<Real> truth_;

  // The group.
  std::span<const int64_t> group_;
  Hit hits_[kGroup];
  V values_[kGroup * kTileRows];
  V exponentials_[kGroup * kTileRows], tangents_[kGroup * kTileRows];  // of the logits
  std::vector<V> group_coeffs_, coeff_sums_, proto_sums_;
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

}  // namespace

void run(const MaskPlan& plan, const Pool& pool) {
  const Scene& scene = plan.scene;
  const int64_t instances = scene.batch * scene.instances;
  const Bands bands(plan);
  int64_t covered = 0;
  for (int64_t i = 0; i < instances; ++i) covered += scene.windows[i].within(scene.bounds()).area();
  int64_t cost = covered * (plan.channels + 16) / 2;
  if (gives_protos(plan.op)) cost += scene.batch * scene.pixels() * plan.channels * 4;
  if (plan.op == MaskOp::kAssemble) cost += instances * scene.pixels() * 4;

  if (plan.op == MaskOp::kAssemble && plan.layout == Layout::kNHW)
    return assemble_planes(plan, pool, cost);

  visit_float(plan.dtype, [&]<class T>(T) {
    parallel_tasks<BandWorker<T>>(pool, bands.tasks(scene), cost, plan, bands);
    if (!gives_losses(plan.op) && !gives_coeffs(plan.op)) return;
    const int64_t length = gives_losses(plan.op) ? 1 : plan.channels;
    parallel_for(pool, instances, instances * length * 16, [&](int64_t begin, int64_t end) {
      if (gives_losses(plan.op)) {
        add_partial_sums(plan, bands, length, static_cast<Sum<T>*>(plan.losses), begin, end);
      } else {
        add_partial_sums(plan, bands, length, static_cast<T*>(plan.coeffs_out), begin, end);
      }
    });
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
