// Assembly into planes. One row of the prototypes is transposed into the first-level cache, and
// each instance that it crosses then writes its own row in order, zeros included. Tiles would
// write half a cache line at a time, to planes that often compete for the same cache sets.
#include "cpu/kernels/mask_head/bands.h"
#include "cpu/kernels/mask_head/mask_tile.h"
#include "cpu/support/bytes.h"
#include "cpu/support/logistic.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

// Longer rows of prototypes are staged a span at a time.
constexpr int64_t kStagedBytes = 24 << 10;

// Logits that are gathered from several windows before they are activated.
constexpr int64_t kBatchVectors = 32;

// A result this large is fresh memory. Cleared in order, each page is still in the cache from its
// fault, where bands would come back to it many times from far away.
constexpr int64_t kFreshBytes = 32 << 20;

template <class T>
class PlaneAssembler {
  using Real = Sum<T>;
  using V = Vec<Real>;
  static constexpr int kWide = kLanes<Real>;

 public:
  PlaneAssembler(const MaskPlan& plan, const Bands& bands, bool cleared)
      : plan_(plan),
        scene_(plan.scene),
        bands_(bands),
        cleared_(cleared),
        vectors_(ceil_div(plan.channels, kWide)),
        span_(clip<int64_t>(kStagedBytes / sizeof(V) / greater<int64_t>(plan.channels, 1), 1,
                            ceil_div(scene_.width, kWide))),
        staged_(span_ * vectors_ * kWide),
        logits_(span_ + kBatchVectors),
        exponentials_(span_ + kBatchVectors) {}

  void run(int64_t task) {
    const Window band = bands_.area(scene_, task % bands_.count);
    image_ = task / bands_.count;
    enter(band);
    for (int32_t y = band.y1; y < band.y2; ++y) {
      int64_t left = scene_.width, right = 0;
      crossed_.clear();
      for (const Member& member : members_) {
        if (y < member.window.y1 || y >= member.window.y2) continue;
        left = lesser<int64_t>(left, member.window.x1);
        right = greater<int64_t>(right, member.window.x2);
        crossed_.push_back(&member);
      }
      for (int64_t begin = left / kWide; begin * kWide < right; begin += span_) {
        const int64_t end = std::min(begin + span_, ceil_div(right, kWide));
        stage(y, begin, end);
        write_spans(y, begin, end);
      }
    }
  }

 private:
  // An instance whose window reaches the band.
  struct Member {
    Window window;
    T* plane;
  };

  void zero(T* to, int64_t count) const {
    if (!cleared_) zero_bytes(to, count * sizeof(T));
  }

  // Also zeroes the rows of the band that lie outside each window.
  void enter(Window band) {
    const int64_t width = scene_.width, k = plan_.channels;
    members_.clear();
    for (int64_t flat = image_ * scene_.instances; flat < (image_ + 1) * scene_.instances; ++flat) {
      T* plane = static_cast<T*>(plan_.masks) + flat * scene_.pixels();
      const Window window = scene_.windows[flat].within(band);
      zero(plane + band.y1 * width, ((window.empty() ? band.y2 : window.y1) - band.y1) * width);
      if (window.empty()) continue;
      zero(plane + window.y2 * width, (band.y2 - window.y2) * width);
      const T* coeffs = static_cast<const T*>(plan_.coeffs) + flat * k;
      coeffs_.resize((members_.size() + 1) * vectors_);
      load_elements(coeffs_.data() + members_.size() * vectors_, coeffs, k, coeffs + k);
      members_.push_back({window, plane});
    }
  }

  // `begin` and `end` count vectors of pixels along the row, here and below.
  void stage(int32_t y, int64_t begin, int64_t end) {
    const int64_t k = plan_.channels, span = span_;
    const T* all = static_cast<const T*>(plan_.protos);
    const T* row = all + (image_ * scene_.pixels() + int64_t(y) * scene_.width) * k;
    for (int64_t x = begin; x < end; ++x) {
      const int columns = lesser<int64_t>(kWide, scene_.width - x * kWide);
      for (int64_t v = 0; v < vectors_; ++v) {
        V block[kWide];
        load_pixels(block, row + x * kWide * k, columns, k, v,
                    all + scene_.batch * scene_.pixels() * k);
        prefetch_bytes(row + x * kWide * k, kPrefetchLead + v * kWide * kWide * sizeof(T),
                       kWide * kWide * sizeof(T));
        transpose<Real>(block);
        V* to = staged_.data() + v * kWide * span + x - begin;
#pragma GCC unroll 16
        for (int c = 0; c < kWide; ++c) to[c * span] = block[c];
      }
    }
  }

  // The vectors of pixels in a window, among those that are staged.
  static std::pair<int64_t, int64_t> vectors_of(Window window, int64_t begin, int64_t end) {
    return {greater<int64_t>(window.x1 / kWide, begin), lesser(ceil_div(window.x2, kWide), end)};
  }

  // Most windows are a vector or two wide. So several take each step together, which gives the
  // processor independent chains to overlap.
  void write_spans(int32_t y, int64_t staged_begin, int64_t staged_end) {
    for (size_t next = 0, written = 0; next < crossed_.size();) {
      int64_t count = 0;
      for (; next < crossed_.size() && count < kBatchVectors; ++next) {
        const Member& member = *crossed_[next];
        const auto [begin, end] = vectors_of(member.window, staged_begin, staged_end);
        if (begin >= end) continue;
        prefetch_bytes(member.plane + int64_t(y) * scene_.width, 0, scene_.width * sizeof(T));
        const V* coeffs = coeffs_.data() + (&member - members_.data()) * vectors_;
        multiply_row(reinterpret_cast<const Real*>(coeffs), plan_.channels,
                     staged_.data() + begin - staged_begin, span_, end - begin,
                     logits_.data() + count);
        count += end - begin;
      }
      if (plan_.sigmoid) apply_sigmoid<Real>(logits_.data(), exponentials_.data(), count);
      for (V* values = logits_.data(); written < next; ++written) {
        const auto [begin, end] = vectors_of(crossed_[written]->window, staged_begin, staged_end);
        if (begin >= end) continue;
        write_span(*crossed_[written], y, begin, end, values);
        values += end - begin;
      }
    }
  }

  void write_span(const Member& member, int32_t y, int64_t begin, int64_t end, V* values) const {
    const Window window = member.window;
    const int64_t first = window.x1 / kWide, last = ceil_div(window.x2, kWide);
    const int64_t width = scene_.width, count = end - begin;
    T* row = member.plane + y * width;
    if (begin == first) {
      zero(row, first * kWide);
      values[0] = keep(lanes_between<Real>(window.x1 % kWide, kWide), values[0]);
    }
    if (end == last) {
      values[count - 1] =
          keep(lanes_between<Real>(0, window.x2 - (last - 1) * kWide), values[count - 1]);
    }
    const int64_t stop = std::min(end * kWide, width);
    store_elements(row + begin * kWide, values, stop - begin * kWide);
    if (end == last) zero(row + stop, width - stop);
  }

  const MaskPlan& plan_;
  const Scene& scene_;
  const Bands& bands_;
  const bool cleared_;     // the result is zeros already
  const int64_t vectors_;  // in a row of channels
  const int64_t span_;     // vectors of pixels that are staged at a time

  int64_t image_ = 0;
  std::vector<Member> members_;
  std::vector<const Member*> crossed_;  // by the row
  std::vector<V> coeffs_;               // a row for each member
  std::vector<V> staged_;               // [channel][pixel]
  std::vector<V> logits_, exponentials_;
};

}  // namespace

void assemble_planes(const MaskPlan& plan, const Pool& pool, int64_t cost) {
  const Scene& scene = plan.scene;
  const Bands bands(plan);
  const int64_t bytes = scene.batch * scene.instances * scene.pixels() * element_bytes(plan.dtype);
  const bool cleared = bytes >= kFreshBytes;
  if (cleared) {
    parallel_for(pool, bytes, bytes, [&](int64_t begin, int64_t end) {
      zero_bytes(static_cast<char*>(plan.masks) + begin, end - begin);
    });
  }
  visit_float(plan.dtype, [&]<class T>(T) {
    parallel_tasks<PlaneAssembler<T>>(pool, bands.tasks(scene), cost, plan, bands, cleared);
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
