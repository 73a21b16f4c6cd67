#include "common/python_table.h"
#include "cuda/probe.h"

NB_MODULE(_cuda, module) {
  jaxops::export_handlers(module, jaxops::cuda_handlers());
  module.def("probe", [](int device) {
    const jaxops::cuda::Probe found = jaxops::cuda::probe(device);
    return nanobind::make_tuple(found.error.c_str(), found.driver, found.runtime);
  });
}
