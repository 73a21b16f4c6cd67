#include "testing/random_values.h"

namespace jaxops::testing {
namespace {

Case crop_case(Random& random) {
  const Shape batch = random_batch(random), nhw = random_shape(random, 3);
  const int64_t layout = random() % 2;
  const Shape dims =
      layout ? join(batch, {nhw[1], nhw[2], nhw[0]}) : join(batch, {nhw[0], nhw[1], nhw[2]});
  const DType dtype = any_width(random);
  return {{noise(random, dtype, dims), windows(random, batch, nhw[0], nhw[1], nhw[2])},
          {{dtype, dims}},
          {{"layout", {layout}}}};
}

}  // namespace

const Generator crop_v1_calls{6, crop_case};

}  // namespace jaxops::testing
