# Built by scripts/compile-addon.mjs, which passes NODE_API_HEADERS and NODE_ADDON_API.
cmake_minimum_required(VERSION 3.18)

# sm_80 serves every 8.x GPU, sm_100 and sm_120 theirs, and the PTX whatever comes later.
set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90-real 100-real 120)
if(DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES $ENV{CUDAARCHS})
endif()
project(tokenstep-cuda CXX CUDA)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CUDA_STANDARD_DEFAULT "")  # CMake before 3.25.2 knows no C++20 for nvcc, so the flag is given below
find_package(Threads REQUIRED)
add_subdirectory(../native native)

# Without -fmad=false the bits would differ from the CPU's. A kernel that spills, or keeps an array in local memory,
# fails the build.
file(GLOB kernels CONFIGURE_DEPENDS cpp/operations/*.cu)
add_library(tokenstep-kernels OBJECT ${kernels})
target_include_directories(tokenstep-kernels PRIVATE cpp cpp/hardware ../native/cpp)
target_compile_options(
  tokenstep-kernels PRIVATE -std=c++20 -fmad=false -compress-mode=size --expt-relaxed-constexpr -Xcompiler=-ffp-contract=off
                            -Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error)

file(GLOB sources CONFIGURE_DEPENDS cpp/*.cpp cpp/system/*.cpp)
add_library(tokenstep-cuda MODULE ${sources})
target_include_directories(tokenstep-cuda PRIVATE cpp)
target_include_directories(tokenstep-cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(tokenstep-cuda PRIVATE tokenstep-kernels)
set_target_properties(tokenstep-cuda PROPERTIES CUDA_RUNTIME_LIBRARY Static)
tokenstep_addon(tokenstep-cuda)
