# Test-only builds, none of which is ever in a wheel. JAXOPS_CHECK picks one:
#   host      libcuda_on_host.so, which the Python suite loads. On request, also the kernels that
#             report to a monitor: libcuda_counted.so, race_check and monitor_check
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
set(kernel_options -Wno-unknown-pragmas -fno-strict-aliasing)
target_compile_options(host_kernels PRIVATE ${kernel_options})
file(GLOB generators CONFIGURE_DEPENDS calls/*.cc)

if(JAXOPS_CHECK STREQUAL "host")
  add_library(cuda_on_host MODULE host_handlers.cc described_calls.cc)
  target_link_libraries(cuda_on_host PRIVATE host_kernels planners xla_headers)

  # The compiler calls ThreadSanitizer's hooks, and the monitor defines them. No libtsan is linked.
  set(monitored -fsanitize=thread --param=tsan-instrument-func-entry-exit=0
    --param=tsan-distinguish-volatile=1 ${kernel_options})
  add_library(monitor OBJECT EXCLUDE_FROM_ALL shim/monitor.cc shim/cuda_runtime.cc)
  target_compile_options(monitor PRIVATE -O2)
  add_library(monitored_kernels OBJECT EXCLUDE_FROM_ALL ${cuda_sources} ../cuda/dispatch.cc)
  target_compile_options(monitored_kernels PRIVATE ${monitored})

  add_library(cuda_counted MODULE EXCLUDE_FROM_ALL counted_handlers.cc)
  target_link_libraries(cuda_counted PRIVATE monitored_kernels monitor planners xla_headers)
  add_executable(race_check EXCLUDE_FROM_ALL race_check.cc ${generators})
  target_link_libraries(race_check PRIVATE monitored_kernels monitor planners)
  add_executable(monitor_check EXCLUDE_FROM_ALL monitor_check.cc)
  target_compile_options(monitor_check PRIVATE ${monitored})
  target_link_libraries(monitor_check PRIVATE monitor)
  return()
endif()

add_executable(kernel_check kernel_check.cc corrupt.cc ${generators})
target_link_libraries(kernel_check PRIVATE host_kernels planners Threads::Threads)
# Checking the generators too would be a third of the build.
set_source_files_properties(${generators} PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
if(JAXOPS_EMULATE_AVX512 AND NOT JAXOPS_CPU STREQUAL "NATIVE")
  set(avx512_options -Wno-psabi "-I${CMAKE_CURRENT_SOURCE_DIR}/simde")
  target_compile_definitions(kernel_check PRIVATE JAXOPS_EMULATE_AVX512)
endif()
link_cpu_kernels(kernel_check)
