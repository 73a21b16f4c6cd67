// Images and volumes of a few values, in patterns that make components and distances hard.
#pragma once

#include "testing/random_values.h"

namespace jaxops::testing {

// Now and then there are enough pixels for several threads, or sides of several tiles and words.
inline Shape random_volume(Random& random, int rank) {
  Shape sides(rank);
  int64_t room = one_in(random, 16) ? 120'000 : 5000;
  for (int k = 0; k < rank; ++k) {
    const int64_t longest = k + 1 == rank ? room : rank == 2 ? 300 : 40;
    const int64_t most = lesser(longest, room);
    sides[k] = room > 5000 ? between(random, (most + 1) / 2, most) : length(random, most);
    room /= greater<int64_t>(sides[k], 1);
  }
  std::ranges::shuffle(sides, random);
  return sides;
}

// Each pixel is one of `values`, of which the first is zero.
template <class T>
Array random_pattern(Random& random, DType dtype, Shape dims, std::initializer_list<T> values) {
  const int64_t width = greater<int64_t>(dims.back(), 1),
                kinds = between(random, 1, values.size() - 1);
  const int zero_percent = pick(random, {0, 0, 1, 10, 41, 59, 75, 100});
  const int stickiness = pick(random, {1, 1, 4, 60}), is_comb = one_in(random, 6);
  const int64_t lone_zero = random() % (element_count(dims) + 1);
  std::vector<T> made;
  return filled<T>(dtype, dims, [&] {
    const int64_t at = std::ssize(made);
    T value = between(random, 1, 100) <= zero_percent ? 0 : values.begin()[1 + random() % kinds];
    if (at >= width && !one_in(random, stickiness))
      value = made[at - (one_in(random, 2) ? 1 : width)];
    if (is_comb && !one_in(random, 30)) value = values.begin()[at % width % 2];
    made.push_back(value);
    return at == lone_zero ? 0 : value;
  });
}

}  // namespace jaxops::testing
