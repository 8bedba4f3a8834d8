#include "server/servables/repeat_row.h"

#include <utility>

#include "engine/base/status.h"
#include "server/servables/query.h"

namespace inferry {

absl::StatusOr<Tensor> RepeatRow(const Tensor& value, int64_t rows) {
  const size_t bytes = value.byte_size();
  if (rows <= 1 || bytes == 0 || value.rank() == 0 ||
      value.shape().front() != 1)
    return value;
  if (std::cmp_greater(rows, kMaxOutputBytes / bytes))
    return Invalid("an optional input's default is too large for ", rows,
                   " rows");
  Shape shape = value.shape();
  shape.front() = rows;
  ASSIGN_OR_RETURN(Tensor all,
                   Tensor::Uninitialized(value.dtype(), std::move(shape)));
  FillWithCopies(value, all);
  return all;
}

}  // namespace inferry
