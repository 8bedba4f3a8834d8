// What the tasks that give one result for each picture have in common.

#ifndef SERVER_TASKS_PER_PICTURE_H_
#define SERVER_TASKS_PER_PICTURE_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "engine/base/status.h"
#include "server/tasks/prepared.h"

namespace inferry {

// Each row of `source` holds `pictures_per_row` of the request's `pictures`;
// the last may hold fewer. read(outputs, at, picture) gives the result for
// `picture` from row `at` of a run's outputs.
template <typename Result, typename Read>
Prepared<Result> ResultPerPicture(std::unique_ptr<RowSource> source,
                                  int64_t pictures, int64_t pictures_per_row,
                                  Read read) {
  const auto results = std::make_shared<std::vector<Result>>(pictures);
  auto sink = [=, read = std::move(read)](RowRange rows,
                                          std::span<const Tensor> outputs,
                                          int64_t at) -> absl::Status {
    const int64_t first = rows.begin * pictures_per_row;
    const int64_t count =
        std::min(rows.count * pictures_per_row, pictures - first);
    for (int64_t i = 0; i < count; ++i) {
      ASSIGN_OR_RETURN((*results)[first + i], read(outputs, at + i, first + i));
    }
    return absl::OkStatus();
  };
  return {.source = std::move(source),
          .sink = std::move(sink),
          .collect = [results] { return std::move(*results); }};
}

inline absl::Status CheckTopK(int top_k) {
  if (top_k < 0) return Invalid("`top_k` must be 0 or more, not ", top_k);
  return absl::OkStatus();
}

}  // namespace inferry

#endif  // SERVER_TASKS_PER_PICTURE_H_
