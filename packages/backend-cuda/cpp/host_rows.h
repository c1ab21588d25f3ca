// The results of the operations that the host computes. They are sent before a step begins, each to a place of its own,
// so that the step can still be a graph.
#pragma once

#include <map>

#include "device_batch.h"
#include "offload/host_lookups.h"
#include "system/device_memory.h"
#include "system/stream.h"

namespace tokenstep::cuda {

class HostRows {
 public:
  HostRows(const Plan& plan, const HostLookups& lookups, Stream& stream);

  void send(Batch& batch, std::span<const BatchRow> rows);

  // Where an operation's rows are on the device.
  Buffer of(const void* op) const;

 private:
  struct Place {
    Staged memory;
    int width;
  };

  const Plan& plan_;
  const HostLookups& lookups_;
  Stream& stream_;
  std::map<const void*, Place> places_;  // by the operation
};

}  // namespace tokenstep::cuda
