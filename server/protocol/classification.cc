#include "server/protocol/classification.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "engine/base/status.h"
#include "engine/tensor/convert.h"

namespace inferry {
namespace {

// A class as text takes ten times the memory of its score.
constexpr int64_t kMaxClasses = 1 << 20;

template <typename T>
void AppendBest(const Tensor& row, int64_t count,
                std::span<const std::string> labels,
                std::vector<std::string>& out) {
  const std::vector<T> scores = ToVector<T>(row);
  std::vector<int32_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  const auto is_better = [&](int32_t a, int32_t b) {
    if (scores[a] > scores[b]) return true;
    if (scores[a] < scores[b]) return false;
    return std::pair(std::isnan(scores[a]), a) <
           std::pair(std::isnan(scores[b]), b);
  };
  std::partial_sort(order.begin(), order.begin() + count, order.end(),
                    is_better);
  for (const int32_t index : std::span(order).first(count)) {
    std::string text = absl::StrCat(std::to_string(scores[index]), ":", index);
    if (index < labels.size() && !labels[index].empty()) {
      absl::StrAppend(&text, ":", labels[index]);
    }
    out.push_back(std::move(text));
  }
}

}  // namespace

absl::StatusOr<Strings> TopClasses(const Tensor& scores, bool has_rows,
                                   uint64_t count,
                                   std::span<const std::string> labels) {
  has_rows = has_rows && scores.rank() > 0;
  const int64_t rows = has_rows ? scores.shape().front() : 1;
  const int64_t classes =
      Product(scores.shape(), has_rows ? 1 : 0, scores.rank());
  const auto kept = static_cast<int64_t>(std::min<uint64_t>(count, classes));
  if (rows * kept > kMaxClasses) {
    return Invalid("`classification` may give ", kMaxClasses,
                   " classes in all, not ", rows * kept);
  }
  Strings best{.shape = has_rows ? Shape{rows, kept} : Shape{kept}};
  const auto append = IsFloat(scores.dtype())         ? AppendBest<double>
                      : scores.dtype() == DType::kU64 ? AppendBest<uint64_t>
                                                      : AppendBest<int64_t>;
  for (int64_t row = 0; row < rows && kept > 0; ++row) {
    append(has_rows ? scores.Rows(row, 1) : scores, kept, labels,
           best.elements);
  }
  return best;
}

}  // namespace inferry
