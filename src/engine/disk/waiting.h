#pragma once

#include "checkpoint/matrix_cache.h"
#include "kernels/backend.h"

namespace longskim {

// Takes an entry, and adds the time that this took to `seconds`. Until it arrives the back end's
// threads sleep, which leaves their cores to whatever serves the disk.
inline MatrixCache::Taken wait_for(int32_t entry, MatrixCache& cache, Backend& backend,
                                   double& seconds) {
  if (!cache.has_arrived(entry)) backend.rest();
  const Stopwatch watch;
  const MatrixCache::Taken taken = cache.take(entry);
  seconds += watch.seconds();
  return taken;
}

}  // namespace longskim
