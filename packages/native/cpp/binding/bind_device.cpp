#include "binding/bind_device.h"

#include <algorithm>

#include "binding/batch_call.h"
#include "binding/cache_blocks.h"
#include "binding/js_error.h"
#include "binding/read_plan.h"
#include "binding/read_variant.h"
#include "binding/worker.h"
#include "footprint.h"
#include "offload/offloaded_weights.h"

namespace tokenstep {
namespace {

using Arguments = const Napi::CallbackInfo&;

// What the programs of one backend share.
struct Host {
  Host(Napi::Env env, std::unique_ptr<Device> device)
      : device(std::move(device)), worker(env, this->device->spinTime()) {}
  std::unique_ptr<Device> device;
  Worker worker;
};

// Held by the program's JavaScript functions and by each of its jobs, so that a model that is dropped without
// `dispose` is freed once no job uses it. Members are destroyed last to first.
struct Loaded {
  std::shared_ptr<Host> host;
  Plan plan;
  std::vector<bool> hasWeight;       // the worker's
  std::unique_ptr<Program> program;  // the worker's
  std::atomic<bool> interruption;    // of the batch in flight
  bool disposed = false;

  Worker& worker() const {
    if (disposed) throw Error("DISPOSED", "The model was disposed: load it again.");
    return host->worker;
  }
};

Napi::Value loadWeight(const std::shared_ptr<Loaded>& self, Arguments arguments) {
  const WeightId weight = Field(arguments[0], "weight").indexInto(self->plan.weights);
  const auto checksum = std::make_shared<uint64_t>();
  const auto work = [=] {
    *checksum = self->program->loadWeight(weight);
    self->hasWeight[weight] = true;
  };
  return self->worker().submit(arguments.Env(), work, [=](Napi::Env env) { return Napi::BigInt::New(env, *checksum); });
}

Napi::Value run(const std::shared_ptr<Loaded>& self, Arguments arguments) {
  const auto call = std::make_shared<BatchCall>(self->plan, Field(arguments[0], "batch"));
  self->interruption = false;
  call->interruptOn(self->interruption);
  const auto work = [=] {
    if (std::ranges::count(self->hasWeight, false)) throw Error("INVALID_ARGUMENT", "Load every weight before a run.");
    call->run(*self->program);
  };
  return self->worker().submit(arguments.Env(), work, [=](Napi::Env env) { return call->result(env); });
}

Napi::Value interrupt(const std::shared_ptr<Loaded>& self, Arguments arguments) {
  self->interruption = true;
  return arguments.Env().Undefined();
}

// After `dispose` there is nothing left to free.
Napi::Value freePages(const std::shared_ptr<Loaded>& self, Arguments arguments) {
  const int group = Field(arguments[0], "group").indexInto(self->plan.pageGroups);
  const std::vector<int32_t> pages = Field(arguments[1], "pages").indices(INT32_MAX);
  if (!self->disposed) self->worker().submit(arguments.Env(), [=] { self->program->freePages(group, pages); });
  return arguments.Env().Undefined();
}

Napi::Value freeStates(const std::shared_ptr<Loaded>& self, Arguments arguments) {
  const std::vector<int32_t> states = Field(arguments[0], "states").indices(INT32_MAX);
  if (!self->disposed) self->worker().submit(arguments.Env(), [=] { self->program->freeStates(states); });
  return arguments.Env().Undefined();
}

Napi::Value readBlock(const std::shared_ptr<Loaded>& self, Arguments arguments) {
  const CacheBlock block = readCacheBlock(Field(arguments[0], "group"), Field(arguments[1], "block"), self->plan);
  const int journalRows = Field(arguments[2], "journalRows").integer(0, JournalRows);
  const auto bytes = std::make_shared<std::vector<std::byte>>();
  const auto work = [=] { *bytes = copyFromBlock(*self->program, self->plan, block, journalRows); };
  return self->worker().submit(arguments.Env(), work, [=](Napi::Env env) {
    auto array = Napi::Uint8Array::New(env, bytes->size());
    std::ranges::copy(*bytes, reinterpret_cast<std::byte*>(array.Data()));
    return array;
  });
}

Napi::Value writeBlock(const std::shared_ptr<Loaded>& self, Arguments arguments) {
  const CacheBlock block = readCacheBlock(Field(arguments[0], "group"), Field(arguments[1], "block"), self->plan);
  const auto bytes = std::make_shared<std::vector<uint8_t>>(Field(arguments[2], "bytes").bytes());
  const auto work = [=] { copyToBlock(*self->program, self->plan, block, std::as_bytes(std::span(*bytes))); };
  return self->worker().submit(arguments.Env(), work);
}

Napi::Value addToVariant(const std::shared_ptr<Loaded>& self, Arguments arguments) {
  const int id = Field(arguments[0], "variant").integer(0, INT32_MAX);
  const auto changes = std::make_shared<VariantChanges>(readChanges(Field(arguments[1], "changes"), self->plan));
  return self->worker().submit(arguments.Env(), [=] { self->program->addToVariant(id, *changes); });
}

Napi::Value freeVariant(const std::shared_ptr<Loaded>& self, Arguments arguments) {
  const int id = Field(arguments[0], "variant").integer(0, INT32_MAX);
  if (self->disposed) return arguments.Env().Undefined();
  return self->worker().submit(arguments.Env(), [=] { self->program->freeVariant(id); });
}

Napi::Value dispose(const std::shared_ptr<Loaded>& self, Arguments arguments) {
  const auto leaveHost = [=](Napi::Env env) {
    self->host.reset();
    return env.Undefined();
  };
  const auto work = [=] {
    self->program.reset();
    closeWeightFiles(self->plan);
  };
  const Napi::Promise done = self->worker().submit(arguments.Env(), work, leaveHost);
  self->disposed = true;
  return done;
}

// The object that addon.ts calls NativeProgram.
Napi::Value bindProgram(Napi::Env env, const std::shared_ptr<Loaded>& self) {
  auto object = Napi::Object::New(env);
  const auto method = [&](const char* name, auto body) {
    object[name] = jsFunction(env, [=](Arguments arguments) { return body(self, arguments); });
  };
  method("loadWeight", loadWeight);
  method("run", run);
  method("interrupt", interrupt);
  method("freePages", freePages);
  method("freeStates", freeStates);
  method("readBlock", readBlock);
  method("writeBlock", writeBlock);
  method("addToVariant", addToVariant);
  method("freeVariant", freeVariant);
  method("dispose", dispose);
  object["pageTokens"] = PageTokens;
  auto pageBytes = Napi::Array::New(env);
  for (uint32_t group = 0; group < self->plan.pageGroups.size(); group++)
    pageBytes.Set(group, double(self->program->pageBytes(group)));
  object["pageBytes"] = pageBytes;
  object["stateBytes"] = double(self->plan.stateFloats * sizeof(float));
  object["journalRows"] = JournalRows;
  object["batchRows"] = self->plan.batchRows;
  return object;
}

Napi::Value freeBytes(const std::shared_ptr<Host>& host, Napi::Env env) {
  const auto bytes = std::make_shared<std::optional<size_t>>();
  const auto result = [=](Napi::Env env) { return *bytes ? Napi::Number::New(env, double(**bytes)) : env.Undefined(); };
  return host->worker.submit(env, [=] { *bytes = host->device->freeBytes(); }, result);
}

}  // namespace

Napi::Object bindDevice(Napi::Env env, std::function<std::unique_ptr<Device>()> open) {
  const auto current = std::make_shared<std::weak_ptr<Host>>();
  const auto sharedHost = [=](Napi::Env env) {
    std::shared_ptr<Host> host = current->lock();
    if (!host) *current = host = std::make_shared<Host>(env, open());
    return host;
  };
  auto object = Napi::Object::New(env);
  object["compile"] = jsFunction(env, [=](Arguments arguments) {
    const auto self = std::make_shared<Loaded>();
    self->plan = readPlan(Field(arguments[0], "plan"));
    readOffload(Field(arguments[1], "offload"), self->plan);
    for (const Weight& weight : self->plan.weights) self->hasWeight.push_back(weight.isOnDisk);
    self->host = sharedHost(arguments.Env());
    const auto work = [=] {
      checkFootprint(self->plan);
      openWeightFiles(self->plan);
      self->program = self->host->device->compile(self->plan);
    };
    return self->worker().submit(arguments.Env(), work, [=](Napi::Env env) { return bindProgram(env, self); });
  });
  object["freeBytes"] =
      jsFunction(env, [=](Arguments arguments) { return freeBytes(sharedHost(arguments.Env()), arguments.Env()); });
  return object;
}

}  // namespace tokenstep
