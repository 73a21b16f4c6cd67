#include "common/python_table.h"
#include "cpu/huge_pages.h"
#include "cpu/isa.h"
#include "cpu/workspace_sizes.h"
#include "xla/ffi/api/c_api.h"

NB_MODULE(_cpu, module) {
  jaxops::export_handlers(module, jaxops::cpu_handlers());
  jaxops::export_workspace_sizes(module);
  module.attr("isa") = jaxops::cpu::active_isa().name;
  module.attr("huge_pages") = jaxops::cpu::huge_pages_enabled();
  module.attr("cuda_architectures") = JAXOPS_CUDA_ARCHITECTURES;
  module.attr("ffi_version") = nanobind::make_tuple(XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR);
}
