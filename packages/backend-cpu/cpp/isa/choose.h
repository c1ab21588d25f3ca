#pragma once

#include <vector>

#include "isa/features.h"
#include "kernels.h"

namespace tokenstep::cpu {

struct Isa {
  const char* name;
  Kernels kernels;
};

// A build with an extension's products. Those that quantise their inputs in their own way take the place of the
// build's. The others join its tilings, last, so that they are used only where they have been timed and were faster.
inline Kernels extend(Kernels kernels, const Products& products) {
  for (size_t format = 0; format < products.size(); format++) {
    if (products[format].quantize) {
      kernels.formats[format] = products[format];
    } else {
      for (int index = 0; index < products[format].tilingCount; index++)
        kernels.formats[format].add(products[format].tilings[index]);
    }
  }
  return kernels;
}

// The builds that this processor can run, slowest first.
inline std::vector<Isa> supportedIsas() {
  std::vector<Isa> isas{{"scalar", ScalarKernels}};
#ifdef TOKENSTEP_X86
  const Features has = findFeatures();
  if (has.avx2) isas.push_back({"avx2", Avx2Kernels});
  if (has.avxVnni) isas.push_back({"avxvnni", extend(Avx2Kernels, AvxVnniProducts)});
  if (has.avx512) isas.push_back({"avx512bw", Avx512BwKernels});
  if (has.avx512Vnni) isas.push_back({"avx512", extend(Avx512BwKernels, Avx512VnniProducts)});
#elif defined(TOKENSTEP_ARM)
  const Features has = findFeatures();
  if (has.dotProduct) isas.push_back({"neon", NeonKernels});
  if (has.dotProduct && has.i8mm) isas.push_back({"i8mm", extend(NeonKernels, I8mmProducts)});
#endif
  return isas;
}

}  // namespace tokenstep::cpu
