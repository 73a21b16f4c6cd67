# Finds nvcc as JAXOPS_CUDA asks, and sets `built_cuda_architectures` if there is one to use.
string(TOUPPER "${JAXOPS_CUDA}" cuda_choice)
if(NOT cuda_choice MATCHES "^(AUTO|ON|OFF|PYPI)$")
  message(FATAL_ERROR "JAXOPS_CUDA must be AUTO, ON, OFF or PYPI, got '${JAXOPS_CUDA}'")
endif()

if(cuda_choice STREQUAL "PYPI")
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import nvidia.cu13 as toolkit; print(toolkit.__path__[0])"
    OUTPUT_VARIABLE toolkit OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(CMAKE_CUDA_COMPILER "${toolkit}/bin/nvcc")
  # nvcc looks in lib64, and the wheels install lib.
  set(CMAKE_CUDA_FLAGS_INIT "-L${toolkit}/lib")
elseif(cuda_choice STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
endif()

if(cuda_choice STREQUAL "ON" OR (CMAKE_CUDA_COMPILER AND NOT cuda_choice STREQUAL "OFF"))
  set(CMAKE_CUDA_ARCHITECTURES 80-real)  # for the test of the compiler
  enable_language(CUDA)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
    message(FATAL_ERROR "The CUDA kernels need nvcc 12 or later, found ${CMAKE_CUDA_COMPILER_VERSION}. "
      "Set JAXOPS_CUDA=PYPI to fetch one, or JAXOPS_CUDA=OFF to build without them.")
  endif()
  if(JAXOPS_CUDA_ARCHITECTURES)
    set(cuda_front_ends "${JAXOPS_CUDA_ARCHITECTURES}")
  else()
    # Code for sm_X0 runs on every sm_XY, and the PTX of sm_90 on all later GPUs.
    set(cuda_front_ends 75-real 80-real 90)
    if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
      # JAX's CUDA 12 plugin also runs on Maxwell, Pascal and Volta, which nvcc 13 has dropped.
      list(PREPEND cuda_front_ends 52-virtual 70-real)
    endif()
    if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
      # Blackwell has two families, and neither runs the other's code. The kernels use nothing that
      # is new in them, so both are assembled from the PTX of sm_90, in a third of the time.
      set(blackwell_architectures 100-real 120-real)
      set(blackwell_option "--generate-code=arch=compute_90,code=[sm_100,sm_120]")
    endif()
  endif()
  set(built_cuda_architectures ${cuda_front_ends} ${blackwell_architectures})
endif()
