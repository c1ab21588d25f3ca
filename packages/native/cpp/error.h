#pragma once

#include <stdexcept>
#include <string>

namespace tokenstep {

// Reaches JavaScript as a TokenstepError. `code` is one of core's ErrorCode.
struct Error : std::runtime_error {
  Error(const char* code, const std::string& message) : std::runtime_error(message), code(code) {}
  const char* code;
};

}  // namespace tokenstep
