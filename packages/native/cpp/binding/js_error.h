#pragma once

#include <napi.h>

#include <exception>
#include <new>

#include "error.h"

namespace tokenstep {

// Any C++ exception as a JavaScript error with a `code`.
inline Napi::Error toJsError(Napi::Env env, std::exception_ptr failure) {
  const auto coded = [&](const char* code, const std::string& message) {
    Napi::Error error = Napi::Error::New(env, message);
    error.Set("code", code);
    return error;
  };
  try {
    std::rethrow_exception(failure);
  } catch (const Napi::Error& error) {
    return error;
  } catch (const Error& error) {
    return coded(error.code, error.what());
  } catch (const std::bad_alloc&) {
    return coded("OUT_OF_MEMORY", "Out of memory: dispose of some sequences or models, or use a smaller model.");
  } catch (const std::exception& error) {
    return coded("BACKEND_FAILED", std::string("The backend failed: ") + error.what() + ".");
  }
}

// A JavaScript function from `body(arguments)`. No C++ exception leaves it.
Napi::Function jsFunction(Napi::Env env, auto body) {
  return Napi::Function::New(env, [body](const Napi::CallbackInfo& arguments) -> Napi::Value {
    try {
      return body(arguments);
    } catch (...) {
      throw toJsError(arguments.Env(), std::current_exception());
    }
  });
}

}  // namespace tokenstep
