// The module that src/addon.ts describes.
#include "binding/bind_device.h"
#include "binding/fields.h"
#include "binding/js_error.h"
#include "cpu_device.h"
#include "isa/choose.h"

namespace tokenstep::cpu {
namespace {

Napi::Value createDevice(const Napi::CallbackInfo& arguments) {
  const std::vector<Isa> isas = supportedIsas();
  const Kernels kernels = isas[Field(arguments[0], "isa").indexInto(isas)].kernels;
  const int threads = Field(arguments[1], "threads").integer(1, 1024);
  return bindDevice(arguments.Env(), [=] { return openDevice(kernels, threads); });
}

Napi::Object initialize(Napi::Env env, Napi::Object exports) {
  auto names = Napi::Array::New(env);
  for (const Isa& isa : supportedIsas()) names.Set(names.Length(), isa.name);
  exports["isas"] = names;
  exports["createDevice"] = jsFunction(env, createDevice);
  return exports;
}

}  // namespace

NODE_API_MODULE(tokenstep_cpu, initialize)

}  // namespace tokenstep::cpu
