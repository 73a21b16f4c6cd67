# Test-only builds, none of which is ever in a wheel. JAXOPS_SANITIZE picks one:
#   (empty)   libcuda_on_host.so, which the Python suite loads
#   address   kernel_check and pages_check, under ASan and UBSan
#   thread    parallel_check, under TSan
cmake_minimum_required(VERSION 3.26)
project(jaxops_testing LANGUAGES CXX)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)
if(JAXOPS_SANITIZE STREQUAL "address")
  set(flags -O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
elseif(JAXOPS_SANITIZE STREQUAL "thread")
  set(flags -O1 -g1 -fsanitize=thread)
else()
  set(flags -O2)
endif()
add_compile_options(${flags})
add_link_options(${flags})
include(../cmake/kernels.cmake)

if(JAXOPS_SANITIZE STREQUAL "thread")
  add_executable(parallel_check parallel_check.cc ../cpu/parallel.cc)
  target_link_libraries(parallel_check PRIVATE Threads::Threads)
  return()
endif()

add_library(host_kernels OBJECT ${cuda_sources} cuda_shim.cc)
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
target_compile_definitions(host_kernels PUBLIC JAXOPS_CUDA_ON_HOST)
target_compile_options(host_kernels PRIVATE -Wno-unknown-pragmas -fno-strict-aliasing)

if(JAXOPS_SANITIZE STREQUAL "address")
  add_executable(kernel_check kernel_check.cc random_calls.cc)
  target_link_libraries(kernel_check PRIVATE host_kernels planners Threads::Threads)
  link_cpu_kernels(kernel_check)
  add_executable(pages_check pages_check.cc ../cpu/huge_pages.cc)
else()
  add_library(cuda_on_host MODULE host_handlers.cc)
  target_link_libraries(cuda_on_host PRIVATE host_kernels planners xla_headers)
endif()
