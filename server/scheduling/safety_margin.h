// By how much a forecast is stretched before it is held against a deadline.

#ifndef SERVER_SCHEDULING_SAFETY_MARGIN_H_
#define SERVER_SCHEDULING_SAFETY_MARGIN_H_

#include <algorithm>
#include <chrono>

#include "server/base/clock.h"

namespace inferry {

// It widens with each job that cut it fine, and narrows slowly with the others,
// so that about one in two hundred does. A wide one shortens the queue, which
// costs little: the workers only need a next job. Thread-compatible.
class SafetyMargin {
 public:
  double Factor(Clock::time_point now) const {
    return now - last_record_ > kForgottenAfter ? kLeast : factor_;
  }

  // A job ended after `used` of the time that it had, where 1 is all.
  void Record(double used, Clock::time_point now) {
    const double step = used >= 1 ? kLate : used > kFine ? kClose : kEasy;
    factor_ = std::clamp(Factor(now) * step, kLeast, kMost);
    last_record_ = now;
  }

 private:
  static constexpr double kLeast = 1.5;
  static constexpr double kMost = 4;
  static constexpr double kFine = 0.8;  // Its answer has yet to travel.
  static constexpr double kLate = 1.2;
  static constexpr double kClose = 1.1;
  static constexpr double kEasy = 0.9995;
  static constexpr std::chrono::seconds kForgottenAfter{10};

  double factor_ = kLeast;
  Clock::time_point last_record_;
};

}  // namespace inferry

#endif  // SERVER_SCHEDULING_SAFETY_MARGIN_H_
