#include "testing/random_canvas.h"

namespace jaxops::testing {
namespace {

// The threshold is an irrational way from the values, so rounding all but never decides a pixel.
Case paste_case(Random& random) {
  const Shape batch = random_batch(random);
  const int64_t n = length(random, one_in(random, 8) ? 140 : 6);
  const int64_t height = length(random, n > 6 ? 20 : 140),
                width = length(random, height < 9 ? 300 : 90);
  const DType dtype = any_float(random);
  Case call{{quarters(random, dtype, join(batch, {n, length(random, 14), length(random, 40)}))},
            {},
            {},
            {{"threshold", 0.318309886}}};
  int corner = 0;
  visit_wide(dtype, [&]<class Real>(Real) {
    call.operands.push_back(filled<Real>(sum_dtype(dtype), join(batch, {n, 4}), [&] {
      const int64_t side = 4 * (corner % 2 ? height : width),
                    far = corner++ % 4 >= 2 ? side / 3 : 0;
      if (one_in(random, 30)) return pick<float>(random, {NAN, INFINITY, -3e38f, 3e38f, -1e9f});
      return between(random, far - 9, far + side * 2 / 3 + 9) / 4.0f;
    }));
  });
  call.operands.push_back(image_sizes(random, batch, height, width));
  add_canvas(random, call, batch, n, height, width, MaskOutput(random() % 4));
  return call;
}

}  // namespace

const Generator paste_v1_calls{3, paste_case};

}  // namespace jaxops::testing
