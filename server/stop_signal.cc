#include "server/stop_signal.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>

namespace inferry {
namespace {

// As a shell reports a death by signal.
constexpr int kKilledBySignal = 128;

// Posting to it is one of the few things that a handler may do.
sem_t stop_requested;
std::atomic<unsigned> limit_seconds = 0;
std::atomic<bool> is_stopping = false;

void Handle(int number, void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART | SA_NODEFER;
  sigaction(number, &action, nullptr);
}

// A parent may have left it blocked.
void Receive(int number, void (*handler)(int)) {
  Handle(number, handler);
  sigset_t only = {};
  sigemptyset(&only);
  sigaddset(&only, number);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
}

void Die(int number) {
  Handle(number, SIG_DFL);
  std::raise(number);
  // The first process of a container is spared a signal's default action.
  std::_Exit(kKilledBySignal + number);
}

void RequestStop(int number) {
  Handle(number, Die);
  if (!is_stopping.exchange(true)) alarm(limit_seconds);
  sem_post(&stop_requested);
}

}  // namespace

void ExitOnStopSignal() {
  for (const int number : {SIGTERM, SIGINT})
    Receive(number, [](int) { std::_Exit(EXIT_SUCCESS); });
}

void KeepStopSignal(Clock::duration limit) {
  sem_init(&stop_requested, /*pshared=*/0, /*value=*/0);
  limit_seconds = std::chrono::ceil<std::chrono::seconds>(limit).count();
  Receive(SIGALRM, [](int) { std::_Exit(EXIT_FAILURE); });
  for (const int number : {SIGTERM, SIGINT}) Receive(number, RequestStop);
}

void AwaitStopSignal() {
  // It fails only when a signal interrupts it.
  while (sem_wait(&stop_requested) != 0) {
  }
}

}  // namespace inferry
