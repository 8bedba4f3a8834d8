// Triton's routes for shared memory. The handlers are thread-safe, and what
// they are given must outlive them.

#ifndef SERVER_HTTP_SHARED_MEMORY_ROUTES_H_
#define SERVER_HTTP_SHARED_MEMORY_ROUTES_H_

#include "server/protocol/shared_memory.h"
#include "server/web/route.h"

namespace inferry {

HttpRoutes SharedMemoryRoutes(SharedMemory& memory);

}  // namespace inferry

#endif  // SERVER_HTTP_SHARED_MEMORY_ROUTES_H_
