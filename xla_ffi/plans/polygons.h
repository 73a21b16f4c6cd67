// The plan for filling polygons.
//
// An edge crosses the rows whose centres lie from its top up to, but not at, its bottom. In each it
// flips the pixels whose centres are on it or to its right. That test is exact, so every back end
// sets the same pixels, and outlines that share an edge leave no gap.
#pragma once

#include <cstring>

#include "common/canvas.h"

namespace jaxops {

// So that the centre of every pixel is a float.
constexpr int32_t kMaxPolygonSide = 1 << 23;

struct Vertex {
  float x, y;

  JAXOPS_INLINE bool is_finite() const { return all_finite(x, y); }
};

// The first pixel whose centre is at `position` or beyond, within [low, high].
JAXOPS_INLINE int32_t first_pixel_from(double position, int32_t low, int32_t high) {
  return int32_t(std::ceil(clip<double>(position - 0.5, low, high)));
}

// The box around some vertices.
struct Extent {
  float x1 = INFINITY, y1 = INFINITY, x2 = -INFINITY, y2 = -INFINITY;

  JAXOPS_INLINE void add(Vertex v) {
    x1 = lesser(x1, v.x), y1 = lesser(y1, v.y), x2 = greater(x2, v.x), y2 = greater(y2, v.y);
  }

  // The pixels of `bounds` whose centres the vertices may enclose.
  JAXOPS_INLINE Window pixels(Window bounds) const {
    return {first_pixel_from(x1, bounds.x1, bounds.x2), first_pixel_from(y1, bounds.y1, bounds.y2),
            first_pixel_from(x2, bounds.x1, bounds.x2), first_pixel_from(y2, bounds.y1, bounds.y2)};
  }
};

// `digits` times a power of two, which holds the product of two floats with no rounding.
struct ExactNumber {
  int64_t digits;
  int exponent;  // with a bias

  JAXOPS_INLINE static ExactNumber of(float value) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    const int32_t exponent = bits >> 23 & 255, digits = (bits & 0x7fffff) | (exponent > 0) << 23;
    return {bits < 0 ? -digits : digits, greater(exponent, 1)};
  }

  JAXOPS_INLINE static ExactNumber product(float a, float b) {
    return {of(a).digits * of(b).digits, of(a).exponent + of(b).exponent};
  }
};

// Adds from the least exponent up. Each step drops the bits below the next term by rounding down,
// which cannot change whether the whole is negative.
template <int count>
JAXOPS_INLINE bool is_sum_negative(ExactNumber (&terms)[count]) {
  int64_t sum = 0;
  int exponent = 0;
  JAXOPS_UNROLL
  for (int i = 0; i < count; ++i) {
    JAXOPS_UNROLL
    for (int j = i + 1; j < count; ++j) {
      const ExactNumber a = terms[i], b = terms[j];
      terms[i] = b.exponent < a.exponent ? b : a, terms[j] = b.exponent < a.exponent ? a : b;
    }
    sum = (sum >> lesser(terms[i].exponent - exponent, 63)) + terms[i].digits;
    exponent = terms[i].exponent;
  }
  return sum < 0;
}

class Edge {
 public:
  JAXOPS_INLINE Edge(Vertex a, Vertex b) : top_(a.y < b.y ? a : b), bottom_(a.y < b.y ? b : a) {}

  JAXOPS_INLINE int32_t first_row(Window area) const {
    return first_pixel_from(top_.y, area.y1, area.y2);
  }
  JAXOPS_INLINE int32_t end_row(Window area) const {
    return first_pixel_from(bottom_.y, area.y1, area.y2);
  }

  // Of an edge that crosses a row.
  JAXOPS_INLINE double slope() const {
    return (double(bottom_.x) - top_.x) / (double(bottom_.y) - top_.y);
  }

  // The first pixel that it flips in the row `y`, within [area.x1, area.x2]. An estimate in double
  // nearly always settles that. Otherwise a bisection does, among the pixels within its error.
  JAXOPS_INLINE int32_t first_flipped(int32_t y, double slope, Window area) const {
    const Vertex near = size_of(top_) < size_of(bottom_) ? top_ : bottom_;
    const double run = (y + 0.5 - near.y) * slope, x = near.x + run;
    const double error = (std::fabs(run) + std::fabs(near.x) + 1) * 0x1p-49;
    int32_t low = first_pixel_from(x - error, area.x1, area.x2);
    int32_t high = first_pixel_from(x + error, area.x1, area.x2);
    while (low < high) {
      const int32_t middle = (low + high) / 2;
      is_left({float(middle) + 0.5f, float(y) + 0.5f}) ? low = middle + 1 : high = middle;
    }
    return low;
  }

 private:
  JAXOPS_INLINE static float size_of(Vertex v) { return greater(std::fabs(v.x), std::fabs(v.y)); }

  // The sign of the cross product of `p - top` and `bottom - top`, multiplied out.
  JAXOPS_INLINE bool is_left(Vertex p) const {
    using N = ExactNumber;
    N terms[] = {N::product(p.x, bottom_.y),    N::product(-p.x, top_.y),
                 N::product(-p.y, bottom_.x),   N::product(p.y, top_.x),
                 N::product(top_.y, bottom_.x), N::product(-top_.x, bottom_.y)};
    return is_sum_negative(terms);
  }

  Vertex top_, bottom_;
};

struct PolygonsPlan {
  const Vertex* vertices;
  int32_t slots;  // for the vertices of an instance. One that is not finite ends an outline
  Canvas canvas;
};

PolygonsPlan plan_polygons(const Call& call);

}  // namespace jaxops
