// Pooling. A task is some rows of bins of one box.
#include <algorithm>

#include "cpu/kernels.h"
#include "cpu/kernels/roi_align/pixel_blender.h"
#include "cpu/kernels/roi_align/resampler.h"
#include "cpu/support/bytes.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

// A multiple of every vector's lanes, so that groups of transposed rows are full.
constexpr int32_t kTaskRows = 16;

struct Visit {
  std::pair<int64_t, int32_t> place;  // the map, and the row in it
  int64_t box;
};

// Each image's boxes by level and map, and then down the map, so that those which overlap find
// their pixels in the cache.
template <class Real>
std::vector<Visit> visiting_order(const RoiPlan& plan) {
  std::vector<Visit> order(plan.batch * plan.count);
  for (int64_t box = 0; box < std::ssize(order); ++box) {
    const int level = plan.level_of<Real>(box);
    const Window reach = level < 0 ? Window{} : plan.reach<Real>(box, plan.levels[level]);
    order[box] = {{level * (int64_t{1} << 32) + plan.place_in_stack(box), reach.y1 + reach.y2},
                  box};
  }
  for (auto first = order.begin(); first != order.end(); first += plan.count) {
    std::ranges::sort(first, first + plan.count, {}, &Visit::place);
  }
  return order;
}

template <class T, class Pooled>
class Pooler {
 public:
  using Real = Sum<Pooled>;

  Pooler(const RoiPlan& plan, const std::vector<Visit>& order)
      : plan_(plan), order_(order), resampler_(plan.channels), blender_(plan.channels) {}

  void run(int64_t task) {
    const int64_t parts = ceil_div(plan_.bin_rows, kTaskRows), box = order_[task / parts].box;
    const int32_t first = int32_t(task % parts) * kTaskRows;
    const BinRange bins{first, lesser(first + kTaskRows, plan_.bin_rows)};
    const int64_t length = plan_.bin_columns * plan_.channels;
    Pooled* pooled = static_cast<Pooled*>(plan_.pooled) + box * plan_.pooled_per_box();
    const int level = plan_.level_of<Real>(box);
    if (level < 0) {
      return zero_bytes(pooled + first * length, (bins.end - first) * length * sizeof(Pooled));
    }
    const RoiLevel& map = plan_.levels[level];
    const RoiAxis down = plan_.axis_of<Real>(box, map, 1),
                  across = plan_.axis_of<Real>(box, map, 0);
    const bool in_one_step = blender_.suits(down, across);
    if (std::exchange(box_, box) != box) {
      resampler_.columns.set_to_bins(across, {0, plan_.bin_columns}, 0, map.width);
      if (!in_one_step) resampler_.lay_out();
    }
    rows_.set_to_bins(down, bins, 0, map.height);
    const int64_t pitch = map.width * plan_.channels, image = map.height * pitch;
    const T* data = static_cast<const T*>(map.data);
    const int64_t own = box / plan_.count * plan_.stack + plan_.place_in_stack(box);
    if (in_one_step) {
      return blender_.template apply<false>(data + own * image, pitch, rows_, resampler_.columns,
                                            pooled + first * length, length);
    }
    resampler_.apply(data + own * image, pitch, data + plan_.batch * plan_.stack * image, rows_,
                     [&](int64_t row, const Vec<Real>* values) {
                       if (values) return store_elements(pooled + row * length, values, length);
                       zero_bytes(pooled + row * length, length * sizeof(Pooled));
                     });
  }

 private:
  const RoiPlan& plan_;
  const std::vector<Visit>& order_;
  Resampler<Real> resampler_;
  PixelBlender<T> blender_;
  Weights<Real> rows_;
  int64_t box_ = -1;  // whose columns the resampler has
};

// About the bytes that are read and written. Adaptive sampling reads all of each box.
template <class Real>
int64_t cost_of(const RoiPlan& plan) {
  const int64_t boxes = plan.batch * plan.count, samples = plan.sampling_ratio;
  double elements = double(boxes) * (plan.pooled_per_box() * (2.0 + samples * samples) + 256);
  for (int64_t box = 0; box < boxes && samples == 0; ++box) {
    const int level = plan.level_of<Real>(box);
    if (level >= 0) elements += plan.reach<Real>(box, plan.levels[level]).area() * plan.channels;
  }
  return int64_t(lesser(elements * sizeof(Real), double(kMaxExtent)));
}

}  // namespace

void run(const RoiAlignPlan& plan, const Pool& pool) {
  const int64_t tasks = plan.batch * plan.count * ceil_div(plan.bin_rows, kTaskRows);
  visit_pixel_types(plan.dtype, [&]<class T, class Pooled>(T, Pooled) {
    parallel_tasks<Pooler<T, Pooled>>(pool, tasks, cost_of<Sum<Pooled>>(plan), plan,
                                      visiting_order<Sum<Pooled>>(plan));
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
