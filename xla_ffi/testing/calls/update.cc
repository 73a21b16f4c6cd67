#include "testing/random_values.h"

namespace jaxops::testing {
namespace {

Case update_case(Random& random) {
  const int rank = between(random, 1, 5);
  const Shape dims = random_shape(random, rank);
  Shape start(rank), step(rank, 1), size(rank, -1), value = dims;
  for (int a = 0; a < rank; ++a) {
    if (dims[a] > 0 && one_in(random, 2)) {
      step[a] = pick(random, {1, 1, 2, 3, -1, -2});
      start[a] = between(random, 0, dims[a] - 1);
      const int64_t most =
          (step[a] > 0 ? dims[a] - 1 - start[a] : start[a]) / std::abs(step[a]) + 1;
      value[a] = size[a] = one_in(random, 2) ? most : between(random, 0, most);
    }
    if (one_in(random, 4)) value[a] = 1;
  }
  const DType dtype = any_width(random);
  return {{noise(random, dtype, dims), noise(random, dtype, value)},
          {{dtype, dims}},
          {{"start", start}, {"step", step}, {"size", size}}};
}

}  // namespace

const Generator update_v1_calls{6, update_case};

}  // namespace jaxops::testing
