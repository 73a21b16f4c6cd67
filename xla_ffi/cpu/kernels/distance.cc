// The distance transform, in place in the result. The scan runs along the first axis, with the
// lanes of a vector on neighbouring lines. Axes of one pixel are left out.
#include <bit>

#include "cpu/kernels.h"
#include "cpu/kernels/distance/envelope.h"
#include "cpu/kernels/distance/window_search.h"
#include "cpu/support/bytes.h"
#include "cpu/support/each_image.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

constexpr int64_t kPixelCost = 24;

// Lines that are scanned together. Their rows should be long enough to stream.
constexpr int64_t kScanLines = 1024;

// The squared distance to the nearest zero of each of `lines` neighbouring lines.
void scan(float* squares, const uint8_t* mask, int64_t lines, int64_t count, int64_t step,
          float spacing) {
  // Counting on from here cannot wrap round, and stays apart from every real count.
  constexpr uint32_t kNoZero = 1u << 31;
  uint32_t since_zero[kScanLines];
  std::fill_n(since_zero, lines, kNoZero);
  for (int64_t k = 0; k < count; ++k) {
    const uint8_t* __restrict is_set = mask + k * step;
    auto* __restrict counts = reinterpret_cast<uint32_t*>(squares + k * step);
    for (int64_t i = 0; i < lines; ++i)
      counts[i] = since_zero[i] = is_set[i] ? since_zero[i] + 1 : 0;
  }
  std::fill_n(since_zero, lines, kNoZero);
  for (int64_t k = count - 1; k >= 0; --k) {
    auto* __restrict row = reinterpret_cast<uint32_t*>(squares + k * step);
    for (int64_t i = 0; i < lines; ++i) {
      const int32_t nearest = since_zero[i] = lesser(row[i], since_zero[i] + 1);
      const float distance = float(nearest) * spacing;
      const uint32_t is_far = nearest >> 31, infinity = std::bit_cast<uint32_t>(INFINITY);
      row[i] = (std::bit_cast<uint32_t>(distance * distance) & ~is_far) | (infinity & is_far);
    }
  }
}

void take_roots(float* to, const float* squares, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes<float> <= count; i += kLanes<float>) {
    store(to + i, square_root(load<Vec<float>>(squares + i)));
  }
  for (; i < count; ++i) to[i] = std::sqrt(squares[i]);
}

// The later passes. Each copies its lines between margins of infinity, and searches them. If that
// fails anywhere, it builds their envelopes instead.
class LinePasses {
  static constexpr int kWidth = WindowSearch::kWidth, kReach = WindowSearch::kReach;

 public:
  // Along the contiguous axis, which comes last, and so also takes the roots.
  void along_rows(float* rows, int64_t row_count, int32_t width, double weight) {
    search_.set_weight(weight);
    padded_.assign(width + kWidth + 2 * kReach, INFINITY);
    lowered_.resize(width + kWidth);
    float* line = padded_.data() + kReach;
    for (float* row = rows; row < rows + row_count * width; row += width) {
      std::copy_n(row, width, line);
      int64_t x = 0;
      while (x < width &&
             search_.run(&lowered_[x], line + x, 1, lesser<int64_t>(width - x, kWidth))) {
        x += kWidth;
      }
      if (x < width) envelope_.lower(line, 1, width, weight);
      take_roots(row, x < width ? line : lowered_.data(), width);
    }
  }

  // Down up to `kWidth` neighbouring columns.
  void down_columns(float* first, int columns, int32_t height, int64_t pitch, double weight) {
    search_.set_weight(weight);
    padded_.resize((int64_t(height) + 2 * kReach) * kWidth);
    float* lines = padded_.data() + kReach * kWidth;
    std::fill_n(padded_.data(), kReach * kWidth, INFINITY);
    std::fill_n(lines + int64_t(height) * kWidth, kReach * kWidth, INFINITY);
    const auto copy = [=](float* to, const float* from) {
      copy_bytes(reinterpret_cast<char*>(to), reinterpret_cast<const char*>(from),
                 columns * sizeof(float));
    };
    for (int64_t y = 0; y < height; ++y) copy(lines + y * kWidth, first + y * pitch);
    int64_t y = 0;
    for (float found[kWidth]; y < height && search_.run(found, lines + y * kWidth, kWidth, columns);
         ++y) {
      copy(first + y * pitch, found);
    }
    if (y == height) return;
    for (int x = 0; x < columns; ++x) envelope_.lower(lines + x, kWidth, height, weight);
    for (y = 0; y < height; ++y) copy(first + y * pitch, lines + y * kWidth);
  }

 private:
  WindowSearch search_;
  Envelope envelope_;
  std::vector<float> padded_, lowered_;
};

class Transformer {
 public:
  explicit Transformer(const DistancePlan& plan) : plan_(plan) {
    for (int axis = 0; axis < 3; ++axis) {
      if (plan.side(axis) > 1 || (axis == 2 && axes_.empty())) axes_.push_back(axis);
    }
  }

  void run(int64_t image, const Pool& pool) {
    const int64_t pixels = plan_.shape.pixels(), cost = pixels * kPixelCost;
    float* result = plan_.distances + image * pixels;
    if (!plan_.has_valid_spacing(image)) return void(std::fill_n(result, pixels, NAN));
    const auto weight = [&](int axis) { return std::pow(double(plan_.spacing(image, axis)), 2); };

    const int first = axes_.front();
    const int64_t lines = plan_.stride(first);
    const int64_t strip = clip<int64_t>(ceil_div(lines, 16 * pool.threads) * 16, 16, kScanLines);
    parallel_for(pool, ceil_div(lines, strip), cost, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin * strip; at < end * strip; at += strip) {
        scan(result + at, plan_.mask + image * pixels + at, lesser(strip, lines - at),
             plan_.side(first), lines, plan_.spacing(image, first));
      }
    });
    if (axes_.size() == 1) return take_roots(result, result, pixels);

    passes_.resize(greater<size_t>(passes_.size(), pool.threads));
    const int32_t width = plan_.side(axes_.back()), height = plan_.shape.height;
    if (axes_.size() == 3) {
      const int64_t groups = ceil_div(width, WindowSearch::kWidth);
      const auto columns = [&](int64_t thread, int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task) {
          const int64_t x = task % groups * WindowSearch::kWidth;
          passes_[thread].down_columns(result + task / groups * lines + x,
                                       lesser<int64_t>(width - x, WindowSearch::kWidth), height,
                                       width, weight(1));
        }
      };
      parallel_ranges(pool, plan_.shape.depth * groups, cost, columns);
    }
    parallel_ranges(pool, pixels / width, cost, [&](int64_t thread, int64_t begin, int64_t end) {
      passes_[thread].along_rows(result + begin * width, end - begin, width, weight(axes_.back()));
    });
  }

 private:
  const DistancePlan& plan_;
  std::vector<int> axes_;
  std::vector<LinePasses> passes_;  // for each thread
};

}  // namespace

void run(const DistancePlan& plan, const Pool& pool) {
  if (plan.shape.pixels() == 0) return;
  each_image<Transformer>(pool, plan.shape.batch, plan.shape.pixels() * kPixelCost, plan);
}

}  // namespace jaxops::cpu::JAXOPS_ISA
