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

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  target_sources(tokenstep-kernels PRIVATE cpp/isa/avx2.cpp cpp/isa/avx512.cpp)
  target_compile_definitions(tokenstep-kernels PUBLIC TOKENSTEP_X86)
  set_source_files_properties(cpp/isa/avx2.cpp PROPERTIES COMPILE_OPTIONS "${avx2}")
  set_source_files_properties(cpp/isa/avx512.cpp PROPERTIES COMPILE_OPTIONS "${avx512}")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64" AND CMAKE_SYSTEM_NAME MATCHES "Linux|Darwin")
  target_sources(tokenstep-kernels PRIVATE cpp/isa/neon.cpp)
  target_compile_definitions(tokenstep-kernels PUBLIC TOKENSTEP_ARM)
  set_source_files_properties(cpp/isa/neon.cpp PROPERTIES COMPILE_OPTIONS -march=armv8.2-a+dotprod)
endif()

# The portable code comes first: where an inline function of the standard library is left out of line, the linker
# keeps the first copy that it meets.
file(GLOB sources CONFIGURE_DEPENDS cpp/*.cpp cpp/operations/*.cpp)
add_library(tokenstep-cpu MODULE ${sources})
target_link_libraries(tokenstep-cpu PRIVATE tokenstep-kernels)
tokenstep_addon(tokenstep-cpu)

# For scripts/check-arm.mjs. The published source has no tests.
if(EXISTS ${PROJECT_SOURCE_DIR}/test)
  add_executable(kernel-digests EXCLUDE_FROM_ALL test/kernel_digests.cpp ../native/cpp/format.cpp)
  target_link_libraries(kernel-digests PRIVATE tokenstep-kernels)
  set_source_files_properties(test/kernel_digests.cpp PROPERTIES COMPILE_OPTIONS -O1)
endif()
