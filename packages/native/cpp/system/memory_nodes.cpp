#include "system/memory_nodes.h"

#ifdef __linux__
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <string>
#endif

namespace tokenstep {

#ifdef __linux__
namespace {

constexpr int MostNodes = 8 * sizeof(unsigned long);

// A bit for each node that has a processor on which this thread may run.
unsigned long usableNodes() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return 0;
  const auto exists = [](const std::string& path) { return access(path.c_str(), F_OK) == 0; };
  unsigned long nodes = 0;
  for (int node = 0; node < MostNodes; node++) {
    const std::string folder = "/sys/devices/system/node/node" + std::to_string(node);
    if (!exists(folder)) continue;
    for (int cpu = 0; cpu < CPU_SETSIZE && !(nodes >> node & 1); cpu++) {
      if (CPU_ISSET(cpu, &allowed) && exists(folder + "/cpu" + std::to_string(cpu))) nodes |= 1ul << node;
    }
  }
  return nodes;
}

}  // namespace

void spreadOverMemoryNodes(std::span<std::byte> block) {
  // The numbers of <numaif.h>, which comes with a library that we do not need.
  constexpr long DefaultPolicy = 0, Interleave = 3;
  int policy;
  if (syscall(SYS_get_mempolicy, &policy, nullptr, 0l, nullptr, 0l) != 0 || policy != DefaultPolicy) return;
  const unsigned long nodes = usableNodes();
  // It changes only the speed, so a refusal is no error.
  if (std::popcount(nodes) > 1) syscall(SYS_mbind, block.data(), block.size(), Interleave, &nodes, MostNodes + 1l, 0l);
}
#else
void spreadOverMemoryNodes(std::span<std::byte>) {}
#endif

}  // namespace tokenstep
