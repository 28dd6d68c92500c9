// Guarded memory: every __shared__ variable, dynamic shared memory, and what cudaMalloc returns.
//
// A region lies between two bands of NaN, so that a stray read spoils the result and a stray write is found after
// the launch. Beyond the bands are pages that fault.
#pragma once
#include <sys/mman.h>

#include "verdict.h"

namespace pipeline_cpu {

constexpr size_t band_bytes = 16 << 10, moat_bytes = 4 << 20;
constexpr size_t most_shared = 227 << 10;

enum class Space { static_shared, dynamic_shared, global };
struct Region { Space space; const char* name; char* start; size_t bytes, capacity; Region* next; };
static Region* regions;
static Region* dynamic_region;
alignas(8) static char band[band_bytes];  // what every band must hold

// Returns null if the system has no room.
PIPELINE_COLD Region* add_region(Space space, const char* name, size_t bytes) {
  if (bytes >> 48) return nullptr;
  char* mapped = (char*)mmap(0, bytes + 2 * moat_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  char* start = mapped + moat_bytes;
  const size_t lead = 64 << 10;  // a whole number of pages on any system
  if (mprotect(start - lead, lead + bytes + band_bytes, PROT_READ | PROT_WRITE)) {
    munmap(mapped, bytes + 2 * moat_bytes);
    return nullptr;
  }
  memset(start, 0xff, bytes);
  memcpy(start - band_bytes, band, band_bytes);
  memcpy(start + bytes, band, band_bytes);
  Region* region = (Region*)malloc(sizeof(Region));
  *region = {space, name, start, bytes, bytes, regions};
  return regions = region;
}

PIPELINE_COLD void remove_region(Region** link) {
  Region* region = *link;
  *link = region->next;
  munmap(region->start - moat_bytes, region->capacity + 2 * moat_bytes);
  free(region);
}

PIPELINE_COLD void* static_shared(const char* name, size_t bytes) {
  return add_region(Space::static_shared, name, bytes)->start;
}

// Its address is the same in every launch, since a variable at file scope may refer to it.
PIPELINE_COLD void* dynamic_shared() {
  if (!dynamic_region) dynamic_region = add_region(Space::dynamic_shared, "dynamic shared memory", most_shared);
  return dynamic_region->start;
}

// Arithmetic changes a signalling NaN, so that even `stray += 1` leaves a trace. No pattern is one in both fp32 and
// fp64, and so runs take turns.
static unsigned runs;
PIPELINE_COLD void lay_bands(size_t dynamic_bytes) {
  const uint64_t pattern = runs % 2 ? 0xffa5'ffa5'ffa5'ffa5 : 0xfff5'ffa5'ffa5'ffa5;
  memcpy(band, &pattern, sizeof pattern);
  for (size_t filled = sizeof pattern; filled < band_bytes; filled *= 2) memcpy(band + filled, band, filled);
  dynamic_shared();
  if (dynamic_region->bytes != dynamic_bytes) {
    mprotect(dynamic_region->start, most_shared + band_bytes, PROT_NONE);
    mprotect(dynamic_region->start, dynamic_bytes + band_bytes, PROT_READ | PROT_WRITE);
    dynamic_region->bytes = dynamic_bytes;
  }
  for (Region* region = regions; region; region = region->next) {
    memcpy(region->start - band_bytes, band, band_bytes);
    memcpy(region->start + region->bytes, band, band_bytes);
  }
}

// A block finds NaN in its shared memory, and nothing that the block before it left.
PIPELINE_COLD void poison_shared() {
  for (Region* region = regions; region; region = region->next)
    if (region->space != Space::global) memset(region->start, 0xff, region->bytes);
}

PIPELINE_COLD void check_bands(const char* kernel) {
  for (Region* region = regions; region; region = region->next) {
    const char *before = region->start - band_bytes, *after = region->start + region->bytes;
    if (memcmp(after, band, band_bytes)) {
      size_t reach = band_bytes;
      while (after[reach - 1] == band[reach - 1]) --reach;
      conclude(Status::wrong, "%s wrote up to %zu bytes past the end of %s, which has %zu bytes", kernel, reach,
               region->name, region->bytes);
    }
    if (memcmp(before, band, band_bytes))
      conclude(Status::wrong, "%s wrote before the start of %s", kernel, region->name);
  }
}

}  // namespace pipeline_cpu
