#include "plans/remap.h"

namespace jaxops {

RemapPlan plan_remap(const Call& call) {
  require(!call.operands.empty() && call.results.size() == 1,
          "there must be a source and one result");
  const Buffer &source = call.operands[0], &result = call.results[0];
  const void* fill = nullptr;
  if (call.choice("has_fill", 2)) {
    require(call.operands.size() > 1 && call.operands.back().dtype == source.dtype,
            "the last operand must be a fill of the source's dtype");
    fill = call.operands.back().data;
  }
  const auto per_example = std::span(call.operands).subspan(1);
  const size_t start_count = per_example.size() - call.choice("has_fill", 2);
  return {read_map(call, source, result, per_example, start_count), element_bytes(source.dtype),
          source.data, fill, result.data};
}

}  // namespace jaxops
