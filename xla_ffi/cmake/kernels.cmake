# The planners and kernels, for the package and for the test-only builds.
get_filename_component(root "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include_directories("${root}")
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")

execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import jaxlib; print(jaxlib.__path__[0])"
  OUTPUT_VARIABLE jaxlib_folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
add_library(xla_headers INTERFACE)
target_include_directories(xla_headers SYSTEM INTERFACE "${jaxlib_folder}/include")

file(GLOB planner_sources CONFIGURE_DEPENDS "${root}/common/*.cc" "${root}/plans/*.cc")
file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS "${root}/cpu/kernels/*.cc" "${root}/cpu/support/*.cc")
file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS "${root}/cuda/kernels/*.cu" "${root}/cuda/support/*.cu")
add_library(planners OBJECT ${planner_sources})

set(avx512_options -mavx512f -mavx512bw -mavx512dq -mavx512vl)

# Cuts a list of instruction sets down to the last that this machine can run.
function(keep_widest_supported list)
  include(CheckCXXSourceRuns)
  set(widest baseline)
  if(avx2 IN_LIST ${list})
    check_cxx_source_runs([[int main() { return !__builtin_cpu_supports("avx2"); }]] runs_avx2)
    check_cxx_source_runs([[int main() { return !__builtin_cpu_supports("avx512vl"); }]] runs_avx512)
  endif()
  foreach(isa avx2 avx512)
    if(runs_${isa})
      set(widest ${isa})
    endif()
  endforeach()
  set(${list} ${widest} PARENT_SCOPE)
endfunction()

# Compiles the CPU kernels once for each instruction set and links them into `target`.
#
# Where several objects define the same inline function of the standard library, the linker keeps
# the first. Sets are therefore linked narrowest first, after everything else, and without LTO:
# no caller then reaches code that needs more than its own set. tests/core/test_cpu_build.py checks that.
function(link_cpu_kernels target)
  set(isas baseline)
  set(baseline_bytes 16)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    list(APPEND isas avx2 avx512)
    set(baseline_flags -msse4.2)  # jaxlib itself needs more
    set(avx2_bytes 32)
    set(avx2_flags -mavx2 -mfma -mf16c)
    set(avx512_bytes 64)
    set(avx512_flags ${avx2_flags} ${avx512_options})
    # GCC 12 warns about its own AVX-512 headers.
    list(APPEND avx512_flags "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized;-Wno-maybe-uninitialized>")
  endif()
  if(JAXOPS_CPU STREQUAL "NATIVE")
    keep_widest_supported(isas)
  endif()
  target_sources(${target} PRIVATE "${root}/cpu/huge_pages.cc" "${root}/cpu/isa.cc" "${root}/cpu/parallel.cc")
  foreach(isa IN LISTS isas)
    add_library(cpu_${isa} STATIC ${cpu_sources})
    target_compile_definitions(cpu_${isa} PRIVATE JAXOPS_ISA=${isa} JAXOPS_VECTOR_BYTES=${${isa}_bytes})
    # Vectors are also read as their elements, and products may fuse with sums.
    target_compile_options(cpu_${isa} PRIVATE ${${isa}_flags} -fno-strict-aliasing -ffp-contract=fast)
    # Or GCC zeroes a few vectors of sums with a call to memset, or a slow string instruction.
    target_compile_options(cpu_${isa} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-tree-loop-distribute-patterns>)
    # Parsing these headers once for each file would be a third of the build.
    target_precompile_headers(cpu_${isa} PRIVATE "${root}/cpu/support/simd.h" "${root}/cpu/parallel.h" "${root}/common/call.h")
    target_link_libraries(${target} PRIVATE cpu_${isa})
    string(TOUPPER ${isa} name)
    set_property(SOURCE "${root}/cpu/isa.cc" APPEND PROPERTY COMPILE_DEFINITIONS JAXOPS_HAS_${name})
  endforeach()
endfunction()
