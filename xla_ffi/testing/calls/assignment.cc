#include "testing/random_values.h"

namespace jaxops::testing {
namespace {

Case assignment_case(Random& random) {
  const Shape batch = random_batch(random);
  int64_t n = length(random, 14), m = length(random, one_in(random, 5) ? 600 : 20);
  if (one_in(random, 8)) n = length(random, 5), m = kMaxSharedSide + between(random, 0, 80);
  if (one_in(random, 2)) std::swap(n, m);
  const DType dtype = pick(random, {kF32, kF32, kF64, kF64, kS32, kU32});
  const int spread = pick(random, {0, 2, 1000, -1}), wildness = pick(random, {1, 2, 9, 1000, 1000});

  // Where most lines may use only the first few of the others, some must stay unassigned.
  const int64_t few = is_float(dtype) && one_in(random, 2) ? between(random, 1, 6) : n + m;

  Case call;
  visit_cost(dtype, [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    int64_t place = 0;
    call.operands.push_back(filled<T>(dtype, join(batch, {n, m}), [&]() -> T {
      const int64_t row = place / m % n, column = place++ % m;
      if (lesser(row, column) >= few || (few < n + m && one_in(random, 2)))
        return Limits::infinity();
      if (!one_in(random, wildness)) {
        return spread < 0 ? T(row * column) : T(between(random, 0, 3 * spread)) / 3;
      }
      return pick<T>(random, {Limits::quiet_NaN(), Limits::infinity(), T(-Limits::infinity()),
                              Limits::quiet_NaN(), Limits::max(), Limits::lowest(), T(1e9)});
    }));
  });
  for (const int64_t side : {n, m}) {
    const int rarity = pick(random, {1, 2, 1000, 1000, 1000, 1000});
    call.operands.push_back(
        filled<uint8_t>(kBool, join(batch, {side}), [&] { return !one_in(random, rarity); }));
    call.results.push_back({kS32, join(batch, {side})});
  }
  call.results.push_back({kS32, join(batch, {kAssignmentWords * greater(n, m) + 1})});
  call.attributes = {{"maximize", {one_in(random, 3)}}};
  call.has_workspace = call.moves_bits = true;
  return call;
}

}  // namespace

const Generator assignment_v1_calls{1, assignment_case};

}  // namespace jaxops::testing
