// The shapes and arrays from which random calls are made.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "testing/random_calls.h"

namespace jaxops::testing {

using Shape = std::vector<int64_t>;
using enum DType;

inline int64_t between(Random& random, int64_t low, int64_t high) {
  return low + int64_t(random() % uint64_t(high - low + 1));
}

template <class T>
T pick(Random& random, std::initializer_list<T> options) {
  return options.begin()[random() % options.size()];
}

inline bool one_in(Random& random, int n) { return random() % n == 0; }

// Mostly short, sometimes empty, sometimes up to `longest`.
inline int64_t length(Random& random, int64_t longest) {
  return one_in(random, 40)
             ? 0
             : between(random, 1, one_in(random, 2) ? longest : lesser<int64_t>(longest, 6));
}

// Any one axis may be long, and now and then the whole is large enough for several threads.
inline Shape random_shape(Random& random, int rank) {
  Shape shape(rank);
  int64_t room = one_in(random, 12) ? 400000 : 6000;
  for (int64_t& dim : shape)
    room /= greater<int64_t>(1, dim = length(random, lesser<int64_t>(room, rank > 2 ? 150 : room)));
  std::ranges::shuffle(shape, random);
  return shape;
}

inline Shape join(Shape batch, std::initializer_list<int64_t> trailing) {
  batch.insert(batch.end(), trailing);
  return batch;
}

template <class T, class Make>
Array filled(DType dtype, Shape dims, Make make) {
  Array array{dtype, std::move(dims)};
  array.bytes.resize(element_count(array.dims) * element_bytes(dtype));
  for (size_t at = 0; at < array.bytes.size(); at += sizeof(T)) {
    const T value = T(make());
    std::memcpy(&array.bytes[at], &value, sizeof value);
  }
  return array;
}

inline Array noise(Random& random, DType dtype, Shape dims) {
  return filled<uint8_t>(dtype, std::move(dims), [&] { return random(); });
}

// Small multiples of a quarter: their sums and products are exact in any order.
inline Array quarters(Random& random, DType dtype, Shape dims) {
  Array array;
  visit_float(dtype == kC64    ? kF32
              : dtype == kC128 ? kF64
                               : dtype,
              [&]<class T>(T) {
                array = filled<T>(dtype, dims, [&] { return between(random, -4, 4) / 4.0f; });
              });
  return array;
}

inline DType any_width(Random& random) { return pick(random, {kU8, kBF16, kF32, kS64, kC128}); }
inline DType any_float(Random& random) { return pick(random, {kF32, kF32, kF64, kBF16, kF16}); }

inline Array windows(Random& random, Shape batch, int64_t n, int64_t height, int64_t width) {
  int corner = 0;
  return filled<int32_t>(kS32, join(batch, {n, 4}), [&] {
    const int64_t side = corner % 2 ? height : width, far = corner++ % 4 >= 2 ? side / 3 : 0;
    if (one_in(random, 12)) return pick<int64_t>(random, {INT32_MIN, INT32_MAX});
    return between(random, far - 2, far + side * 2 / 3 + 2);
  });
}

inline Shape random_batch(Random& random) {
  Shape batch(between(random, 0, 2));
  for (int64_t& dim : batch) dim = length(random, 2);
  return batch;
}

inline void add_opaque_workspace(Case& call, Shape batch, ExactSize lines) {
  call.results.push_back({kU8, join(std::move(batch), {int64_t(lines), kLineBytes})});
  call.has_workspace = true;
}

// The operands that every call on logits draws from.
struct Head {
  Shape batch;
  int64_t height, width, k, n;
  DType dtype;
  Array protos, coeffs;

  explicit Head(Random& random)
      : batch(random_batch(random)),
        height(length(random, 28)),
        width(length(random, height <= 3 ? 300 : 40)),
        k(one_in(random, 4) ? 32 : length(random, 70)),
        n(length(random, one_in(random, 6) ? 140 : 12)),
        dtype(any_float(random)),
        protos(quarters(random, dtype, join(batch, {height, width, k}))),
        coeffs(quarters(random, dtype, join(batch, {n, k}))) {}

  double tolerance() const { return dtype == kF64 ? 1e-11 : dtype == kF32 ? 2e-4 : 1e-2; }

  void add_workspace(Random& random, Case& call, bool for_coeffs) const {
    const Shape dims = join(batch, {between(random, 1, 5), n});
    call.results.push_back({sum_dtype(dtype), for_coeffs ? join(dims, {k}) : dims});
    call.has_workspace = true;
  }
};

}  // namespace jaxops::testing
