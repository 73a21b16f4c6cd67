// Lets the lowering size each opaque workspace by the layout that its planner uses.
#pragma once

#include <nanobind/nanobind.h>

namespace jaxops {

void export_workspace_sizes(nanobind::module_& module);

}  // namespace jaxops
