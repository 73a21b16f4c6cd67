#include "testing/random_masks.h"

namespace jaxops::testing {
namespace {

Case measure_case(Random& random) {
  const int rank = between(random, 2, 3);
  const Shape batch = random_batch(random), sides = random_volume(random, rank);
  Shape dims = batch;
  dims.insert(dims.end(), sides.begin(), sides.end());
  const int64_t n = length(random, 300);

  Case call;
  call.operands = {
      random_pattern<int32_t>(random, kS32, dims, {0, 1, 2, 5, 200, -1, INT32_MAX, INT32_MIN})};
  call.results = {
      {kS32, join(batch, {n})}, {kS32, join(batch, {n, 2 * rank})}, {kF32, join(batch, {n, rank})}};
  add_opaque_workspace(call, batch, MeasureLayout<ExactSize>(n).parts.lines);
  call.moves_bits = true;
  return call;
}

}  // namespace

const Generator measure_v1_calls{1, measure_case};

}  // namespace jaxops::testing
