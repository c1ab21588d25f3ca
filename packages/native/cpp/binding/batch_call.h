#pragma once

#include "batch.h"
#include "binding/fields.h"
#include "device.h"

namespace tokenstep {

// A batch between JavaScript and a program. It is made, read and destroyed on the JavaScript thread.
class BatchCall {
 public:
  BatchCall(const Plan& plan, const Field& entry, const Field& chunks, int steps = 1);
  // For greedy chunks: each is one scanned row, with pages for `steps` rows.
  BatchCall(const Plan& plan, const Field& entry, const Field& chunks, const Field& steps, const Field& stopTokens);

  void timeOperations();
  // `flag` outlives the run.
  void interruptOn(const std::atomic<bool>& flag) { batch_.interruption = &flag; }

  // On the worker thread.
  void run(Program& program);

  // The object that addon.ts calls NativeResult.
  Napi::Value result(Napi::Env env) const;

 private:
  Chunk readChunk(const Plan& plan, const Field& source);
  RowOutput readOutput(int width, const Field& source);
  void checkArrays(int width) const;

  Batch batch_;
  int steps_;
  std::vector<int32_t> stopTokens_;
  std::vector<RowScan> scans_;
  // The program writes logits straight into these. Node-API cannot pin an array's memory, so the engine keeps
  // them to itself, and nothing can detach them while the call lasts.
  std::vector<Napi::Reference<Napi::Float32Array>> arrays_;
};

}  // namespace tokenstep
