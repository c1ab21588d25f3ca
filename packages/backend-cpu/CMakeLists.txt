# Built by scripts/build-addon.mjs, which passes NODE_API_HEADERS and NODE_ADDON_API.
cmake_minimum_required(VERSION 3.16)
project(tokenstep-cpu CXX)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_EXTENSIONS OFF)
find_package(Threads REQUIRED)
add_subdirectory(../native native)

# The portable code comes first: where an inline function of the standard library is left out of line, the linker
# keeps the first copy that it meets.
file(GLOB sources CONFIGURE_DEPENDS cpp/*.cpp cpp/operations/*.cpp)
add_library(tokenstep-cpu MODULE ${sources} cpp/isa/scalar.cpp)
target_include_directories(tokenstep-cpu PRIVATE cpp)
target_link_libraries(tokenstep-cpu PRIVATE tokenstep-native Threads::Threads)
set_target_properties(tokenstep-cpu PROPERTIES PREFIX "" SUFFIX ".node")

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  target_sources(tokenstep-cpu PRIVATE cpp/isa/avx2.cpp cpp/isa/avx512.cpp)
  target_compile_definitions(tokenstep-cpu PRIVATE TOKENSTEP_X86)
  set_source_files_properties(cpp/isa/avx2.cpp PROPERTIES COMPILE_OPTIONS "${avx2}")
  set_source_files_properties(cpp/isa/avx512.cpp PROPERTIES COMPILE_OPTIONS "${avx512}")
endif()

if(APPLE)
  target_link_options(tokenstep-cpu PRIVATE -undefined dynamic_lookup)
endif()
