#include "engine/parallel/spare_thread.h"

namespace inferry {
namespace {

thread_local bool is_spare = false;

}  // namespace

void MarkAsSpareThread() { is_spare = true; }

bool IsSpareThread() { return is_spare; }

}  // namespace inferry
