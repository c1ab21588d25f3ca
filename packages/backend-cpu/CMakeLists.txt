# Built by scripts/compile-addon.mjs, which passes NODE_API_HEADERS and NODE_ADDON_API.
cmake_minimum_required(VERSION 3.16)
set(CMAKE_OSX_DEPLOYMENT_TARGET 11 CACHE STRING "The oldest macOS, which is Node 20's on arm64")
project(tokenstep-cpu CXX)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_EXTENSIONS OFF)
find_package(Threads REQUIRED)
add_subdirectory(../native native)

add_library(tokenstep-kernels OBJECT cpp/isa/scalar.cpp)
target_include_directories(tokenstep-kernels PUBLIC cpp)
target_link_libraries(tokenstep-kernels PUBLIC tokenstep-recipe)

# One file of cpp/isa, and the flags of its instruction set.
function(add_build name)
  target_sources(tokenstep-kernels PRIVATE cpp/isa/${name}.cpp)
  set_source_files_properties(cpp/isa/${name}.cpp PROPERTIES COMPILE_OPTIONS "${ARGN}")
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  target_compile_definitions(tokenstep-kernels PUBLIC TOKENSTEP_X86)
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  add_build(avx2 ${avx2})
  add_build(avx_vnni ${avx2} -mavxvnni)
  add_build(avx512 ${avx512})
  add_build(avx512_vnni ${avx512} -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64" AND CMAKE_SYSTEM_NAME MATCHES "Linux|Darwin")
  target_compile_definitions(tokenstep-kernels PUBLIC TOKENSTEP_ARM)
  add_build(neon -march=armv8.2-a+dotprod)
  add_build(i8mm -march=armv8.2-a+dotprod+i8mm)
endif()

# The portable code comes first: where an inline function of the standard library is left out of line, the linker
# keeps the first copy that it meets.
file(GLOB sources CONFIGURE_DEPENDS cpp/*.cpp cpp/operations/*.cpp)
add_library(tokenstep-cpu MODULE ${sources})
target_link_libraries(tokenstep-cpu PRIVATE tokenstep-kernels)
tokenstep_addon(tokenstep-cpu)

# For scripts/check-arm.mjs and check-x86.mjs. The published source has no tests.
if(EXISTS ${PROJECT_SOURCE_DIR}/test)
  add_executable(kernel-digests EXCLUDE_FROM_ALL test/kernel_digests.cpp ../native/cpp/format.cpp)
  target_link_libraries(kernel-digests PRIVATE tokenstep-kernels)
  target_link_options(kernel-digests PRIVATE -static)
  set_source_files_properties(test/kernel_digests.cpp PROPERTIES COMPILE_OPTIONS -O1)
endif()
