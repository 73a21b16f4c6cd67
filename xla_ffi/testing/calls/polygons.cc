#include "testing/random_canvas.h"

namespace jaxops::testing {
namespace {

// Vertices on a grid of halves put many centres exactly on an edge.
Case polygons_case(Random& random) {
  const Shape batch = random_batch(random);
  const int64_t n = length(random, one_in(random, 8) ? 40 : 4), slots = length(random, 100);
  const int64_t height = length(random, n > 4 ? 40 : 300);
  const int64_t width = length(random, height < 40 ? 400 : 140);
  const int steps = pick(random, {1, 2, 2, 100}), between_gaps = pick(random, {4, 20, 1000});
  int axis = 0;
  Case call;
  call.operands = {filled<float>(kF32, join(batch, {n, slots, 2}), [&] {
    const int64_t side = steps * (axis++ % 2 ? height : width);
    if (one_in(random, 2 * between_gaps)) return pick<float>(random, {NAN, INFINITY, -INFINITY});
    if (one_in(random, 40)) return pick<float>(random, {-3e38f, 3e38f, -1e20f, 1e9f, 1e-42f});
    return float(between(random, -side / 8 - 2, side + side / 8 + 2)) / steps;
  })};
  add_canvas(random, call, batch, n, height, width, MaskOutput(random() % 4));
  return call;
}

}  // namespace

const Generator polygons_v1_calls{2, polygons_case};

}  // namespace jaxops::testing
