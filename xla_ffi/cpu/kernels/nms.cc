// Suppression. A task is one image. Candidates are dealt into buckets by score, so only as many are
// sorted as are needed, and each is tested against the kept boxes of its own class.
#include <bit>
#include <map>
#include <numeric>

#include "cpu/kernels.h"
#include "cpu/kernels/nms/kept_boxes.h"
#include "cpu/support/lane_tests.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

template <class Score>
class Candidates {
  // Scores as integers that ascend as they fall, with the index below them to break ties.
  using Bits = std::make_unsigned_t<MaskLane<Score>>;
  using Key = std::conditional_t<sizeof(Score) == 4, uint64_t, unsigned __int128>;

 public:
  explicit Candidates(int32_t capacity) : found_(new Key[capacity]) {}

  // Their boxes will be read in the order of the scores, so they are fetched now, in memory's
  // order.
  template <class Real>
  void fill(const Score* scores, const Real* boxes, int32_t count, Score threshold) {
    int64_t size = 0;
    const auto add = [&, found = found_.get()](int32_t i) {
      // Adding zero makes -0 tie with +0.
      const Bits bits = std::bit_cast<Bits>(scores[i] + Score(0));
      const Bits sign = Bits{1} << (8 * sizeof bits - 1);
      found[size++] = Key(bits & sign ? bits : ~bits ^ sign) << 32 | uint32_t(i);
      prefetch(boxes, i * int64_t{4 * sizeof(Real)});
    };
    int32_t i = 0;
    for (; i <= count - kLanes<Score>; i += kLanes<Score>) {
      uint32_t above = bits_of_greater<Score>(load<Vec<Score>>(scores + i), splat(threshold));
      for (; above; above &= above - 1) add(i + std::countr_zero(above));
    }
    for (; i < count; ++i) {
      if (scores[i] > threshold) add(i);
    }
    size_ = size, next_ = sorted_ = bucket_ = 0;
    if (size > 0) deal({found_.get(), size_t(size)});
  }

  bool empty() const { return next_ == size_; }

  int32_t take() {
    if (next_ == sorted_) {
      // Buckets are mostly tiny and already in order, so an insertion sort of several is quickest.
      while (sorted_ < lesser(next_ + 8, size_)) sorted_ = ends_[bucket_++];
      std::sort(keys_.data() + next_, keys_.data() + sorted_);
    }
    return uint32_t(keys_[next_++]);
  }

 private:
  // A counting sort into one to four buckets for each candidate.
  void deal(std::span<const Key> found) {
    Bits least = ~Bits{0}, most = 0;
    for (const Key key : found)
      least = lesser(least, Bits(key >> 32)), most = greater(most, Bits(key >> 32));
    const int shift =
        greater(0, int(std::bit_width(most - least)) - int(std::bit_width(found.size())) - 1);
    const auto bucket_of = [&](Key key) { return (Bits(key >> 32) - least) >> shift; };
    ends_.assign(((most - least) >> shift) + 2, 0);
    for (const Key key : found) ++ends_[bucket_of(key) + 1];
    std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
    keys_.resize(found.size());
    for (const Key key : found) keys_[ends_[bucket_of(key)]++] = key;
  }

  std::unique_ptr<Key[]> found_;
  std::vector<Key> keys_;
  std::vector<int32_t> ends_;  // of each bucket, in `keys_`
  int64_t size_ = 0, next_ = 0, sorted_ = 0, bucket_ = 0;
};

template <class Real, class Score>
class Suppressor {
 public:
  explicit Suppressor(const NmsPlan& plan) : plan_(plan), candidates_(plan.count) {}

  void run(int64_t image) {
    const int64_t first = image * plan_.count;
    const Real threshold = static_cast<const Real*>(plan_.iou_thresholds)[image];
    candidates_.fill(static_cast<const Score*>(plan_.scores) + first,
                     static_cast<const Real*>(plan_.boxes) + 4 * first, plan_.count,
                     static_cast<const Score*>(plan_.score_thresholds)[image]);
    KeptBoxes<Real> of_usual_class[kUsualClasses];
    std::map<int64_t, KeptBoxes<Real>> of_other_class;
    int32_t* indices = plan_.indices + image * plan_.max_output;
    int32_t kept = 0;
    while (kept < plan_.max_output && !candidates_.empty()) {
      const int32_t index = candidates_.take();
      const Box<Real> box = plan_.template box<Real>(first + index);
      if (!box.is_finite()) continue;
      const int64_t id = plan_.class_of(first + index);
      auto& rivals = id >= 0 && id < kUsualClasses ? of_usual_class[id] : of_other_class[id];
      if (rivals.suppress(box, threshold)) continue;
      rivals.add(box);
      indices[kept++] = index;
    }
    std::fill(indices + kept, indices + plan_.max_output, -1);
    for (int32_t i = 0; i < plan_.max_output; ++i)
      plan_.valid[image * plan_.max_output + i] = i < kept;
  }

 private:
  static constexpr int kUsualClasses = 128;

  const NmsPlan& plan_;
  Candidates<Score> candidates_;
};

}  // namespace

void run(const NmsPlan& plan, const Pool& pool) {
  visit_wide(plan.box_dtype, [&]<class Real>(Real) {
    visit_wide(plan.score_dtype, [&]<class Score>(Score) {
      parallel_tasks<Suppressor<Real, Score>>(pool, plan.batch, plan.batch * plan.count * 256,
                                              plan);
    });
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
