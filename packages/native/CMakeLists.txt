# The host code that every backend's addon links, and the flags that keep its arithmetic exact.
file(GLOB sources CONFIGURE_DEPENDS cpp/*.cpp cpp/binding/*.cpp cpp/system/*.cpp)
add_library(tokenstep-native OBJECT ${sources})
target_include_directories(tokenstep-native PUBLIC cpp)
target_include_directories(tokenstep-native SYSTEM PUBLIC ${NODE_API_HEADERS} ${NODE_ADDON_API})
target_compile_features(tokenstep-native PUBLIC cxx_std_20)
target_compile_definitions(tokenstep-native PUBLIC NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS
                                                   NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
target_compile_options(tokenstep-native PUBLIC -ffp-contract=off -fno-fast-math -fno-math-errno -Wall -Wextra)
