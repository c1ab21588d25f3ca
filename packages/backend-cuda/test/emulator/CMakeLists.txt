# The CUDA backend's own sources, compiled for the CPU against the headers in this folder. For tests only, on Linux.
cmake_minimum_required(VERSION 3.18)
project(tokenstep-emulator CXX)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_EXTENSIONS OFF)
find_package(Threads REQUIRED)
add_subdirectory(../../../native native)

add_library(emulator OBJECT memory.cpp runtime.cpp stream.cpp threads.cpp)
target_include_directories(emulator PUBLIC . ../../cpp)
target_link_libraries(emulator PUBLIC tokenstep-native Threads::Threads)
# Fibers jump between stacks, which fortified code takes for an attack.
target_compile_options(emulator PRIVATE -U_FORTIFY_SOURCE -fcf-protection=none)
target_link_options(emulator INTERFACE LINKER:--wrap=memcpy,--wrap=memmove)

# The compiler calls a function before each load and store, as for ThreadSanitizer. memory.cpp defines those functions.
set(watched -O1 -fno-strict-aliasing -Wno-unknown-pragmas -fsanitize=thread,alignment)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  list(APPEND watched --param=tsan-instrument-func-entry-exit=0)
endif()

file(GLOB kernels CONFIGURE_DEPENDS ../../cpp/operations/*.cu)
file(GLOB sources CONFIGURE_DEPENDS ../../cpp/*.cpp ../../cpp/system/*.cpp)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_FLAGS "-x c++")
set_source_files_properties(${kernels} ${sources} planted_faults.cpp PROPERTIES COMPILE_OPTIONS "${watched}")

add_library(tokenstep-emulated MODULE ${kernels} ${sources})
target_link_libraries(tokenstep-emulated PRIVATE emulator tokenstep-native)
# The tables that a GPU would have a copy of are kept apart, so that memory.cpp can let kernels read them.
target_compile_definitions(tokenstep-emulated PRIVATE "TS_TABLE=[[gnu::section(\"device_tables\")]] static constexpr")
set_target_properties(tokenstep-emulated PROPERTIES PREFIX "" SUFFIX ".node")

add_executable(planted-faults planted_faults.cpp)
target_link_libraries(planted-faults PRIVATE emulator)
