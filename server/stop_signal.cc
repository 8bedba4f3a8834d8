#include "server/stop_signal.h"

#include <semaphore.h>

#include <csignal>
#include <cstdlib>

namespace inferry {
namespace {

// Posting to it is one of the few things that a handler may do.
sem_t stop_requested;

void HandleStopSignals(void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace

void ExitOnStopSignal() {
  HandleStopSignals([](int) { std::_Exit(EXIT_SUCCESS); });
}

void KeepStopSignal() {
  sem_init(&stop_requested, /*pshared=*/0, /*value=*/0);
  HandleStopSignals([](int) { sem_post(&stop_requested); });
}

void AwaitStopSignal() {
  // It fails only when a signal interrupts it.
  while (sem_wait(&stop_requested) != 0) {
  }
}

}  // namespace inferry
