#include <numeric>

#include "testing/random_values.h"

namespace jaxops::testing {
namespace {

// Each mask is noise, of some density, inside a random box.
Array dense_masks(Random& random, const Shape& masks, int64_t height, int64_t width) {
  const DType dtype = pick(random, {kBool, kU8, kS8});
  Window box{};
  int64_t at = 0, percent = 0;
  return filled<uint8_t>(dtype, join(masks, {height, width}), [&] {
    const int32_t x = at % width, y = at++ / width % height;
    if (x == 0 && y == 0) {
      const auto within = [&](int64_t side) { return int32_t(between(random, -side / 2, side)); };
      box = {within(width), within(height), 2 * within(width), 2 * within(height)};
      percent = pick(random, {1, 50, 95, 100});
    }
    const bool is_set = box.contains(x, y) && between(random, 1, 100) <= percent;
    return is_set * (dtype == kBool ? 1 : between(random, 1, 255));
  });
}

// Some runs are empty. A few masks are absent, overflow, have another size, or do not add up.
void add_run_lengths(Random& random, Case& call, const Shape& masks, int64_t height,
                     int64_t width) {
  const int64_t max_runs = length(random, one_in(random, 4) ? 1500 : 60), pixels = height * width;
  std::vector<int64_t> counts, runs;
  for (int64_t mask = 0; mask < element_count(masks); ++mask) {
    runs.push_back(between(random, lesser<int64_t>(max_runs, 1), max_runs));
    const int64_t from = between(random, 0, pixels), to = between(random, from, pixels);
    Shape edges(max_runs, pixels);
    for (int64_t run = 0; run + 1 < runs.back(); ++run) edges[run] = between(random, from, to);
    std::ranges::sort(edges);
    std::adjacent_difference(edges.begin(), edges.end(), std::back_inserter(counts));
  }
  const auto mostly = [&](int64_t value, int rarity) {
    if (!one_in(random, rarity)) return value;
    return pick<int64_t>(random, {value + 1, -1, 0, INT32_MAX, INT32_MIN});
  };
  size_t count = 0, run = 0, axis = 0;
  call.operands.push_back(filled<int32_t>(kS32, join(masks, {max_runs}),
                                          [&] { return mostly(counts[count++], 20 * max_runs); }));
  call.operands.push_back(filled<int32_t>(kS32, masks, [&] { return mostly(runs[run++], 20); }));
  call.operands.push_back(filled<int32_t>(kS32, join(masks, {2}),
                                          [&] { return mostly(axis++ % 2 ? width : height, 40); }));
}

Case mask_iou_case(Random& random) {
  const Shape batch = random_batch(random);
  const int64_t most = one_in(random, 8) ? 30 : 5, n = length(random, most),
                m = length(random, most);
  const int64_t height = length(random, most > 5 ? 40 : 130), width = length(random, 200);
  Case call;
  const auto add_list = [&](const char* attribute, int64_t masks, int64_t width) {
    const bool is_encoded = one_in(random, 2);
    call.attributes[attribute] = {is_encoded};
    if (!is_encoded) {
      call.operands.push_back(dense_masks(random, join(batch, {masks}), height, width));
      return words_in(height, width);
    }
    add_run_lengths(random, call, join(batch, {masks}), height, width);
    return numbers_in_spans(call.operands.end()[-3].dims.back());
  };
  const ExactSize a_numbers = add_list("is_a_encoded", n, width);
  const ExactSize b_numbers = add_list("is_b_encoded", m, width + one_in(random, 20));
  call.operands.push_back(
      filled<uint8_t>(kBool, join(batch, {m}), [&] { return one_in(random, 4); }));
  call.results = {{kF32, join(batch, {n, m})}};
  add_opaque_workspace(call, batch,
                       MaskIouLayout<ExactSize>(n, a_numbers, m, b_numbers).parts.lines);
  call.moves_bits = true;
  return call;
}

}  // namespace

const Generator mask_iou_v1_calls{2, mask_iou_case};

}  // namespace jaxops::testing
