#include "engine/runtime/warm_up.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>
#include <utility>

#include "engine/base/status.h"
#include "engine/runtime/context.h"
#include "engine/runtime/seeded_inputs.h"
#include "engine/tensor/convert.h"
#include "engine/tensor/numeric_checks.h"

namespace inferry {
namespace {

using Tensors = std::vector<Tensor>;
using Random = std::minstd_rand;

// Kernels may sum in another order for another batch size. Rows that mix are
// wrong by far more.
constexpr double kRelativeTolerance = 1e-2;
// With fewer bits, that order moves the result further.
constexpr double kRoundedTolerance = 1e-1;

// One row, with `size` on each other open axis. DeadlineExceeded if that is too
// large to be worth making.
absl::StatusOr<Tensors> SeededInputs(const Network& network, int64_t size,
                                     bool mild, Random& random) {
  int64_t elements_left = int64_t{1} << 24;
  Tensors inputs;
  for (const DataDesc& desc : network.inputs()) {
    const Shape shape = SeededShape(desc, /*batch=*/1, size);
    elements_left -= CheckedElementCount(shape).value_or(kMaxElements);
    if (elements_left < 0)
      return absl::DeadlineExceededError("the inputs are too large to make up");
    ASSIGN_OR_RETURN(inputs.emplace_back(),
                     SeededTensor(desc.dtype, shape, random, mild));
  }
  return inputs;
}

// `example` with noise on its pictures: on an even grey one, a kernel that
// reads the wrong pixel would still be right.
absl::StatusOr<Tensors> Roughened(Tensors example, Random& random) {
  constexpr int kPictureRank = 3;
  for (Tensor& tensor : example) {
    if (tensor.rank() < kPictureRank ||
        (!IsFloat(tensor.dtype()) && tensor.dtype() != DType::kU8)) {
      continue;
    }
    std::vector<float> values = ToVector<float>(tensor);
    std::uniform_real_distribution<float> noise(-0.5, 0.5);
    for (float& value : values)
      value += noise(random) * std::max(std::abs(value), 1.0F);
    ASSIGN_OR_RETURN(tensor,
                     MakeTensor(tensor.dtype(), tensor.shape(), values));
  }
  return example;
}

// Whether a size other than the number of rows is open.
bool HasOpenRowSizes(const Network& network) {
  for (const DataDesc& input : network.inputs()) {
    for (int axis = 0; axis < std::ssize(input.shape); ++axis) {
      if (axis != input.row_axis && input.shape[axis] == kOpenSize) return true;
    }
  }
  return false;
}

bool Agree(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.shape() != expected.shape()) return false;
  const SquaredError sums = SquaredErrorOf(actual, expected);
  return sums.error <= tolerance * tolerance * sums.norm;
}

// One row that the network took, and what it gave.
struct Sample {
  Tensors inputs;
  Tensors outputs;
  bool sizes_are_made_up = false;
};

class Prober {
 public:
  Prober(const Network& network, const NetworkOptions& options)
      : network_(network),
        options_(options),
        is_on_gpu_(network.context().gpu() != nullptr),
        has_open_sizes_(HasOpenRowSizes(network)) {}

  const std::optional<Sample>& sample() const { return sample_; }

  absl::Status TryExample() {
    if (options_.example_inputs.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Tensors example,
                     is_on_gpu_ ? Roughened(options_.example_inputs, random_)
                                : options_.example_inputs);
    absl::Status status = Try(example, /*sizes_are_made_up=*/false);
    if (BlamesDevice(status, /*sizes_are_made_up=*/false)) return status;
    // After a data-dependent step, the example's values may be at fault.
    const std::vector<StepReport> steps = network_.steps();
    if (!options_.example_sizes_are_fixed || absl::IsDeadlineExceeded(status) ||
        steps.empty() || steps.back().segment > 0) {
      return absl::OkStatus();
    }
    return Annotate(status,
                    "the network cannot take a picture of the configured width "
                    "and height");
  }

  absl::Status TrySeeded() {
    // Comparing takes three more rows, so small ones are worth a try.
    if (sample_ && !(network_.batch_axes() && has_open_sizes_))
      return absl::OkStatus();
    // Most networks take one of these sizes.
    Shape sizes = {64, 224, 8};
    // A few tokens show as well as many whether rows mix.
    const bool takes_lists =
        std::ranges::all_of(network_.inputs(), [](const DataDesc& input) {
          return input.shape.size() <= 2 && !IsFloat(input.dtype);
        });
    if (takes_lists && !is_on_gpu_) sizes.insert(sizes.begin(), 12);
    int64_t too_costly = kMaxElements;
    for (const int64_t size : sizes) {
      if (size >= too_costly) continue;
      absl::Status status = TrySize(size, /*mild=*/false);
      // Values near 0 can overflow where no request's would. A wrong kernel is
      // wrong again.
      if (absl::IsDataLoss(status)) status = TrySize(size, /*mild=*/true);
      if (BlamesDevice(status, has_open_sizes_)) return status;
      if (status.ok() || !has_open_sizes_) break;
      if (absl::IsDeadlineExceeded(status)) too_costly = size;
    }
    return absl::OkStatus();
  }

  // Why a batch disagrees with its single rows, or nothing.
  absl::StatusOr<std::string> CompareBatchWith(const Sample& first,
                                               const BatchAxes& axes) {
    Tensors second = first.inputs;
    Tensors both;
    for (Tensor& input : second) {
      const Tensor before = input;
      const int axis = axes.inputs[both.size()];
      if (axis == BatchAxes::kShared) {
        both.push_back(before);
        continue;
      }
      if (IsFloat(input.dtype())) {
        ASSIGN_OR_RETURN(input,
                         SeededTensor(before.dtype(), before.shape(), random_));
      }
      ASSIGN_OR_RETURN(both.emplace_back(),
                       JoinAlong(axis, Tensors{before, input}));
    }
    const auto alone = Probe(second, first.sizes_are_made_up);
    if (!alone.ok()) return "";
    const auto together = Probe(both, first.sizes_are_made_up);
    if (!together.ok())
      return absl::StrCat("two rows do not run: ", together.status().message());
    const double tolerance = options_.precision == Precision::kF32
                                 ? kRelativeTolerance
                                 : kRoundedTolerance;
    for (size_t i = 0; i < together->size(); ++i) {
      const auto agrees = [&](int64_t row, const Tensor& expected) {
        const auto actual = RowsAlong(axes.outputs[i], (*together)[i], row, 1);
        return actual.ok() && Agree(*actual, expected, tolerance);
      };
      if ((*together)[i].shape()[axes.outputs[i]] != 2 ||
          !agrees(0, first.outputs[i]) || !agrees(1, (*alone)[i])) {
        return absl::StrCat("output \"", network_.outputs()[i].name,
                            "\" differs between a batch and its single rows");
      }
    }
    return "";
  }

 private:
  absl::StatusOr<Tensors> Probe(const Tensors& inputs,
                                bool sizes_are_made_up) const {
    return network_.Probe(inputs, options_.warm_up_width, sizes_are_made_up);
  }

  absl::Status Try(const Tensors& inputs, bool sizes_are_made_up) {
    ASSIGN_OR_RETURN(Tensors outputs, Probe(inputs, sizes_are_made_up));
    sample_ = Sample{inputs, std::move(outputs), sizes_are_made_up};
    return absl::OkStatus();
  }

  absl::Status TrySize(int64_t size, bool mild) {
    ASSIGN_OR_RETURN(const Tensors inputs,
                     SeededInputs(network_, size, mild, random_));
    if (!network_.IsCompiledFor(inputs))
      return Invalid("no request may need the variant for these sizes");
    return Try(inputs, has_open_sizes_);
  }

  // What a device cannot do with one row, it cannot do at all.
  bool BlamesDevice(const absl::Status& status, bool sizes_are_made_up) const {
    return is_on_gpu_ && !status.ok() && !absl::IsInvalidArgument(status) &&
           !absl::IsDeadlineExceeded(status) &&
           !(absl::IsResourceExhausted(status) && sizes_are_made_up);
  }

  const Network& network_;
  const NetworkOptions& options_;
  const bool is_on_gpu_;
  const bool has_open_sizes_;
  Random random_{1};  // Seeded, so that every load decides alike.
  std::optional<Sample> sample_;
};

}  // namespace

absl::StatusOr<std::string> WarmUp(const Network& network,
                                   const NetworkOptions& options) {
  Prober prober(network, options);
  RETURN_IF_ERROR(prober.TryExample());
  RETURN_IF_ERROR(prober.TrySeeded());
  const std::optional<Sample> sample = prober.sample();
  const std::optional<BatchAxes>& axes = network.batch_axes();
  if (!axes || !sample || axes->CountRows(sample->inputs) != 1 ||
      !network.IsCompiledFor(sample->inputs)) {
    return "";
  }
  return prober.CompareBatchWith(*sample, *axes);
}

}  // namespace inferry
