// The module that src/addon.ts describes.
#include "binding/bind_device.h"
#include "binding/fields.h"
#include "binding/js_error.h"
#include "cuda_device.h"
#include "system/probe.h"

namespace tokenstep::cuda {
namespace {

Napi::Value probe(const Napi::CallbackInfo& arguments) {
  const Napi::Env env = arguments.Env();
  auto devices = Napi::Array::New(env);
  for (const DeviceFacts& facts : listDevices()) {
    auto device = Napi::Object::New(env);
    device["index"] = devices.Length();
    device["name"] = facts.name;
    device["computeCapability"] = std::to_string(facts.major) + "." + std::to_string(facts.minor);
    device["multiprocessors"] = facts.multiprocessors;
    device["memoryBytes"] = double(facts.memoryBytes);
    device["bytesPerSecond"] = facts.bytesPerSecond;
    devices.Set(devices.Length(), device);
  }
  auto result = Napi::Object::New(env);
  result["driverVersion"] = driverVersion();
  result["devices"] = devices;
  return result;
}

Napi::Value createDevice(const Napi::CallbackInfo& arguments) {
  const int index = Field(arguments[0], "device").integer(0, INT32_MAX);
  return bindDevice(arguments.Env(), [=] { return openDevice(index); });
}

Napi::Object initialize(Napi::Env env, Napi::Object exports) {
  exports["probe"] = jsFunction(env, probe);
  exports["createDevice"] = jsFunction(env, createDevice);
  return exports;
}

}  // namespace

NODE_API_MODULE(tokenstep_cuda, initialize)

}  // namespace tokenstep::cuda
