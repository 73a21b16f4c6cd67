#include "plans/polygons.h"

namespace jaxops {

PolygonsPlan plan_polygons(const Call& call) {
  require(call.operands.size() == 1, "wrong number of operands");
  const Buffer& vertices = call.operands[0];
  require(vertices.dtype == DType::kF32 && vertices.rank() >= 3 && vertices.from_end(1) == 2,
          "vertices must be float32 of shape [..., n, v, 2]");
  const Dims batch = vertices.dims.first(vertices.rank() - 3), size = call.per_axis("size", 2);
  require(size[0] <= kMaxPolygonSide && size[1] <= kMaxPolygonSide,
          "the size must have sides of at most 2^23");
  const auto output = static_cast<MaskOutput>(call.choice("output", 4));
  return {.vertices = static_cast<const Vertex*>(vertices.data),
          .slots = checked_side(vertices.from_end(2)),
          .canvas = read_canvas(call.results, batch, vertices.from_end(3), size, output, nullptr)};
}

}  // namespace jaxops
