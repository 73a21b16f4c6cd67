#include "plans/sample.h"

namespace jaxops {
namespace {

// A plain image is one level of one head, and each query is one point. Its arrays have no axes for
// those, and the queries may have several.
bool is_plain(const Call& call) {
  const Dims sizes = call.integers("level_sizes");
  return sizes.size() == 1 && sizes[0] == -1;
}

// `image` is the sides of a plain image, or else the pixels of all levels.
void read_levels(SamplePlan& plan, const Call& call, Dims image, int64_t points) {
  const Dims counts = call.integers("level_points");
  const Dims sizes = is_plain(call) ? image : call.integers("level_sizes");
  require(!counts.empty() && counts.size() <= kMaxSampleLevels &&
              sizes.size() == counts.size() * plan.axes,
          "level_points and level_sizes must describe the same levels, at most 32");
  plan.level_count = int(counts.size());
  for (int i = 0; i < plan.level_count; ++i) {
    SampleLevel& level = plan.levels[i];
    int64_t pixels = 1, cells = 1;
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t side = axis < plan.axes ? sizes[(i + 1) * plan.axes - 1 - axis] : 1;
      require(side >= 0 && side <= kMaxSampleSide, "a side must be from 0 to 2^24");
      level.sides[axis] = int32_t(side);
      pixels = checked_product(pixels, side);
      cells = checked_product(cells, axis < plan.axes ? side + 1 : 1);
    }
    require(pixels <= INT32_MAX - level.first_pixel, "an image must have under 2^31 pixels");
    require(counts[i] >= 0 && counts[i] <= INT32_MAX - level.first_point,
            "level_points must not be negative, and must fit int32");
    plan.levels[i + 1] = {{},
                          int32_t(level.first_pixel + pixels),
                          int32_t(level.first_point + counts[i]),
                          checked_product(level.first_cell + cells, 1)};
  }
  require(plan.points() == points, "level_points must add up to the points of a head");
  require(is_plain(call) || (image.size() == 1 && image[0] == plan.pixels()),
          "the areas of level_sizes must add up to the pixels of the value");
}

// The batch axes on which the points have an extent of 1 and the value has another, with any that
// lie between those.
struct SharedAxes {
  size_t begin = 0, end;

  SharedAxes(Dims of_points, Dims of_value) : end(of_value.size()) {
    while (begin < end && of_points[end - 1] == of_value[end - 1]) --end;
    while (begin < end && of_points[begin] == of_value[begin]) ++begin;
    require(element_count(of_points.subspan(begin, end - begin)) == 1,
            "the points must have the value's batch axes, or extents of 1 on one run of them");
  }
};

SamplesPlan read_plan(const Call& call, const Buffer* factors, const Buffer& value,
                      const Buffer& samples, bool may_share = false) {
  const Buffer& points = call.operands[0];
  const bool is_bytes = value.dtype == DType::kU8 || value.dtype == DType::kBool;
  require(is_float(value.dtype) || is_bytes, "the value must be floats, uint8 or bool");
  const DType real = sum_dtype(value.dtype);
  const bool plain = is_plain(call);
  require(points.rank() >= (plain ? 2 : 4) && points.dtype == real &&
              (points.from_end(1) == 2 || points.from_end(1) == 3),
          "points must have 2 or 3 coordinates in at least float32, and the axes that level_sizes "
          "asks");
  const int image_rank = plain ? int(points.from_end(1)) : 1;
  const int batch_rank = value.rank() - image_rank - (plain ? 1 : 2);
  require(batch_rank >= 0 &&
              (plain ? batch_rank < points.rank() - 1 : batch_rank == points.rank() - 4) &&
              (may_share || same_dims(value.dims.first(batch_rank), points.dims.first(batch_rank))),
          "the value must have the points' batch axes, and the axes that level_sizes asks");
  const Dims batch = value.dims.first(batch_rank),
             each_point = points.dims.first(points.rank() - 1);
  const SharedAxes shared(points.dims.first(batch_rank), batch);
  const int64_t queries =
      plain ? element_count(each_point.subspan(batch_rank)) : points.from_end(4);
  const int64_t heads = plain ? 1 : points.from_end(3), channels = value.from_end(1);
  require(plain || value.from_end(2) == heads, "the value must have the points' heads");
  std::vector<int64_t> each_sample(each_point.begin(), each_point.end() - !plain);
  std::copy(batch.begin(), batch.end(), each_sample.begin());
  require(samples.is(is_bytes ? real : value.dtype, each_sample, {channels}),
          "samples must have the channels of each query and head, in the value's dtype or else "
          "float32");

  SamplePlan plan{.dtype = value.dtype,
                  .frame = Frame(call.choice("frame", 5)),
                  .nearest = call.choice("nearest", 2) == 1,
                  .axes = int(points.from_end(1)),
                  .batch = element_count(batch),
                  .queries = queries,
                  .heads = heads,
                  .channels = channels,
                  .term_count = 0,
                  .slopes = {},
                  .coordinates = points.data,
                  .factors = factors ? factors->data : nullptr,
                  .value = value.data,
                  .samples = samples.data,
                  .level_count = 0,
                  .levels = {}};
  read_levels(plan, call, value.dims.subspan(batch_rank, image_rank),
              plain ? 1 : points.from_end(2));

  const Dims slopes = call.integers("slopes");
  require(!slopes.empty() && slopes.size() <= (factors ? kMaxCorners : 1),
          "slopes must have one entry for each term, at most 8");
  for (const int64_t slope : slopes) {
    require(slope >= 0 && slope < plan.corners(), "slopes must be sets of the points' axes");
    plan.slopes[plan.term_count++] = uint8_t(slope);
  }
  require(!factors || factors->is(real, each_point, {plan.term_count}),
          "factors must have each of the slopes for each point, in the points' dtype");
  return {plan, element_count(batch.subspan(shared.begin, shared.end - shared.begin)),
          element_count(batch.subspan(shared.end))};
}

ValueTransposePlan read_value_transpose(const Call& call, size_t unused_operands,
                                        size_t result_count) {
  const bool has_factors = call.operands.size() > 2 + unused_operands;
  call.require_arity((has_factors ? 3 : 2) + unused_operands, result_count);
  const Buffer* factors = has_factors ? &call.operands[2] : nullptr;
  const SamplePlan plan = read_plan(call, factors, call.results[0], call.operands[1]);
  require(is_float(plan.dtype), "the value must be floats");
  checked_product(checked_product(plan.queries, plan.points()), plan.heads);
  return {plan};
}

SamplesPlan read_samples(const Call& call, bool may_share) {
  const bool has_factors = call.operands.size() > 2;
  call.require_arity(has_factors ? 3 : 2, 1);
  return read_plan(call, has_factors ? &call.operands[1] : nullptr, call.operands.back(),
                   call.results[0], may_share);
}

}  // namespace

SamplesPlan plan_sample(const Call& call) { return read_samples(call, false); }

SamplesPlan plan_sample_at_shared_points(const Call& call) { return read_samples(call, true); }

FactorsTransposePlan plan_factors_transpose(const Call& call) {
  call.require_arity(3, 1);
  return {read_plan(call, &call.results[0], call.operands[2], call.operands[1])};
}

// With `has_order`, the last two operands are sorted keys and their order, and the last result is
// scratch memory. The kernels use none of them.
ValueTransposePlan plan_value_transpose(const Call& call) {
  const bool has_order = call.choice("has_order", 2);
  ValueTransposePlan plan = read_value_transpose(call, has_order ? 2 : 0, has_order ? 2 : 1);
  plan.workspace = Workspace::wanted(plan.batch, plan.layout().parts.lines);
  return plan;
}

ValueTransposePlan plan_value_transpose_with_workspace(const Call& call) {
  ValueTransposePlan plan = read_value_transpose(call, 0, 2);
  plan.workspace = Workspace::given(call.results[1], plan.batch, plan.layout().parts.lines);
  return plan;
}

}  // namespace jaxops
