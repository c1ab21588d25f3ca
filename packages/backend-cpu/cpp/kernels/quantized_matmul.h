// The orders in which tiles can cover a product with quantised weights. All give the same bits.
#pragma once

#include <utility>

#include "kernels/unpacked_matmul.h"

namespace tokenstep::cpu {

// The panels of one call of `multiply`.
template <class V, class Format>
struct Panels {
  using Prefetcher = PacedPrefetch<V::Prefetcher::Level>;

  const PanelBlock<Format>* first;
  int blocks;

  TS_INLINE Panels(const std::byte* bytes, int columns)
      : first(reinterpret_cast<const PanelBlock<Format>*>(bytes)), blocks(columns / Format::Inputs) {}

  TS_INLINE const PanelBlock<Format>* at(int panel) const { return first + size_t(panel) * blocks; }
  TS_INLINE uintptr_t address(int panel) const { return reinterpret_cast<uintptr_t>(first) + panel * bytes(); }
  TS_INLINE size_t bytes() const { return blocks * sizeof(PanelBlock<Format>); }

  // The step with which a prefetcher keeps pace with `passes` passes over a panel.
  static TS_INLINE size_t pace(int passes) {
    constexpr size_t Calls = Format::Inputs / Format::Group * GroupLines<Format>;
    return ceilDiv(sizeof(PanelBlock<Format>), Calls * passes);
  }

  // One tile, of any size that the build has.
  TS_INLINE void multiply(int panel, int panelCount, const void* const* rows, int row, int rowCount,
                          Prefetcher prefetcher, Tile& tile) const {
    constexpr int Wide = V::QuantizedPanels;
    static constexpr auto Tiles = []<int... Size>(std::integer_sequence<int, Size...>) {
      return std::array{quantizedTile<V, Format, Size / Wide + 1, Size % Wide + 1, Prefetcher>...};
    }(std::make_integer_sequence<int, V::QuantizedRows * Wide>());
    Tiles[(rowCount - 1) * Wide + panelCount - 1](at(panel), blocks, rows + row, &tile[row][panel * Lanes], prefetcher);
  }
};

// A lone row waits for memory, so all that matters is how far ahead it prefetches, and into which cache.
template <class V, class Format, int Ahead, CacheLevel Level>
void multiplyLoneRow(const std::byte* bytes, int panelCount, int columns, const void* const* rows, int, Tile& tile) {
  const Panels<V, Format> panels(bytes, columns);
  for (int panel = 0; panel < panelCount; panel++) {
    const PacedPrefetch<Level> prefetcher{panels.address(panel) + Ahead, panels.pace(1)};
    quantizedTile<V, Format, 1, 1>(panels.at(panel), panels.blocks, rows, &tile[0][panel * Lanes], prefetcher);
  }
}

// Each tile of rows makes one run through the weights, a panel at a time, and prefetches `Ahead` bytes ahead.
template <class V, class Format, int Ahead>
void multiplyStreaming(const std::byte* bytes, int panelCount, int columns, const void* const* rows, int rowCount,
                       Tile& tile) {
  const Panels<V, Format> panels(bytes, columns);
  for (int row = 0; row < rowCount; row += V::QuantizedRows) {
    const int height = std::min(V::QuantizedRows, rowCount - row);
    for (int panel = 0; panel < panelCount; panel++)
      panels.multiply(panel, 1, rows, row, height, {panels.address(panel) + Ahead, panels.pace(1)}, tile);
  }
}

// The rows pass over a few panels in tiles of nearly equal height, at most `Height`. Each pass prefetches its share of
// the panels that come next.
template <class V, class Format, int Height>
void multiplyInPasses(const std::byte* bytes, int panelCount, int columns, const void* const* rows, int rowCount,
                      Tile& tile) {
  const Panels<V, Format> panels(bytes, columns);
  const int passes = ceilDiv(rowCount, Height);
  const size_t pace = panels.pace(passes);
  for (int panel = 0; panel < panelCount; panel += V::QuantizedPanels) {
    const int width = std::min(V::QuantizedPanels, panelCount - panel);
    for (int pass = 0; pass < passes; pass++) {
      const int row = rowCount * pass / passes, end = rowCount * (pass + 1) / passes;
      const uintptr_t share = panels.address(panel + width) + width * panels.bytes() * pass / passes;
      panels.multiply(panel, width, rows, row, end - row, {share, pace}, tile);
    }
  }
}

// Whole tiles of rows meet unpacked weights, and the rest meet packed ones.
template <class V, class Format>
void multiplyMostlyUnpacked(const std::byte* bytes, int panelCount, int columns, const void* const* rows, int rowCount,
                            Tile& tile) {
  const int left = rowCount % V::QuantizedRows, whole = rowCount - left;
  multiplyUnpacked<V, Format, VectorUnit<V, Format>>(bytes, panelCount, columns, rows, whole, tile);
  const Panels<V, Format> panels(bytes, columns);
  for (int panel = 0; left > 0 && panel < panelCount; panel += V::QuantizedPanels) {
    const int width = std::min(V::QuantizedPanels, panelCount - panel);
    panels.multiply(panel, width, rows, whole, left, {panels.address(panel + width), panels.pace(1)}, tile);
  }
}

// Looking up a codebook costs more than several rows do, so it is done once for all of them. Nor does it wait for
// memory.
template <class V, class Format>
  requires Format::HasCodebook
constexpr FormatKernels quantizedKernels() {
  FormatKernels kernels{quantizedBytes<V, Format>, quantize<V, Format>};
  kernels.add({multiplyLoneRow<V, Format, V::Prefetcher::Bytes, V::Prefetcher::Level>, 1, 1});
  kernels.add({multiplyUnpacked<V, Format, VectorUnit<V, Format>>, 2, TileRows});
  return kernels;
}

// For each number of rows, the first tiling that takes it is the one that was fastest on most processors we have timed.
template <class V, class Format>
constexpr FormatKernels quantizedKernels() {
  constexpr int Tall = V::QuantizedRows, Ahead = V::Prefetcher::Bytes;
  constexpr int OtherAhead = Ahead == PrefetchNear::Bytes ? PrefetchFar::Bytes : PrefetchNear::Bytes;
  constexpr CacheLevel Level = V::Prefetcher::Level;
  constexpr CacheLevel OtherLevel = Level == CacheLevel::First ? CacheLevel::Second : CacheLevel::First;
  FormatKernels kernels{quantizedBytes<V, Format>, quantize<V, Format>};

  kernels.add({multiplyLoneRow<V, Format, Ahead, Level>, 1, 1});
  kernels.add({multiplyLoneRow<V, Format, OtherAhead, Level>, 1, 1});
  kernels.add({multiplyLoneRow<V, Format, Ahead, OtherLevel>, 1, 1});
  kernels.add({multiplyLoneRow<V, Format, OtherAhead, OtherLevel>, 1, 1});

  if constexpr (V::template UnpackFromRows<Format> > 0)
    kernels.add({multiplyMostlyUnpacked<V, Format>, V::template UnpackFromRows<Format>, TileRows});
  if constexpr (V::QuantizedPanels == 1) kernels.add({multiplyStreaming<V, Format, Ahead>, 2, TileRows});
  kernels.add({multiplyInPasses<V, Format, Tall>, 2, TileRows});
  if constexpr (V::QuantizedPanels > 1) kernels.add({multiplyStreaming<V, Format, Ahead>, 2, Tall});
  kernels.add({multiplyStreaming<V, Format, OtherAhead>, 2, Tall});
  kernels.add({multiplyInPasses<V, Format, Tall - 1>, Tall, TileRows});
  return kernels;
}

// For a build that has only these.
template <class V>
constexpr Products quantizedProducts() {
  return AllFormats::table([]<class Format>(Format) {
    if constexpr (FloatFormat<Format>) {
      return FormatKernels{};
    } else {
      return quantizedKernels<V, Format>();
    }
  });
}

}  // namespace tokenstep::cpu
