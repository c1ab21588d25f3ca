#pragma once

#include "batch.h"
#include "binding/fields.h"
#include "device.h"

namespace tokenstep {

// A batch between JavaScript and a program. It is made, read and destroyed on the JavaScript thread.
class BatchCall {
 public:
  BatchCall(const Plan& plan, const Field& entry, const Field& chunks);
  // For greedy chunks: each is one scanned row, with pages for `steps` rows.
  BatchCall(const Plan& plan, const Field& entry, const Field& chunks, const Field& steps, const Field& stopTokens);

  void timeOperations();

  // On the worker thread.
  void run(Program& program);

  // The object that addon.ts calls NativeResult.
  Napi::Value result(Napi::Env env) const;

 private:
  Chunk readChunk(const Plan& plan, const Field& source);
  RowOutput readOutput(int width, const Field& source);

  Batch batch_;
  int steps_ = 1;
  std::vector<int32_t> stopTokens_;
  std::vector<RowScan> scans_;
  // The program writes logits straight into these. They are private to the engine until the call ends, so nothing
  // can detach them.
  std::vector<Napi::Reference<Napi::Float32Array>> arrays_;
};

}  // namespace tokenstep
