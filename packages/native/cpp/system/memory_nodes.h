#pragma once

#include <cstddef>
#include <span>

namespace tokenstep {

// On a Linux machine with several memory nodes, has the pages of a block that is not yet written lie on each in turn.
// Every thread reads all the weights in time, so this lets every memory controller serve them, and not only that of
// the threads that loaded them. Only the nodes of the processors that the process may use count, and a policy that it
// was started with, as by numactl, stands. The block starts on a page, or nothing happens.
void spreadOverMemoryNodes(std::span<std::byte> block);

}  // namespace tokenstep
