cmake_minimum_required(VERSION 3.26)
project(jaxops LANGUAGES CXX)

set(JAXOPS_CPU ALL CACHE STRING "Instruction sets to build: ALL, or NATIVE for this machine's widest")
set(JAXOPS_CUDA AUTO CACHE STRING "Build the CUDA kernels: AUTO (if nvcc is found), ON, OFF or PYPI")
set(JAXOPS_CUDA_ARCHITECTURES "" CACHE STRING "As for CMAKE_CUDA_ARCHITECTURES, or empty for all")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
include(cmake/kernels.cmake)
include(cmake/cuda.cmake)

function(add_extension name)
  nanobind_add_module(${name} NOMINSIZE NOSTRIP STABLE_ABI ${ARGN})
  target_compile_definitions(${name} PRIVATE JAXOPS_VERSION="${SKBUILD_PROJECT_VERSION}")
  target_link_libraries(${name} PRIVATE planners xla_headers)
  install(TARGETS ${name} LIBRARY DESTINATION jaxops)
endfunction()

add_extension(_cpu cpu/module.cc cpu/handlers.cc cpu/workspace_sizes.cc)
link_cpu_kernels(_cpu)
string(REPLACE ";" " " built_for "${built_cuda_architectures}")
set_source_files_properties(cpu/module.cc PROPERTIES
  COMPILE_DEFINITIONS JAXOPS_CUDA_ARCHITECTURES="${built_for}")

if(built_cuda_architectures)
  add_library(cuda_kernels OBJECT ${cuda_sources} cuda/probe.cu)
  set_target_properties(cuda_kernels PROPERTIES
    CUDA_ARCHITECTURES "${cuda_front_ends}" CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
  target_compile_options(cuda_kernels PRIVATE --threads=0 ${blackwell_option})  # architectures in parallel
  add_extension(_cuda cuda/module.cc cuda/handlers.cc cuda/dispatch.cc)
  target_include_directories(_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_link_libraries(_cuda PRIVATE cuda_kernels)
  # Linked statically, the runtime lets the module import where there is no driver.
  set_target_properties(_cuda PROPERTIES CUDA_RUNTIME_LIBRARY Static)
endif()
