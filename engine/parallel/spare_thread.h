// Threads outside the pool that run batches only in bursts. Thread-safe.

#ifndef ENGINE_PARALLEL_SPARE_THREAD_H_
#define ENGINE_PARALLEL_SPARE_THREAD_H_

namespace inferry {

// Both are about the calling thread, which stays marked for good.
void MarkAsSpareThread();
bool IsSpareThread();

}  // namespace inferry

#endif  // ENGINE_PARALLEL_SPARE_THREAD_H_
