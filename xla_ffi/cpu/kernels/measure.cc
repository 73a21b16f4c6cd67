// Measures labels a run at a time. Each thread has sums of its own, which are added up at the end.
#include "cpu/kernels.h"
#include "cpu/support/each_image.h"
#include "cpu/support/row_runs.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

void add(LabelSums& sums, const LabelSums& more) {
  sums.area += more.area;
  for (int axis = 0; axis < 3; ++axis) {
    sums.coordinates[axis] += more.coordinates[axis];
    sums.low[axis] = lesser(sums.low[axis], more.low[axis]);
    sums.high[axis] = greater(sums.high[axis], more.high[axis]);
  }
}

class Measurer {
 public:
  explicit Measurer(const MeasurePlan& plan) : plan_(plan) {}

  void run(int64_t image, const Pool& pool) {
    // A thread is worth its sums only if it has far more pixels than there are labels.
    const int64_t pixels = plan_.shape.pixels(), n = plan_.max_label;
    const Pool threads{clip<int64_t>(pixels / 16 / n, 1, greater<int64_t>(pool.threads, 1)),
                       pool.schedule};
    sums_.assign(threads.threads * n, {});
    parallel_ranges(threads, plan_.shape.rows(), pixels * sizeof(int32_t),
                    [&](int64_t thread, int64_t begin, int64_t end) {
                      for (int64_t row = begin; row < end; ++row) {
                        add_row(&sums_[thread * n], image, row);
                      }
                    });
    for (int64_t label = 0; label < n; ++label) {
      for (int64_t t = 1; t < threads.threads; ++t) add(sums_[label], sums_[t * n + label]);
      plan_.write(image * n + label, sums_[label]);
    }
  }

 private:
  void add_row(LabelSums* sums, int64_t image, int32_t row) const {
    const Volumes& shape = plan_.shape;
    const int32_t* labels = plan_.labels + image * shape.pixels() + row * shape.width;
    const int32_t z = row / shape.height, y = row % shape.height;
    // At most 64 runs begin before the first of them ends.
    int32_t begins[128];
    uint32_t begun = 0, ended = 0;
    find_runs(
        labels, shape.width, std::span(plan_.labels, shape.batch * shape.pixels()),
        [&](int32_t x) { begins[begun++ % std::size(begins)] = x; },
        [&](int32_t end) {
          const int32_t begin = begins[ended++ % std::size(begins)], label = labels[begin];
          if (label < 1 || label > plan_.max_label) return;
          const uint64_t area = end - begin;
          add(sums[label - 1], {{area * (uint64_t(begin) + end - 1) / 2, area * y, area * z},
                                {begin, y, z},
                                {end, y + 1, z + 1},
                                int32_t(area)});
        });
  }

  const MeasurePlan& plan_;
  std::vector<LabelSums> sums_;
};

}  // namespace

void run(const MeasurePlan& plan, const Pool& pool) {
  if (plan.max_label == 0) return;
  const int64_t cost = plan.shape.pixels() * sizeof(int32_t) + plan.max_label * sizeof(LabelSums);
  each_image<Measurer>(pool, plan.shape.batch, cost, plan);
}

}  // namespace jaxops::cpu::JAXOPS_ISA
