// Binds every target to a back end. This is the only place where XLA's types become ours.
#pragma once

#include <string>
#include <utility>

#include "common/handler_table.h"
#include "targets.h"
#include "xla/ffi/api/ffi.h"

namespace jaxops {

namespace ffi = xla::ffi;

inline DType to_dtype(ffi::DataType type) {
  using enum ffi::DataType;
  switch (type) {
    case PRED: return DType::kBool;
    case S8: return DType::kS8;
    case U8: return DType::kU8;
    case S16: return DType::kS16;
    case U16: return DType::kU16;
    case S32: return DType::kS32;
    case U32: return DType::kU32;
    case S64: return DType::kS64;
    case U64: return DType::kU64;
    case F16: return DType::kF16;
    case BF16: return DType::kBF16;
    case F32: return DType::kF32;
    case F64: return DType::kF64;
    case C64: return DType::kC64;
    case C128: return DType::kC128;
    case F8E5M2:
    case F8E4M3:
    case F8E4M3FN:
    case F8E4M3B11FNUZ:
    case F8E5M2FNUZ:
    case F8E4M3FNUZ:
    case F8E3M4:
    case F8E8M0FNU: return DType::kF8;
    default: throw std::invalid_argument("elements must be 1, 2, 4, 8 or 16 bytes wide");
  }
}

class FfiCall final : public Call {
 public:
  FfiCall(ffi::RemainingArgs args, ffi::RemainingRets rets, ffi::Dictionary attributes)
      : attributes_(attributes) {
    for (size_t i = 0; i < args.size(); ++i) {
      operands.push_back(to_buffer(expect(args.get<ffi::AnyBuffer>(i), "an operand")));
    }
    for (size_t i = 0; i < rets.size(); ++i) {
      results.push_back(to_buffer(*expect(rets.get<ffi::AnyBuffer>(i), "a result")));
    }
  }

  Dims integers(std::string_view name) const override {
    const auto values = expect(attributes_.get<ffi::Span<const int64_t>>(name), name);
    return {values.begin(), values.size()};
  }

  double real(std::string_view name) const override {
    return expect(attributes_.get<double>(name), name);
  }

 private:
  template <class T>
  static T expect(ffi::ErrorOr<T> decoded, std::string_view what) {
    if (decoded.has_value()) return decoded.value();
    throw std::invalid_argument(std::string(what) + " is missing or of the wrong type");
  }

  static Buffer to_buffer(ffi::AnyBuffer given) {
    const Buffer buffer{given.untyped_data(), to_dtype(given.element_type()),
                        Dims(given.dimensions().begin(), given.dimensions().size())};
    buffer.bytes();  // refuses a size that would overflow
    return buffer;
  }

  ffi::Dictionary attributes_;
};

// A Backend names the `Context` that it asks XLA for, says whether CUDA graphs may capture a
// target (`is_capturable`), and has `run(context, target, call)`, where `target` indexes kTargets.
template <class Backend>
class HandlerTable {
 public:
  static const Handler* get() { return build(std::make_index_sequence<std::size(kTargets)>()); }

 private:
  struct Body {
    size_t target;

    template <class Context>
    ffi::Error operator()(Context context, ffi::RemainingArgs args, ffi::RemainingRets rets,
                          ffi::Dictionary attributes) const {
      try {
        FfiCall call(args, rets, attributes);
        Backend::run(context, target, call);
        return ffi::Error::Success();
      } catch (const std::invalid_argument& error) {
        return ffi::Error::InvalidArgument(std::string(kTargets[target].name) + ": " +
                                           error.what());
      } catch (const std::exception& error) {
        return ffi::Error::Internal(std::string(kTargets[target].name) + ": " + error.what());
      }
    }
  };

  static ffi::Ffi* bind(size_t target) {
    auto binding =
        ffi::Ffi::Bind().Ctx<typename Backend::Context>().RemainingArgs().RemainingRets().Attrs();
    if (!Backend::is_capturable(kTargets[target])) return binding.To(Body{target}).release();
    return binding.To(Body{target}, {ffi::Traits::kCmdBufferCompatible}).release();
  }

  template <size_t index>
  static XLA_FFI_Error* entry_point(XLA_FFI_CallFrame* frame) {
    static ffi::Ffi* const handler = bind(index);
    return handler->Call(frame);
  }

  template <size_t... index>
  static const Handler* build(std::index_sequence<index...>) {
    static const Handler table[] = {
        {kTargets[index].name, reinterpret_cast<void*>(entry_point<index>)}..., {}};
    return table;
  }
};

}  // namespace jaxops
