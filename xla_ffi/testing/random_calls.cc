#include "testing/random_calls.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "common/axis_map.h"

namespace jaxops::testing {
namespace {

using Shape = std::vector<int64_t>;
using enum DType;

int64_t between(Random& random, int64_t low, int64_t high) {
  return low + int64_t(random() % uint64_t(high - low + 1));
}

template <class T>
T pick(Random& random, std::initializer_list<T> options) {
  return options.begin()[random() % options.size()];
}

bool one_in(Random& random, int n) { return random() % n == 0; }

// Mostly short, sometimes empty, sometimes up to `longest`.
int64_t length(Random& random, int64_t longest) {
  return one_in(random, 40)
             ? 0
             : between(random, 1, one_in(random, 2) ? longest : lesser<int64_t>(longest, 6));
}

// Any one axis may be long, and now and then the whole is large enough for several threads.
Shape random_shape(Random& random, int rank) {
  Shape shape(rank);
  int64_t room = one_in(random, 12) ? 400000 : 6000;
  for (int64_t& dim : shape)
    room /= greater<int64_t>(1, dim = length(random, lesser<int64_t>(room, rank > 2 ? 150 : room)));
  std::ranges::shuffle(shape, random);
  return shape;
}

Shape join(Shape batch, std::initializer_list<int64_t> trailing) {
  batch.insert(batch.end(), trailing);
  return batch;
}

template <class T, class Make>
Array filled(DType dtype, Shape dims, Make make) {
  Array array{dtype, std::move(dims)};
  array.bytes.resize(element_count(array.dims) * byte_width(dtype));
  for (size_t at = 0; at < array.bytes.size(); at += sizeof(T)) {
    const T value = T(make());
    std::memcpy(&array.bytes[at], &value, sizeof value);
  }
  return array;
}

Array noise(Random& random, DType dtype, Shape dims) {
  return filled<uint8_t>(dtype, std::move(dims), [&] { return random(); });
}

// Small multiples of a quarter: their sums and products are exact in any order.
Array quarters(Random& random, DType dtype, Shape dims) {
  Array array;
  visit_float(dtype == kC64    ? kF32
              : dtype == kC128 ? kF64
                               : dtype,
              [&]<class T>(T) {
                array = filled<T>(dtype, dims, [&] { return between(random, -4, 4) / 4.0f; });
              });
  return array;
}

DType any_width(Random& random) { return pick(random, {kU8, kBF16, kF32, kS64, kC128}); }
DType any_float(Random& random) { return pick(random, {kF32, kF32, kF64, kBF16, kF16}); }

Array windows(Random& random, Shape batch, int64_t n, int64_t height, int64_t width) {
  int corner = 0;
  return filled<int32_t>(kS32, join(batch, {n, 4}), [&] {
    const int64_t side = corner % 2 ? height : width, far = corner++ % 4 >= 2 ? side / 3 : 0;
    if (one_in(random, 12)) return pick<int64_t>(random, {INT32_MIN, INT32_MAX});
    return between(random, far - 2, far + side * 2 / 3 + 2);
  });
}

Shape random_batch(Random& random) {
  Shape batch(between(random, 0, 2));
  for (int64_t& dim : batch) dim = length(random, 2);
  return batch;
}

Case crop_case(Random& random) {
  const Shape batch = random_batch(random), nhw = random_shape(random, 3);
  const int64_t layout = random() % 2;
  const Shape dims =
      layout ? join(batch, {nhw[1], nhw[2], nhw[0]}) : join(batch, {nhw[0], nhw[1], nhw[2]});
  const DType dtype = any_width(random);
  return {"jaxops_crop_v1",
          {noise(random, dtype, dims), windows(random, batch, nhw[0], nhw[1], nhw[2])},
          {{dtype, dims}},
          {{"layout", {layout}}}};
}

Case map_case(Random& random, bool fold) {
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
  return {fold ? "jaxops_fold_v1" : "jaxops_remap_v1",
          per_example,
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
  return {"jaxops_update_v1",
          {noise(random, dtype, dims), noise(random, dtype, value)},
          {{dtype, dims}},
          {{"start", start}, {"step", step}, {"size", size}}};
}

// The operands that every mask-head call draws from.
struct Head {
  Shape batch;
  int64_t height, width, k, n;
  DType dtype;
  Array protos, coeffs;

  explicit Head(Random& random)
      : batch(random_batch(random)),
        height(length(random, 28)),
        width(length(random, height <= 3 ? 300 : 40)),
        k(one_in(random, 4) ? 32 : length(random, 70)),
        n(length(random, one_in(random, 6) ? 140 : 12)),
        dtype(any_float(random)),
        protos(quarters(random, dtype, join(batch, {height, width, k}))),
        coeffs(quarters(random, dtype, join(batch, {n, k}))) {}

  double tolerance() const { return dtype == kF64 ? 1e-11 : dtype == kF32 ? 2e-4 : 1e-2; }

  void add_workspace(Random& random, Case& call, bool for_coeffs) const {
    const Shape dims = join(batch, {between(random, 1, 5), n});
    call.results.push_back({sum_dtype(dtype), for_coeffs ? join(dims, {k}) : dims});
    call.has_workspace = true;
  }
};

Case assemble_case(Random& random) {
  const Head head(random);
  const int64_t layout = random() % 2, sigmoid = random() % 2;
  const Array boxes = windows(random, head.batch, head.n, head.height, head.width);
  const Array masks = quarters(random, head.dtype,
                               layout ? join(head.batch, {head.height, head.width, head.n})
                                      : join(head.batch, {head.n, head.height, head.width}));
  Case call = pick<Case>(
      random,
      {{"jaxops_assemble_v1", {head.protos, head.coeffs, boxes}, {masks}, {}},
       {"jaxops_assemble_protos_transpose_v1", {masks, head.coeffs, boxes}, {head.protos}, {}},
       {"jaxops_assemble_coeffs_transpose_v1", {masks, head.protos, boxes}, {head.coeffs}, {}}});
  if (call.target.find("coeffs") != std::string::npos) head.add_workspace(random, call, true);
  call.attributes = {{"layout", {layout}}, {"sigmoid", {sigmoid}}};
  call.tolerance = head.tolerance();
  return call;
}

Case loss_case(Random& random) {
  const Head head(random);
  const auto small = [&] { return between(random, -1, 3); };
  const Shape map = join(head.batch, {head.height, head.width});
  const Shape planes = join(head.batch, {length(random, 3), head.height, head.width});
  const Array targets = pick<Array>(
      random, {filled<int32_t>(kS32, map, small), filled<int64_t>(kS64, map, small),
               filled<uint8_t>(kU8, map, small), quarters(random, any_float(random), planes),
               filled<uint8_t>(kBool, planes, [&] { return random() % 2; })});
  const Array weights = quarters(random, sum_dtype(head.dtype), join(head.batch, {head.n}));
  Case call{"jaxops_mask_bce_v1",
            {head.protos, head.coeffs, windows(random, head.batch, head.n, head.height, head.width),
             targets, filled<int32_t>(kS32, weights.dims, small)},
            {weights},
            {}};
  const int derivative = random() % 3;
  if (derivative == 1) {
    call.target = "jaxops_mask_bce_tangent_v1";
    call.operands.push_back(quarters(random, head.dtype, head.protos.dims));
    call.operands.push_back(quarters(random, head.dtype, head.coeffs.dims));
  } else if (derivative == 2) {
    call.target = "jaxops_mask_bce_gradient_v1";
    call.operands.push_back(weights);
    call.results = {head.protos, head.coeffs};
  }
  head.add_workspace(random, call, derivative == 2);
  call.tolerance = head.tolerance();
  return call;
}

// Logits are exact, and the threshold is an irrational way from them, so rounding in the
// interpolation all but never decides a pixel.
Case decode_case(Random& random) {
  const Head head(random);
  const bool empty = head.height == 0 || head.width == 0;
  const int64_t height = empty ? 0 : length(random, 140), width = length(random, 150);
  const int64_t before = random() % 2, output = random() % 3;
  Case call{"jaxops_decode_v1",
            {head.protos, head.coeffs,
             windows(random, head.batch, head.n, before ? head.height : height,
                     before ? head.width : width)},
            {{kBool, join(head.batch, {head.n, height, width})}},
            {{"size", {height, width}},
             {"crop_before", {before}},
             {"sigmoid", {0}},
             {"output", {output}}},
            0.0318309886};
  if (output == 1) call.results = {{kU8, join(head.batch, {head.n, height, (width + 7) / 8})}};
  if (output == 2) call.results = {{kS32, join(head.batch, {height, width})}};
  if (one_in(random, 2)) {
    int corner = 0;
    visit_float(sum_dtype(head.dtype), [&]<class Real>(Real) {
      call.operands.push_back(filled<Real>(sum_dtype(head.dtype), join(head.batch, {4}), [&] {
        const float inward = between(random, -8, 16) / 4.0f,
                    side = corner % 2 ? head.height : head.width;
        const float wild = pick<float>(random, {NAN, INFINITY, -3e38f, 3e38f});
        return corner++ % 4 < 2 ? inward : one_in(random, 10) ? wild : side - inward;
      }));
    });
  }
  return call;
}

}  // namespace

Case random_case(Random& random) {
  switch (random() % 16) {
    case 0:
    case 1: return crop_case(random);
    case 2:
    case 3: return update_case(random);
    case 4: return assemble_case(random);
    case 5: return loss_case(random);
    case 6: return decode_case(random);
    default: return map_case(random, one_in(random, 3));
  }
}

void corrupt(Case& call, Random& random) {
  auto& arrays = one_in(random, 3) ? call.results : call.operands;
  Array& array = arrays[random() % arrays.size()];
  const int kind = random() % 8;
  if (kind == 0) return arrays.pop_back();
  if (kind == 1) return arrays.push_back(Array(array));
  if (kind == 2) array.dtype = DType(random() % (int(kF8) + 1));
  if (kind == 3)
    one_in(random, 2) || array.dims.empty() ? array.dims.push_back(1) : array.dims.pop_back();
  if (kind == 4 && !array.dims.empty()) {
    int64_t& dim = array.dims[random() % array.dims.size()];
    dim = one_in(random, 2) ? dim + 1 : dim / 2;
  }
  array.bytes.resize(element_count(array.dims) * byte_width(array.dtype));
  if (kind < 5 || call.attributes.empty()) return;
  Shape& values = std::next(call.attributes.begin(), random() % call.attributes.size())->second;
  if (one_in(random, 8)) return values.pop_back();
  values[random() % values.size()] =
      pick<int64_t>(random, {-2, -1, 0, 1, 2, 5, 1000, INT32_MAX, -(int64_t{1} << 40), kMaxExtent,
                             -kMaxExtent, INT64_MAX, INT64_MIN});
}

}  // namespace jaxops::testing
