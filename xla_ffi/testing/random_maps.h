// Random index maps, for remap and for fold.
#pragma once

#include "common/axis_map.h"
#include "testing/random_values.h"

namespace jaxops::testing {

inline Case map_case(Random& random, bool fold) {
  const int rank = between(random, 1, 5),
            example_rank = one_in(random, 2) ? 0 : between(random, 0, rank - 1);
  const Mode mode = one_in(random, 3) ? Mode::kConstant : Mode(random() % kModeCount);
  Shape source = random_shape(random, rank), result = source;
  Shape start(rank), step(rank, 1), dilation(rank, 1), before(rank), after(rank), traced(rank);
  std::vector<Array> per_example;
  for (int a = 0; a < rank; ++a) {
    const int64_t size = source[a],
                  reach = one_in(random, 8) ? lesser<int64_t>(2 * size + 2, 9) : 2;
    if (a < example_rank && one_in(random, 3)) source[a] = 1, step[a] = 0;
    if (a < example_rank || one_in(random, 3) || (size == 0 && mode != Mode::kConstant)) continue;
    start[a] = between(random, -reach, reach);
    result[a] = greater<int64_t>(0, size - start[a] + between(random, -1, reach));
    if (one_in(random, 4)) {
      traced[a] = 1;
      const auto make = [&] {
        return one_in(random, 8)
                   ? pick<int64_t>(random, {INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX})
                   : between(random, -size, size);
      };
      const Shape dims(result.begin(), result.begin() + example_rank);
      per_example.push_back(one_in(random, 2) ? filled<int32_t>(kS32, dims, make)
                                              : filled<int64_t>(kS64, dims, make));
    } else if (mode == Mode::kConstant && !fold && !one_in(random, 3)) {
      const int64_t stride = pick(random, {1, 2, 2, 3, 4, 7});
      (one_in(random, 2) ? step : dilation)[a] = stride;
      result[a] = lesser(result[a] * dilation[a] / step[a], size + 40);
      if (one_in(random, 2)) step[a] = -step[a], start[a] += (size - 1) * dilation[a];
    } else if (size > 2 && one_in(random, 4)) {
      before[a] = random() % 2, after[a] = random() % 2;
    }
  }
  const DType dtype = !fold               ? any_width(random)
                      : one_in(random, 5) ? pick(random, {kC64, kC128})
                                          : any_float(random);
  const bool has_fill = !fold && one_in(random, 2);
  if (has_fill)
    per_example.push_back(
        noise(random, dtype, Shape(result.begin(), result.begin() + example_rank)));
  // Only operands mark axes as example axes, and only those may be shared.
  for (int a = 0; per_example.empty() && a < example_rank; ++a) source[a] = result[a], step[a] = 1;
  per_example.insert(per_example.begin(),
                     fold ? quarters(random, dtype, result) : noise(random, dtype, source));
  return {per_example,
          {{dtype, fold ? source : result}},
          {{"mode", {int64_t(mode)}},
           {"start", start},
           {"step", step},
           {"dilation", dilation},
           {"trim_before", before},
           {"trim_after", after},
           {"traced", traced},
           {"has_fill", {has_fill}}}};
}

}  // namespace jaxops::testing
