if(WIN32)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang OR MSVC)
    message(FATAL_ERROR "On Windows, tokenstep needs clang++: GCC misaligns vectors on the stack, and MSVC cannot compile the kernels.")
  endif()
  find_program(DLLTOOL llvm-dlltool)
endif()

# The headers, and the flags that keep their arithmetic exact.
add_library(tokenstep-recipe INTERFACE)
target_include_directories(tokenstep-recipe INTERFACE cpp)
target_compile_features(tokenstep-recipe INTERFACE cxx_std_20)
target_compile_options(tokenstep-recipe INTERFACE -ffp-contract=off -fno-fast-math -fno-math-errno -Wall -Wextra)

# The host code that every backend's addon links.
file(GLOB sources CONFIGURE_DEPENDS cpp/*.cpp cpp/binding/*.cpp cpp/offload/*.cpp cpp/system/*.cpp)
add_library(tokenstep-native OBJECT ${sources})
target_link_libraries(tokenstep-native PUBLIC tokenstep-recipe)
target_include_directories(tokenstep-native SYSTEM PUBLIC ${NODE_API_HEADERS} ${NODE_ADDON_API})
target_compile_definitions(tokenstep-native PUBLIC NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS
                                                   NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)

# Makes a MODULE library a Node-API addon, whose napi_ functions come from the program that loads it.
function(tokenstep_addon target)
  target_link_libraries(${target} PRIVATE tokenstep-native Threads::Threads)
  set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX ".node")
  if(APPLE)
    target_link_options(${target} PRIVATE LINKER:-undefined,dynamic_lookup)
  elseif(WIN32)
    # They are imported from node.exe on first use, which cpp/system/delay_load.cpp turns to whatever the program is.
    set(imports ${CMAKE_CURRENT_BINARY_DIR}/node.lib)
    execute_process(COMMAND ${DLLTOOL} -m i386:x86-64 -d ${NODE_API_HEADERS}/../def/node_api.def -l ${imports}
                    RESULT_VARIABLE failure)
    if(failure)
      message(FATAL_ERROR "llvm-dlltool, which comes with LLVM, could not make node.lib: ${failure}")
    endif()
    target_link_libraries(${target} PRIVATE ${imports} delayimp)
    if(MINGW)
      target_link_options(${target} PRIVATE -static LINKER:--delayload=node.exe)
    else()
      target_link_options(${target} PRIVATE LINKER:/delayload:node.exe)
    endif()
  else()
    # With nothing else exported, a C++ library that is linked in never mixes with Node's. It is never unloaded, since
    # its threads may outlast the worker that loaded it.
    set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
    file(GENERATE OUTPUT ${exports} CONTENT "{ global: napi_register_module_v*; node_api_module_*; local: *; };\n")
    target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
  endif()
endfunction()
