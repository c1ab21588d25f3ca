#pragma once

#include "batch.h"
#include "binding/fields.h"

namespace tokenstep {

// A batch between JavaScript and a program. It is made, read and destroyed on the JavaScript thread.
class BatchCall {
 public:
  BatchCall(const Plan& plan, const Field& entry, const Field& chunks);

  Batch batch;

  // For each scanned row in order, a Float64Array: mass, moment, then the token and the logit of each candidate.
  Napi::Value scans(Napi::Env env) const;

 private:
  Chunk readChunk(const Plan& plan, const Field& source);
  RowOutput readOutput(int width, const Field& source);

  // The program writes logits straight into these. They are private to the engine until the call ends, so nothing
  // can detach them.
  std::vector<Napi::Reference<Napi::Float32Array>> arrays_;
};

}  // namespace tokenstep
