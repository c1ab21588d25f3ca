#pragma once

#include "batch.h"
#include "binding/fields.h"
#include "device.h"

namespace tokenstep {

// A batch between JavaScript and a program. It is made, read and destroyed on the JavaScript thread.
class BatchCall {
 public:
  // `request` is what addon.ts calls NativeBatch.
  BatchCall(const Plan& plan, const Field& request);

  // `flag` outlives the run.
  void interruptOn(const std::atomic<bool>& flag) { batch_.interruption = &flag; }

  // On the worker thread.
  void run(Program& program) { program.run(batch_); }

  // The object that addon.ts calls NativeResult.
  Napi::Value result(Napi::Env env) const;

 private:
  Chunk readChunk(const Plan& plan, const Field& source);
  void checkRepeatable(const Plan& plan, const Field& chunks) const;
  RowOutput readOutput(int width, const Field& source);
  void checkArrays(int width) const;

  Batch batch_;
  // The program writes logits straight into these. Node-API cannot pin an array's memory, so the engine keeps
  // them to itself, and nothing can detach them while the call lasts.
  std::vector<Napi::Reference<Napi::Float32Array>> arrays_;
};

}  // namespace tokenstep
