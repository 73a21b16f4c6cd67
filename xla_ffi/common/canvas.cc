#include "common/canvas.h"

namespace jaxops {

Canvas read_canvas(std::span<const Buffer> results, Dims batch, int64_t n, Dims size,
                   MaskOutput output, const Buffer* image_sizes) {
  require(size[0] >= 0 && size[1] >= 0, "the size must not be negative");
  require(n < INT32_MAX, "labels must fit int32");
  require(!image_sizes || image_sizes->is(DType::kS32, batch, {2}),
          "image sizes must be int32 of shape [..., 2]");
  Canvas canvas{};
  canvas.batch = element_count(batch), canvas.instances = n;
  canvas.height = checked_side(size[0]), canvas.width = checked_side(size[1]);
  canvas.image_sizes = image_sizes ? static_cast<const ImageSize*>(image_sizes->data) : nullptr;
  canvas.output = output;

  if (output == MaskOutput::kRunLengths) {
    require(size[0] * size[1] < INT32_MAX, "run lengths must fit int32");
    require(results.size() >= 2 && results[0].rank() > 0, "there must be counts and runs");
    canvas.max_runs = results[0].from_end(1);
    require(results[0].is(DType::kS32, batch, {n, canvas.max_runs}) &&
                results[1].is(DType::kS32, batch, {n}),
            "counts must be int32 of shape [..., n, max_runs], and runs of shape [..., n]");
    canvas.counts = static_cast<int32_t*>(results[0].data);
    canvas.runs = static_cast<int32_t*>(results[1].data);
    results = results.subspan(2);
    if (results.empty()) return canvas;
  }
  require(results.size() == 1, "wrong number of results");
  const DType row_dtype = output == MaskOutput::kBool ? DType::kBool : DType::kU8;
  require(output == MaskOutput::kLabels
              ? results[0].is(DType::kS32, batch, {canvas.height, canvas.width})
              : results[0].is(row_dtype, batch, {n, canvas.height, canvas.row_bytes()}),
          "the result must have the dtype and shape that the size and the output imply");
  canvas.pixels = results[0].data, canvas.pixel_bytes = results[0].bytes();
  return canvas;
}

}  // namespace jaxops
