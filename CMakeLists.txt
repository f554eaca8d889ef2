cmake_minimum_required(VERSION 3.18)
project(gridtruth LANGUAGES NONE)

option(GRIDTRUTH_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

# Without a compiler that has vector extensions the package still installs, and runs on `portable`.
include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  set(CMAKE_CXX_STANDARD 17)
  include(CheckCXXSourceCompiles)
  check_cxx_source_compiles("
    typedef float V __attribute__((vector_size(16)));
    int main() { V v{}; return int(__builtin_shufflevector(v, v < v ? v : -v, 0, 2, 4, 6)[0]); }"
    HAS_VECTOR_EXTENSIONS)
  find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
endif()
if(NOT HAS_VECTOR_EXTENSIONS OR NOT Python_Development.Module_FOUND OR WIN32)
  message(WARNING "The cpu backend needs GCC 12 or Clang, and Python's headers. Building without it.")
  return()
endif()

find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

if(GRIDTRUTH_SANITIZE)
  add_compile_options(-O0 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
  set(keep_symbols NOSTRIP)
endif()

# A module of its own, so that it is found even where a checkout shadows the installed packages.
nanobind_add_module(_gridtruth_cpu NB_STATIC NOMINSIZE ${keep_symbols}
  csrc/module.cpp csrc/schedule.cpp csrc/interleaving.cpp csrc/passes.cpp csrc/shortcut.cpp
  csrc/sampler.cpp csrc/xla/frame.cpp csrc/xla/handlers.cpp csrc/xla/resizing.cpp
  csrc/threads.cpp csrc/mesh/bindings.cpp csrc/mesh/schedule.cpp
  csrc/resize/bindings.cpp csrc/resize/plan.cpp)
target_link_libraries(_gridtruth_cpu PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

function(add_kernels name real sources)
  add_library(${name} OBJECT ${sources})
  target_compile_definitions(${name} PRIVATE REAL=${real} KERNELS=${name})
  target_compile_options(${name} PRIVATE -fno-math-errno -fno-trapping-math -ffp-contract=off ${ARGN})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(_gridtruth_cpu PRIVATE ${name})
endfunction()

function(add_instruction_set name)
  set(sources csrc/kernels/kernels.cpp csrc/mesh/kernels.cpp csrc/resize/kernels.cpp)
  add_kernels(${name}_float float "${sources}" ${ARGN})
  # In float64 the sampler gains too little from AVX-512 to repay compiling it, and uses its AVX2 kernels.
  if(name STREQUAL avx512)
    set(sources csrc/mesh/kernels.cpp)
  endif()
  add_kernels(${name}_double double "${sources}" ${ARGN})
  if(NOT name STREQUAL baseline)
    add_kernels(${name}_linear float csrc/linear/kernels.cpp ${ARGN})
    target_compile_definitions(${name}_float PRIVATE LINEAR=${name}_linear)
  endif()
endfunction()

add_instruction_set(baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" IS_X86)
if(IS_X86)
  add_instruction_set(avx2 -mavx2 -mfma -mf16c)
  add_instruction_set(avx512 -mavx2 -mfma -mf16c -mavx512f -mavx512vl -mavx512dq -mavx512bw -mprefer-vector-width=256)
endif()

install(TARGETS _gridtruth_cpu LIBRARY DESTINATION .)
