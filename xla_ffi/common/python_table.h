// What both extension modules export to Python.
#pragma once

#include <nanobind/nanobind.h>

#include "common/handler_table.h"

namespace jaxops {

inline void export_handlers(nanobind::module_& module, const Handler* table) {
  nanobind::dict handlers;
  for (; table->target; ++table) handlers[table->target] = nanobind::capsule(table->function);
  module.attr("handlers") = handlers;
  module.attr("version") = JAXOPS_VERSION;
}

}  // namespace jaxops
