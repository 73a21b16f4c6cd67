#include "plans/fold.h"

#include <numeric>

#include "testing/random_maps.h"

namespace jaxops::testing {
namespace {

Case fold_case(Random& random) { return map_case(random, true); }

// The element at the centre of a patch.
int64_t centre(Mode mode, int64_t start, int64_t length, int64_t size) {
  const int64_t position = start + length / 2, period = period_of(mode, size);
  if (mode == Mode::kConstant || mode == Mode::kReplicate)
    return clip<int64_t>(position, 0, size - 1);
  return index_at_phase(mode, (position % period + period) % period, size, period);
}

// Patches of a few images, with the examples laid out as [images, sharers] or the other way round.
Case binned_case(Random& random) {
  const Mode mode = Mode(random() % kModeCount);
  const int shared_axis = random() % 2, rank = 2 + between(random, 1, 4);
  Shape terms(2, between(random, 1, 3));
  terms[shared_axis] = length(random, 40);
  Shape sums = terms, step(rank, 1), traced(2), widths;
  sums[shared_axis] = 1, step[shared_axis] = 0;

  const Shape examples = terms;
  const int64_t count = element_count(examples);
  int64_t bins = examples[1 - shared_axis];
  Shape keys(count);
  for (int64_t e = 0; e < count; ++e) keys[e] = shared_axis ? e / examples[1] : e % examples[1];
  std::vector<Array> operands;
  for (int a = 2; a < rank; ++a) {
    traced.push_back(a == 2 + (rank > 3 && shared_axis) || !one_in(random, 3));
    const int64_t size = between(random, 1, !traced[a] ? 3 : rank > 4 ? 11 : rank > 3 ? 60 : 9000);
    const int64_t patch = traced[a] ? between(random, 1, rank > 4 ? 3 : 9) : size;
    sums.push_back(size), terms.push_back(patch);
    if (!traced[a]) continue;
    const bool binned = patch <= size && widths.size() < kMaxBinnedAxes && !one_in(random, 5);
    const int64_t width = binned ? between(random, patch, lesser(size, patch + 3)) : 0;
    widths.push_back(width);
    bins *= binned ? size / width : 1;
    auto key = keys.begin();
    operands.push_back(filled<int32_t>(kS32, examples, [&] {
      const int64_t start = between(random, -size, one_in(random, 4) ? 2 * size : size);
      if (binned) {
        *key = *key * (size / width) +
               lesser(centre(mode, start, patch, size) / width, size / width - 1);
      }
      return ++key, start;
    }));
  }

  Shape order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return keys[a] < keys[b]; });
  std::ranges::sort(keys);
  int64_t place = 0, bin = 0;
  operands.push_back(filled<int32_t>(kS32, {count}, [&] { return order[place++]; }));
  operands.push_back(filled<int32_t>(
      kS32, {bins + 1}, [&] { return std::ranges::lower_bound(keys, bin++) - keys.begin(); }));
  const DType dtype = one_in(random, 6) ? kC64 : any_float(random);
  operands.insert(operands.begin(), quarters(random, dtype, terms));
  return {operands,
          {{dtype, sums}},
          {{"mode", {int64_t(mode)}},
           {"start", Shape(rank)},
           {"step", step},
           {"dilation", Shape(rank, 1)},
           {"trim_before", Shape(rank)},
           {"trim_after", Shape(rank)},
           {"traced", traced},
           {"bin_width", widths}}};
}

}  // namespace

const Generator fold_v1_calls{9, fold_case};
const Generator binned_fold_v1_calls{3, binned_case};

}  // namespace jaxops::testing
