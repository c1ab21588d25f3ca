// The weights that a backend does not keep among its own: those that stay on disk, and the host's tables.
#pragma once

#include "offload/expert_cache.h"
#include "offload/host_lookups.h"

namespace tokenstep {

class OffloadedWeights {
 public:
  OffloadedWeights(const Plan& plan, PanelLayout layout)
      : experts(plan, layout, readers_), lookups(plan, readers_), plan_(plan) {}

  // As Program::loadWeight. A weight on disk is only read for its checksum.
  uint64_t load(WeightId id);

  ExpertCache experts;
  HostLookups lookups;

 private:
  const Plan& plan_;
  Readers readers_;  // last, so that its jobs end before the memory that they fill is freed
};

// Opens the files of the weights that stay on disk, and lets go of them.
void openWeightFiles(Plan& plan);
void closeWeightFiles(Plan& plan);

}  // namespace tokenstep
