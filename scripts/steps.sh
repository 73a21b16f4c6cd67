# What `.ci/run` and `scripts/release-check` share. Source it from the root of the checkout.

step() {
  local began=$SECONDS
  "$@"
  echo "step '$*' took $((SECONDS - began)) s, $((SECONDS / 60)) min in all"
}

# Each in a folder of its own, so that none of their compilers or libraries is found by accident.
tools=$PWD/build/tools
fetch() { micromamba create --yes --quiet --prefix "$tools/$1" --channel conda-forge "${@:2}"; }
step fetch python python=3.12 actionlint ccache

# .venv has the oldest supported JAX. Later ones need Python 3.12, and run the wheel.
on_wheel=(PYTHON="$tools/python/bin/python" --assume-old=wheel)

# The wheel's kernels are those of the first build again.
export CMAKE_CXX_COMPILER_LAUNCHER=$tools/python/bin/ccache CMAKE_CUDA_COMPILER_LAUNCHER=$tools/python/bin/ccache
export CCACHE_DIR=${CCACHE_DIR:-$PWD/build/ccache} CCACHE_BASEDIR=$PWD CCACHE_SLOPPINESS=pch_defines,time_macros
export JAXOPS_CUDA=ON
