// The lower envelope of one line's parabolas, in time that follows the line whatever it holds.
//
// P. Felzenszwalb and D. Huttenlocher, "Distance transforms of sampled functions", Theory of
// Computing 8, 2012. Here the test of a parabola has no division.
#pragma once

#include <vector>

#include "common/portable.h"

namespace jaxops::cpu::JAXOPS_ISA {

class Envelope {
 public:
  // Replaces each of `count` squares, which lie `step` apart. `weight` is the squared spacing.
  void lower(float* line, int64_t step, int32_t count, double weight) {
    stack_.resize(greater<size_t>(stack_.size(), count));
    // No parabola reaches past a zero, so the stretches between zeros are independent.
    for (int32_t begin = 0, end; begin < count; begin = end) {
      while (begin < count && line[begin * step] == 0) ++begin;
      for (end = begin; end < count && line[end * step] != 0;) ++end;
      if (begin == end) return;
      const int32_t size = build(line, step, greater(begin - 1, 0), lesser(end + 1, count), weight);
      if (size > 0) evaluate(line, step, begin, end, size, weight);
    }
  }

 private:
  struct Parabola {
    double at, height;
  };

  // Returns the number of parabolas that are lowest somewhere.
  int32_t build(const float* line, int64_t step, int32_t begin, int32_t end, double weight) {
    Parabola* stack = stack_.data();
    int32_t size = 0;
    for (int32_t x = begin; x < end; ++x) {
      const Parabola next{double(x), line[x * step]};
      if (next.height == INFINITY) continue;
      // The top is hidden if it lies on or above its neighbours where those two cross.
      for (; size >= 2; --size) {
        const Parabola &below = stack[size - 2], &top = stack[size - 1];
        const double a = top.at - below.at, b = next.at - top.at;
        if (b * (top.height - below.height) + a * (top.height - next.height) <
            weight * a * b * (a + b)) {
          break;
        }
      }
      stack[size++] = next;
    }
    return size;
  }

  void evaluate(float* line, int64_t step, int32_t begin, int32_t end, int32_t size,
                double weight) const {
    const Parabola *lowest = stack_.data(), *last = lowest + size - 1;
    for (int32_t x = begin; x < end; ++x) {
      const auto value = [=](const Parabola* p) {
        return p->height + weight * (x - p->at) * (x - p->at);
      };
      double least = value(lowest);
      for (double next; lowest != last && (next = value(lowest + 1)) <= least; ++lowest)
        least = next;
      line[x * step] = float(least);
    }
  }

  std::vector<Parabola> stack_;
};

}  // namespace jaxops::cpu::JAXOPS_ISA
