#include "server/admission/reception.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <random>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "server/base/overload.h"

namespace inferry {
namespace {

constexpr size_t kMaxIdBytes = 128;
constexpr size_t kMaxCallBytes = 200;

// W3C Trace Context. A later version may add fields, which are left out.
absl::string_view ValidTraceparent(absl::string_view text) {
  constexpr absl::string_view kForm =
      "00-00000000000000000000000000000000-0000000000000000-00";
  const absl::string_view known = text.substr(0, kForm.size());
  const bool has_form = std::ranges::equal(known, kForm, [](char c, char form) {
    return form == '-' ? c == '-'
                       : absl::ascii_isxdigit(c) && !absl::ascii_isupper(c);
  });
  if (!has_form) return {};
  const auto is_zero = [&](size_t from, size_t count) {
    return text.substr(from, count) == kForm.substr(from, count);
  };
  const bool ends_well =
      text == known || (!is_zero(0, 2) && text[kForm.size()] == '-');
  const bool is_valid = ends_well && text.substr(0, 2) != "ff" &&
                        !is_zero(3, 32) && !is_zero(36, 16);
  return is_valid ? known : absl::string_view();
}

uint64_t RandomNumber() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>()(source);
}

}  // namespace

std::string CleanRequestId(absl::string_view id) {
  std::string clean(id.substr(0, kMaxIdBytes));
  std::ranges::replace_if(clean, std::not_fn(absl::ascii_isprint), '?');
  return clean;
}

Reception::Reception(const Tokens& tokens, MemoryBudget& budget,
                     Metrics& metrics, bool logs_all)
    : tokens_(tokens),
      budget_(budget),
      metrics_(metrics),
      logs_all_(logs_all),
      next_id_(RandomNumber()) {}

TicketPtr Reception::Open(absl::string_view call, HeaderOf header) const {
  auto ticket = std::make_shared<Ticket>(budget_);
  ticket->call = std::string(call.substr(0, kMaxCallBytes));
  ticket->id = CleanRequestId(header(kRequestIdHeader));
  ticket->traceparent = std::string(ValidTraceparent(header("traceparent")));
  ticket->owner = tokens().Identify(header("authorization"));
  return ticket;
}

void Reception::Close(Ticket& ticket, const absl::Status& status) {
  const Clock::time_point now = Clock::now();
  if (const std::optional<Overload> overload = OverloadOf(status)) {
    metrics_.CountRefusal(overload->reason);
  } else if (ticket.times.was_admitted &&
             (ticket.is_late || now > ticket.caller.deadline)) {
    metrics_.CountLate();
  }
  if (status.ok() && !logs_all_) return;
  if (ticket.id.empty())
    ticket.id = absl::StrCat(absl::Hex(next_id_++, absl::kZeroPad16));
  const std::optional<int64_t> left_out = logs_all_ ? 0 : failures_.Take(now);
  if (!left_out) return;
  const LogField fields[] = {
      {"request_id", ticket.id},
      {"traceparent", ticket.traceparent},
      {"call", ticket.call},
      {"model", ticket.model},
      {"code", absl::StatusCodeToString(status.code())},
      {"ms", std::round(Seconds(now - ticket.arrived) * 1e6) / 1e3},
      {"lines_left_out", static_cast<double>(*left_out)}};
  Log(LogLevel::kInfo, status.ok() ? "answered" : "failed",
      std::span(fields).first(std::size(fields) - (*left_out > 0 ? 0 : 1)));
}

}  // namespace inferry
