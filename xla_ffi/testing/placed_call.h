// A random call in memory of its own, laid out as awkwardly as XLA may lay it out.
#pragma once

#include <cstring>
#include <memory>

#include "testing/random_calls.h"

namespace jaxops::testing {

struct Placement {
  uint64_t seed;
  bool misaligned;   // buffers may start one element, or four bytes, past a 16-byte boundary
  bool overlapping;  // one operand and one result lie in the same allocation
};

// Buffers end where their allocations do, so that ASan sees any overrun.
class PlacedCall final : public Call {
 public:
  PlacedCall(const Case& call, Placement placement, int pattern) : case_(call) {
    Random random(placement.seed);
    for (const Array& array : call.operands) operands.push_back({nullptr, array.dtype, array.dims});
    for (const Array& array : call.results) results.push_back({nullptr, array.dtype, array.dims});
    if (placement.overlapping && !operands.empty() && !results.empty()) {
      overlay(operands[random() % operands.size()], results[random() % results.size()], random);
    }
    for (auto* buffers : {&operands, &results}) {
      for (Buffer& buffer : *buffers) {
        const int element = lesser(element_bytes(buffer.dtype), 8);
        const int offsets[] = {0, element, greater(element, 4)};
        const int offset = placement.misaligned ? offsets[random() % 3] : 0;
        if (!buffer.data) buffer.data = allocate(offset + buffer.bytes()) + offset;
      }
    }
    for (const Buffer& result : results) std::memset(result.data, pattern, result.bytes());
    for (size_t i = 0; i < operands.size(); ++i) {
      std::ranges::copy(call.operands[i].bytes, static_cast<char*>(operands[i].data));
    }
  }

  Dims integers(std::string_view name) const override {
    return case_.attributes.at(std::string(name));
  }
  double real(std::string_view name) const override { return case_.reals.at(std::string(name)); }

 private:
  char* allocate(int64_t bytes) { return storage_.emplace_back(new char[bytes]).get(); }

  // At one address, or with either starting inside the other.
  void overlay(Buffer& operand, Buffer& result, Random& random) {
    auto [first, second] = random() % 2 ? std::tie(operand, result) : std::tie(result, operand);
    const int64_t offset = random() % 3 ? random() % (first.bytes() + 1) / 8 * 8 : 0;
    first.data = allocate(greater(first.bytes(), offset + second.bytes()));
    second.data = static_cast<char*>(first.data) + offset;
  }

  const Case& case_;
  std::vector<std::unique_ptr<char[]>> storage_;
};

}  // namespace jaxops::testing
