# Test-only builds, none of which is ever in a wheel. JAXOPS_CHECK picks one:
#   host      libcuda_on_host.so, which the Python suite loads
#   address   kernel_check, under ASan and UBSan
#   plain     kernel_check
#   thread    parallel_check, under TSan
# JAXOPS_EMULATE_AVX512 gives kernel_check an AVX-512 back end that needs only AVX2 and SIMDe.
cmake_minimum_required(VERSION 3.26)
project(jaxops_testing LANGUAGES CXX)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)
if(JAXOPS_CHECK STREQUAL "address")
  set(flags -O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  # ASan finds those faults too. With its checks as calls, the unrolled kernels build in half the time.
  list(APPEND flags -fno-sanitize=null,object-size --param=asan-instrumentation-with-call-threshold=0)
elseif(JAXOPS_CHECK STREQUAL "thread")
  set(flags -O1 -g1 -fsanitize=thread)
else()
  set(flags -O1)
endif()
add_compile_options(${flags})
add_link_options(${flags})
include(../cmake/kernels.cmake)

if(JAXOPS_CHECK STREQUAL "thread")
  add_executable(parallel_check parallel_check.cc ../cpu/parallel.cc)
  target_link_libraries(parallel_check PRIVATE Threads::Threads)
  return()
endif()

# The shim's folder has its own cuda_runtime.h and limits.h, which take the place of the real ones.
add_library(host_kernels OBJECT ${cuda_sources} ../cuda/dispatch.cc shim/cuda_runtime.cc)
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
include_directories(BEFORE shim)
target_compile_options(host_kernels PRIVATE -Wno-unknown-pragmas -fno-strict-aliasing)

if(JAXOPS_CHECK STREQUAL "host")
  add_library(cuda_on_host MODULE host_handlers.cc)
  target_link_libraries(cuda_on_host PRIVATE host_kernels planners xla_headers)
  return()
endif()

file(GLOB generators CONFIGURE_DEPENDS calls/*.cc)
add_executable(kernel_check kernel_check.cc corrupt.cc ${generators})
target_link_libraries(kernel_check PRIVATE host_kernels planners Threads::Threads)
if(JAXOPS_EMULATE_AVX512)
  set(avx512_options -Wno-psabi "-I${CMAKE_CURRENT_SOURCE_DIR}/simde")
  target_compile_definitions(kernel_check PRIVATE JAXOPS_EMULATE_AVX512)
endif()
link_cpu_kernels(kernel_check)
