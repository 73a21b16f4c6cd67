// Run lengths of dense masks. A task is one mask.
#include "cpu/kernels.h"
#include "cpu/support/run_encoder.h"

namespace jaxops::cpu::JAXOPS_ISA {
namespace {

class MaskEncoder {
 public:
  explicit MaskEncoder(const EncodeRlePlan& plan) : plan_(plan), encoder_(plan.canvas) {
    for (auto& row : flags_) row.resize(plan.canvas.width);
  }

  void run(int64_t mask) {
    const Canvas& canvas = plan_.canvas;
    const Window image = canvas.visible(mask / canvas.instances);
    encoder_.begin(image);
    for (int32_t y = 0; !image.empty() && y < image.y2; ++y) {
      encoder_.add_row(
          y, flags((mask * canvas.height + y) * canvas.width, image.x2, flags_[y & 1].data()));
    }
    encoder_.finish(mask);
  }

 private:
  const uint8_t* flags(int64_t start, int32_t count, uint8_t* __restrict scratch) const {
    if (plan_.dtype == DType::kBool) return static_cast<const uint8_t*>(plan_.masks) + start;
    visit_element(element_bytes(plan_.dtype), [&]<class Word>(Word) {
      if constexpr (std::is_integral_v<Word>) {
        const Word* row = static_cast<const Word*>(plan_.masks) + start;
        for (int32_t x = 0; x < count; ++x) scratch[x] = row[x] != 0;
      }
    });
    return scratch;
  }

  const EncodeRlePlan& plan_;
  RunEncoder encoder_;
  std::vector<uint8_t> flags_[2];
};

}  // namespace

void run(const EncodeRlePlan& plan, const Pool& pool) {
  const Canvas& canvas = plan.canvas;
  const int64_t masks = canvas.batch * canvas.instances;
  const int64_t cost = masks * canvas.height * canvas.width * element_bytes(plan.dtype);
  parallel_tasks<MaskEncoder>(pool, masks, cost, plan);
}

}  // namespace jaxops::cpu::JAXOPS_ISA
