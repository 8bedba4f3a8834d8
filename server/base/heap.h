// When freed memory is used again, and when it goes back to the system. A
// program that calls these also gets our posix_memalign.

#ifndef SERVER_BASE_HEAP_H_
#define SERVER_BASE_HEAP_H_

namespace inferry {

// Call these two once, before there are threads.
void ReturnLargeBlocksToTheSystem();
void KeepHeapsFew(int cores);

// Returns the free end of the calling thread's heap, which malloc_trim does for
// the main thread alone. Thread-safe.
void TrimOwnHeap();

}  // namespace inferry

#endif  // SERVER_BASE_HEAP_H_
