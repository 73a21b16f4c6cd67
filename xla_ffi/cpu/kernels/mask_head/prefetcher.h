// Asks for the memory of a later tile. A tile's rows are far apart and its products take long, so
// the processor does not see the pattern by itself.
#pragma once

#include "cpu/kernels/mask_head/mask_tile.h"
#include "cpu/support/bytes.h"

namespace jaxops::cpu::JAXOPS_ISA {

template <class T>
class TilePrefetcher {
  static constexpr int kColumns = ProtoTile<T>::kColumns;

  // The last rows of a tile are asked for just as the one before it ends.
  static constexpr int kTilesAhead = 2;

 public:
  // `current` is the tile that is being worked on.
  TilePrefetcher(const MaskPlan& plan, int64_t image, Window current) : plan_(plan) {
    const Scene& scene = plan.scene;
    int64_t x = current.x1 + int64_t(kTilesAhead) * kColumns, y = current.y1;
    if (x >= scene.width) x = (x - scene.width) / kColumns * kColumns, y += kTileRows;
    first_pixel_ = image * scene.pixels() + y * scene.width + x;
  }

  // Asks for those of the first `rows` rows that it has not yet. Callers spread their calls between
  // the products, since a burst of requests would stall.
  JAXOPS_INLINE void up_to(int rows) {
    while (done_ < rows) ask_for_row(first_pixel_ + int64_t(done_++) * plan_.scene.width);
  }

 private:
  void ask_for_row(int64_t pixel) const {
    const int64_t pixel_bytes = plan_.channels * sizeof(T);
    for (const void* array :
         {plan_.protos, plan_.protos_tangent, static_cast<const void*>(plan_.protos_out)}) {
      if (array) prefetch_bytes(array, pixel * pixel_bytes, kColumns * pixel_bytes);
    }
    if (plan_.truth.is_id_map) prefetch(plan_.truth.data, pixel * element_bytes(plan_.truth.dtype));
  }

  const MaskPlan& plan_;
  int64_t first_pixel_;
  int done_ = 0;
};

}  // namespace jaxops::cpu::JAXOPS_ISA
