// Shorthands for making and passing on absl::Status. All are thread-safe.

#ifndef ENGINE_BASE_STATUS_H_
#define ENGINE_BASE_STATUS_H_

#include <exception>
#include <new>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

#define RETURN_IF_ERROR(expr)                                   \
  do {                                                          \
    if (absl::Status macro_status = (expr); !macro_status.ok()) \
      return macro_status;                                      \
  } while (false)

#define INFERRY_JOIN_TOKENS(a, b) a##b
#define INFERRY_JOIN(a, b) INFERRY_JOIN_TOKENS(a, b)
#define INFERRY_ASSIGN_OR_RETURN(result, lhs, expr)      \
  auto result = (expr);                                  \
  if (!(result).ok()) return std::move(result).status(); \
  lhs = *std::move(result)  // NOLINT(bugprone-macro-parentheses): a declaration
#define ASSIGN_OR_RETURN(lhs, ...)                                    \
  INFERRY_ASSIGN_OR_RETURN(INFERRY_JOIN(macro_result, __LINE__), lhs, \
                           (__VA_ARGS__))

namespace inferry {

// The input is wrong.
template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// The input may be right, but Inferry cannot handle it.
template <typename... Parts>
absl::Status Unsupported(const Parts&... parts) {
  return absl::UnimplementedError(absl::StrCat(parts...));
}

// `status` with "where: " before its message. OK stays OK.
absl::Status Annotate(const absl::Status& status, absl::string_view where);

template <typename T>
absl::StatusOr<T> Annotate(absl::StatusOr<T> result, absl::string_view where) {
  if (!result.ok()) return Annotate(result.status(), where);
  return result;
}

// Calls `body`, which returns a Status or StatusOr, and turns what a library
// throws into an error.
template <typename Body>
auto CatchExceptions(Body&& body) -> decltype(body()) {
  try {
    return std::forward<Body>(body)();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

}  // namespace inferry

#endif  // ENGINE_BASE_STATUS_H_
