#pragma once

#include <napi.h>

#include <cmath>
#include <cstdio>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "error.h"

namespace tokenstep {

// A JavaScript value that came into the addon. Each reading checks the type and the range, or throws.
class Field {
 public:
  Field(Napi::Value value, std::string name) : value_(value), name_(std::move(name)) {}

  Field operator[](const std::string& key) const {
    check(value_.IsObject());
    return {value_.As<Napi::Object>().Get(key), key};
  }

  Field item(size_t index) const {
    check(value_.IsArray());
    return {value_.As<Napi::Array>().Get(uint32_t(index)), name_};
  }

  bool isSet() const { return !value_.IsUndefined(); }
  bool flag() const { return value_.ToBoolean(); }

  double number(double min, double max) const {
    check(value_.IsNumber());
    const double value = value_.As<Napi::Number>();
    if (!(value >= min && value <= max)) failRange(value, min, max);
    return value;
  }

  int integer(int min, int max) const {
    const double value = number(min, max);
    check(value == std::floor(value));
    return int(value);
  }

  int indexInto(const auto& list) const { return integer(0, int(list.size()) - 1); }

  std::string text() const {
    check(value_.IsString());
    return value_.As<Napi::String>();
  }

  // What a map has under this name.
  template <class Value>
  const Value& keyOf(const std::map<std::string, Value>& map) const {
    const auto found = map.find(text());
    check(found != map.end());
    return found->second;
  }

  int choice(std::initializer_list<const char*> choices) const {
    const std::string given = text();
    int index = 0;
    for (const char* choice : choices) {
      if (given == choice) return index;
      index++;
    }
    fail();
  }

  // `read(item)` for each item of an array. Its length is taken once, since a getter could go on adding to it.
  auto list(auto read, uint32_t maxLength = 1 << 20) const {
    check(value_.IsArray());
    const auto array = value_.As<Napi::Array>();
    const uint32_t length = array.Length();
    check(length <= maxLength);
    std::vector<decltype(read(*this))> items;
    for (uint32_t index = 0; index < length; index++) items.push_back(read(Field(array.Get(index), name_)));
    return items;
  }

  std::vector<std::string> keys() const {
    check(value_.IsObject());
    return Field(value_.As<Napi::Object>().GetPropertyNames(), name_).list([](const Field& key) { return key.text(); });
  }

  // A copy of an Int32Array whose elements are from 0 to below `limit`.
  std::vector<int32_t> indices(int32_t limit) const {
    const auto array = typedArray(napi_int32_array).As<Napi::Int32Array>();
    std::vector<int32_t> copy(array.Data(), array.Data() + array.ElementLength());
    for (int32_t index : copy) check(index >= 0 && index < limit);
    return copy;
  }

  std::vector<uint8_t> bytes() const {
    const auto array = typedArray(napi_uint8_array).As<Napi::Uint8Array>();
    return {array.Data(), array.Data() + array.ElementLength()};
  }

  Napi::Float32Array floats(size_t length) const {
    check(typedArray(napi_float32_array).ElementLength() == length);
    return value_.As<Napi::Float32Array>();
  }

  void check(bool holds) const {
    if (!holds) fail();
  }

 private:
  Napi::TypedArray typedArray(napi_typedarray_type type) const {
    check(value_.IsTypedArray() && value_.As<Napi::TypedArray>().TypedArrayType() == type);
    return value_.As<Napi::TypedArray>();
  }

  [[noreturn]] void fail(const std::string& detail = "") const {
    throw Error("INVALID_ARGUMENT",
                "The backend was given a '" + name_ + "' of the wrong type or out of range" + detail + ".");
  }

  [[noreturn]] void failRange(double value, double min, double max) const {
    char detail[128];
    std::snprintf(detail, sizeof(detail), " (it is %.16g, and must be from %.16g to %.16g)", value, min, max);
    fail(detail);
  }

  Napi::Value value_;
  std::string name_;
};

}  // namespace tokenstep
