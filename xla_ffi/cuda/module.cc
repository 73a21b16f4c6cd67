#include "common/python_table.h"

NB_MODULE(_cuda, module) { jaxops::export_handlers(module, jaxops::cuda_handlers()); }
