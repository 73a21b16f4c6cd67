// Mask assembly, the loss and their derivatives. A task is a band of rows of one image. It walks
// the band in tiles, and multiplies each tile with only the instances whose windows reach it.
#include "cpu/kernels.h"
#include "cpu/kernels/mask_head/tile_worker.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

// Walks a band, tile by tile.
template <class T>
class BandWorker {
  static constexpr int kColumns = ProtoTile<T>::kColumns;

 public:
  BandWorker(const MaskPlan& plan, const Bands& bands)
      : plan_(plan), bands_(bands), members_(plan), sums_(plan), tiles_(plan, members_, sums_) {}

  void run(int64_t task) {
    const Scene& scene = plan_.scene;
    const int64_t image = task / bands_.count, band = task % bands_.count;
    const Window area = bands_.area(scene, band);
    members_.collect(image, area);
    sums_.reset(members_.size());
    for (int32_t top = area.y1; top < area.y2; top += kTileRows) {
      const int32_t bottom = std::min(top + kTileRows, area.y2);
      members_.enter_rows(top, bottom);
      if (plan_.op == MaskOp::kAssemble) clear_masks(image, top, bottom);
      for (int32_t x = 0; x < scene.width; x += kColumns) {
        const Window tile{x, top, std::min(x + kColumns, scene.width), bottom};
        tiles_.run(image, tile, members_.reaching(tile));
        if (plan_.partial_sums) sums_.finish_tile();
      }
    }
    if (plan_.partial_sums) sums_.store(image, band, members_);
  }

 private:
  // Instances are innermost here: `assemble_planes` takes the other layout.
  void clear_masks(int64_t image, int32_t top, int32_t bottom) const {
    const Scene& scene = plan_.scene;
    zero_bytes(
        static_cast<T*>(plan_.masks) + plan_.mask_offset(image, 0, int64_t(top) * scene.width),
        int64_t(bottom - top) * scene.width * scene.instances * sizeof(T));
  }

  const MaskPlan& plan_;
  const Bands& bands_;
  BandMembers<T> members_;
  BandSums<T> sums_;
  TileWorker<T> tiles_;
};

}  // namespace

void run(const MaskPlan& plan, const Pool& pool) {
  const Scene& scene = plan.scene;
  const int64_t instances = scene.batch * scene.instances;
  const Bands bands(plan);
  int64_t covered = 0;
  for (int64_t i = 0; i < instances; ++i) covered += scene.windows[i].within(scene.bounds()).area();
  int64_t cost = covered * (plan.channels + 16) / 2;
  if (gives_protos(plan.op)) cost += scene.batch * scene.pixels() * plan.channels * 4;
  if (plan.op == MaskOp::kAssemble) cost += instances * scene.pixels() * 4;

  if (plan.op == MaskOp::kAssemble && plan.layout == Layout::kNHW)
    return assemble_planes(plan, pool, cost);

  visit_float(plan.dtype, [&]<class T>(T) {
    parallel_tasks<BandWorker<T>>(pool, bands.tasks(scene), cost, plan, bands);
    if (!gives_losses(plan.op) && !gives_coeffs(plan.op)) return;
    const int64_t length = gives_losses(plan.op) ? 1 : plan.channels;
    parallel_for(pool, instances, instances * length * 16, [&](int64_t begin, int64_t end) {
      if (gives_losses(plan.op)) {
        add_partial_sums(plan, bands, length, static_cast<Sum<T>*>(plan.losses), begin, end);
      } else {
        add_partial_sums(plan, bands, length, static_cast<T*>(plan.coeffs_out), begin, end);
      }
    });
  });
}

}  // namespace jaxops::cpu::JAXOPS_ISA
