# The headers, and the flags that keep their arithmetic exact.
add_library(tokenstep-recipe INTERFACE)
target_include_directories(tokenstep-recipe INTERFACE cpp)
target_compile_features(tokenstep-recipe INTERFACE cxx_std_20)
target_compile_options(tokenstep-recipe INTERFACE -ffp-contract=off -fno-fast-math -fno-math-errno -Wall -Wextra)

# The host code that every backend's addon links.
file(GLOB sources CONFIGURE_DEPENDS cpp/*.cpp cpp/binding/*.cpp cpp/system/*.cpp)
add_library(tokenstep-native OBJECT ${sources})
target_link_libraries(tokenstep-native PUBLIC tokenstep-recipe)
target_include_directories(tokenstep-native SYSTEM PUBLIC ${NODE_API_HEADERS} ${NODE_ADDON_API})
target_compile_definitions(tokenstep-native PUBLIC NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS
                                                   NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
