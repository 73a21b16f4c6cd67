// Connected components, by uniting the runs of each row and not its pixels.
//
// An image is split into bands of rows, and each band finds its own components, or "parts". One
// thread then unites the parts that meet at the seams, and the bands write their rows.
#include <numeric>

#include "cpu/huge_pages.h"
#include "cpu/kernels.h"
#include "cpu/kernels/components/forest.h"
#include "cpu/support/each_image.h"
#include "cpu/support/row_runs.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

// Each seam costs a row, or a slice of a volume, on one thread. Runs cost more than their pixels.
constexpr int64_t kBandsPerThread = 2, kPixelCost = 6;

// With fewer runs in a band, zeroing huge pages for them would cost more than small pages' faults.
constexpr int32_t kManyRuns = 1 << 15;

struct Run {
  int32_t begin, end;
};

// Room that is not zeroed, and whose pages the system supplies only where it is written.
template <class T>
class Room {
 public:
  T* reserve(int64_t count) {
    if (count > count_) data_.reset(new T[count_ = count]);
    return data_.get();
  }

 private:
  std::unique_ptr<T[]> data_;
  int64_t count_ = 0;
};

struct Band {
  int32_t first_row, end_row;
  int32_t* row_starts;  // each row's first run, and one more
  Run* runs;
  int32_t* parts;  // of each run. While the band is being read, its parent
  int32_t part_count, first_part;

  std::pair<int32_t, int32_t> runs_of(int32_t row) const {
    return {row_starts[row - first_row], row_starts[row - first_row + 1]};
  }
};

template <class T>
class Labeller {
 public:
  explicit Labeller(const ComponentsPlan& plan)
      : plan_(plan),
        width_(plan.shape.width),
        all_(static_cast<const T*>(plan.image), plan.shape.batch * plan.shape.pixels()) {}

  void run(int64_t image, const Pool& pool) {
    const int64_t pixels = plan_.shape.pixels(), cost = pixels * kPixelCost;
    image_ = all_.data() + image * pixels;
    split(pool.threads > 1 ? pool.threads * kBandsPerThread : 1);
    const auto each_band = [&](auto work) {
      parallel_for(pool, std::ssize(bands_), cost, [&](int64_t begin, int64_t end) {
        for (int64_t b = begin; b < end; ++b) work(bands_[b]);
      });
    };
    each_band([&](Band& band) { find_parts(band); });
    plan_.counts[image] = join_parts();
    each_band([&](const Band& band) { write(band, plan_.labels + image * pixels); });
  }

 private:
  // Each pixel may be a run.
  void split(int64_t wanted) {
    const int64_t rows = plan_.shape.rows(), count = lesser(wanted, rows);
    int32_t* row_starts = row_starts_.reserve(rows + count);
    Run* runs = runs_.reserve(rows * width_);
    int32_t* parts = parts_.reserve(rows * width_);
    bands_.clear();
    for (int64_t b = 0; b < count; ++b) {
      const int32_t first = rows * b / count, end = rows * (b + 1) / count;
      bands_.push_back({first, end, row_starts + first + b, runs + first * width_,
                        parts + first * width_, 0, 0});
    }
  }

  template <class Visit>
  JAXOPS_INLINE void each_earlier_row(int32_t row, Visit visit) const {
    const int32_t height = plan_.shape.height, z = row / height;
    plan_.each_neighbour_row(z, row - z * height,
                             [&](NeighbourRow at) __attribute__((always_inline)) {
                               visit(row + at.dz * height + at.dy, at.slack);
                             });
  }

  // Calls `join(run, earlier run)` for each pair of runs of the two rows that touch and are equal.
  template <class Join>
  JAXOPS_INLINE void each_touch(const Band& band, int32_t row, const Band& earlier_band,
                                int32_t earlier_row, int slack, Join join) const {
    const T *values = image_ + row * width_, *earlier_values = image_ + earlier_row * width_;
    const Run *runs = band.runs, *earlier_runs = earlier_band.runs;
    const auto [begin, end] = band.runs_of(row);
    auto [first, earlier_end] = earlier_band.runs_of(earlier_row);
    for (int32_t r = begin; r < end; ++r) {
      const Run run = runs[r];
      while (first < earlier_end && earlier_runs[first].end + slack <= run.begin) ++first;
      for (int32_t e = first; e < earlier_end && earlier_runs[e].begin < run.end + slack; ++e) {
        if (values[run.begin] == earlier_values[earlier_runs[e].begin]) join(r, e);
      }
    }
  }

  void find_parts(Band& band) const {
    Run* runs = band.runs;
    int32_t *parents = band.parts, begun = 0, ended = 0;
    band.row_starts[0] = 0;
    for (int32_t row = band.first_row; row < band.end_row; ++row) {
      find_runs(
          image_ + row * width_, width_, all_,
          [&](int32_t x) { runs[begun].begin = x, parents[begun] = begun, ++begun; },
          [&](int32_t x) { runs[ended++].end = x; });
      band.row_starts[row - band.first_row + 1] = begun;
      if (begun >= kManyRuns && band.runs_of(row).first < kManyRuns) {
        const int64_t room = (band.end_row - band.first_row) * width_;
        advise_huge_pages(runs, room * sizeof *runs);
        advise_huge_pages(parents, room * sizeof *parents);
      }
      each_earlier_row(row, [&](int32_t earlier, int slack) __attribute__((always_inline)) {
        if (earlier < band.first_row) return;
        each_touch(band, row, band, earlier, slack, [=](int32_t run, int32_t other) {
          unite_roots(parents, root_of(parents, run), root_of(parents, other));
        });
      });
    }
    band.part_count = number_sets(parents, begun);
  }

  // Works out what each part's pixels will hold, and returns the number of components.
  int32_t join_parts() {
    int32_t parts = 0;
    for (Band& band : bands_) band.first_part = std::exchange(parts, parts + band.part_count);
    int32_t* parents = values_ = values_room_.reserve(parts);
    std::iota(parents, parents + parts, 0);
    const int64_t seam_rows = plan_.shape.depth > 1 ? plan_.shape.height + 1 : 1;
    for (const Band& band : std::span(bands_).subspan(lesser<size_t>(1, bands_.size()))) {
      const int32_t end = lesser<int64_t>(band.end_row, band.first_row + seam_rows);
      for (int32_t row = band.first_row; row < end; ++row) {
        each_earlier_row(row, [&](int32_t earlier, int slack) {
          const Band* holder = &band;
          while (earlier < holder->first_row) --holder;
          if (holder == &band) return;
          each_touch(band, row, *holder, earlier, slack, [&](int32_t run, int32_t other) {
            unite_roots(parents, root_of(parents, band.first_part + band.parts[run]),
                        root_of(parents, holder->first_part + holder->parts[other]));
          });
        });
      }
    }
    const int32_t count = number_sets(parents, parts);
    if (plan_.gives_areas) {
      const std::vector<int32_t> areas = areas_of(count);
      for (int32_t part = 0; part < parts; ++part) values_[part] = areas[values_[part]];
    } else {
      for (int32_t part = 0; part < parts; ++part) ++values_[part];
    }
    return count;
  }

  std::vector<int32_t> areas_of(int32_t components) const {
    std::vector<int32_t> areas(components);
    for (const Band& band : bands_) {
      for (int32_t r = 0; r < band.runs_of(band.end_row - 1).second; ++r) {
        areas[values_[band.first_part + band.parts[r]]] += band.runs[r].end - band.runs[r].begin;
      }
    }
    return areas;
  }

  // Whole vectors run past each stretch, into pixels that are written later.
  void write(const Band& band, int32_t* labels) const {
    constexpr int lanes = kLanes<int32_t>;
    const int32_t* values = values_ + band.first_part;
    int32_t *to = labels + band.first_row * width_, *band_end = labels + band.end_row * width_;
    const auto fill_to = [&](int32_t* end, int32_t value) __attribute__((always_inline)) {
      if (band_end - end < lanes) [[unlikely]] {
        std::fill(to, end, value);
      } else {
        do prefetch(to, kPrefetchLead), store(to, splat(value));
        while ((to += lanes) < end);
      }
      to = end;
    };
    for (int32_t row = band.first_row; row < band.end_row; ++row) {
      int32_t* start = labels + row * width_;
      for (auto [r, end] = band.runs_of(row); r < end; ++r) {
        fill_to(start + band.runs[r].begin, 0);
        fill_to(start + band.runs[r].end, values[band.parts[r]]);
      }
    }
    std::fill(to, band_end, 0);
  }

  const ComponentsPlan& plan_;
  const int64_t width_;
  const std::span<const T> all_;
  const T* image_ = nullptr;
  std::vector<Band> bands_;
  int32_t* values_ = nullptr;  // of each part
  Room<Run> runs_;
  Room<int32_t> row_starts_, parts_, values_room_;
};

}  // namespace

void run(const ComponentsPlan& plan, const Pool& pool) {
  visit_element(plan.element_bytes, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      each_image<Labeller<T>>(pool, plan.shape.batch, plan.shape.pixels() * kPixelCost, plan);
    }
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
