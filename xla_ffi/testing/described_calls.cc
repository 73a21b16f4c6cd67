// Lets the Python suite call a target with no XLA, and so with no program to compile.
#include <string>

#include "cuda/kernels.h"

namespace jaxops {

// `tests/direct_calls.py` has the same three structs.
struct DescribedBuffer {
  void* data;
  int64_t dtype, rank;
  const int64_t* dims;
};

struct DescribedAttribute {
  const char* name;
  int64_t count;  // of the integers, or -1 for a real
  const int64_t* integers;
  double real;
};

struct Description {
  const DescribedBuffer* buffers;  // the operands, and then the results
  const DescribedAttribute* attributes;
  int64_t operand_count, result_count, attribute_count;
};

namespace {

class DescribedCall final : public Call {
 public:
  explicit DescribedCall(const Description& given)
      : attributes_(given.attributes, given.attribute_count) {
    for (int64_t i = 0; i < given.operand_count + given.result_count; ++i) {
      const DescribedBuffer& buffer = given.buffers[i];
      (i < given.operand_count ? operands : results)
          .push_back({buffer.data, DType(buffer.dtype), Dims(buffer.dims, buffer.rank)});
    }
  }

  Dims integers(std::string_view name) const override {
    const DescribedAttribute& found = find(name, false);
    return Dims(found.integers, found.count);
  }

  double real(std::string_view name) const override { return find(name, true).real; }

 private:
  const DescribedAttribute& find(std::string_view name, bool is_real) const {
    for (const DescribedAttribute& each : attributes_) {
      if (each.name == name && (each.count < 0) == is_real) return each;
    }
    throw std::invalid_argument(std::string(name) + " is missing or of the wrong type");
  }

  std::span<const DescribedAttribute> attributes_;
};

}  // namespace
}  // namespace jaxops

// Plans and runs the call on the host's CUDA kernels. Returns why it was refused, or null.
extern "C" [[gnu::visibility("default")]] const char* jaxops_run_described(
    int64_t target, const jaxops::Description* description) {
  thread_local std::string cause;
  try {
    jaxops::DescribedCall call(*description);
    jaxops::cuda::run_target(target, call, nullptr);
    return nullptr;
  } catch (const std::invalid_argument& error) {
    return (cause = error.what()).c_str();
  }
}
