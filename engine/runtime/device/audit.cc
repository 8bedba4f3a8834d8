#include "engine/runtime/device/audit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <string>
#include <utility>

#include "engine/backends/reference/evaluate.h"
#include "engine/base/free_pages.h"
#include "engine/base/status.h"
#include "engine/graph/builder.h"
#include "engine/runtime/device/device_plan.h"
#include "engine/runtime/device/pictures.h"
#include "engine/runtime/execute.h"
#include "engine/tensor/convert.h"

namespace inferry {
namespace {

using Tensors = std::vector<Tensor>;
using TensorsById = std::unordered_map<int, Tensor>;

// Relative L2 errors, by Precision. Rounding stays well below them, and a wrong
// kernel is off by about 1.
constexpr std::array<double, 4> kStepTolerance = {1e-3, 1e-2, 1e-2, 4e-2};
constexpr std::array<double, 4> kDriftTolerance = {1e-2, 1e-1, 1e-1, 3e-1};
// So few numbers may all be near 0 by chance, with a large relative error.
constexpr int64_t kFewElements = 16;

struct Difference {
  double error = 0;     // Relative L2; infinite for a stray NaN or infinity.
  double outliers = 0;  // The share of elements that are clearly off.
};

double RootMeanSquare(const std::vector<float>& values) {
  double sum = 0;
  for (const double value : values)
    sum += std::isfinite(value) ? value * value : 0;
  return values.empty() ? 0
                        : std::sqrt(sum / static_cast<double>(values.size()));
}

// `scale` is the size of the numbers that `expected` was made from.
Difference Compare(const Tensor& actual, const Tensor& expected,
                   double tolerance, double scale) {
  const auto count = static_cast<double>(expected.size());
  if (!IsFloat(expected.dtype())) {
    const std::vector<int64_t> a = ToVector<int64_t>(actual);
    const std::vector<int64_t> b = ToVector<int64_t>(expected);
    double wrong = 0;
    for (size_t i = 0; i < a.size(); ++i) wrong += a[i] != b[i] ? 1 : 0;
    return {wrong > 0 ? 1.0 : 0.0, wrong / count};
  }
  const std::vector<float> a = ToVector<float>(actual);
  const std::vector<float> b = ToVector<float>(expected);
  // The CPU flushes subnormal numbers, and f16 loses its digits near them.
  const double typical =
      std::max({RootMeanSquare(b), expected.size() < kFewElements ? scale : 0,
                actual.dtype() == DType::kF16 ? 1e-4 : 1e-30});
  Difference sums;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    const double gap = std::isfinite(a[i]) && std::isfinite(b[i])
                           ? std::abs(double{a[i]} - b[i]) / typical
                           : INFINITY;
    sums.error += gap * gap;
    sums.outliers += gap > tolerance ? 1 : 0;
  }
  return {std::sqrt(sums.error / std::max(count, 1.0)), sums.outliers / count};
}

// Whether the last bit of an operand can change the result altogether.
bool Jumps(const Node& node) {
  if (const auto* unary = node.as<op::Unary>()) {
    return unary->kind == UnaryKind::kSign ||
           (unary->kind >= UnaryKind::kFloor &&
            unary->kind <= UnaryKind::kRound);
  }
  if (const auto* binary = node.as<op::Binary>()) {
    return binary->kind == BinaryKind::kMod ||
           binary->kind == BinaryKind::kRemainder ||
           binary->kind == BinaryKind::kLess ||
           binary->kind == BinaryKind::kLessOrEqual;
  }
  const auto* cast = node.as<op::Cast>();
  return cast != nullptr && !IsFloat(cast->to);
}

absl::StatusOr<Tensor> Widened(const Tensor& tensor) {
  return IsFloat(tensor.dtype()) ? ConvertTo(DType::kF32, tensor) : tensor;
}

class Audit {
 public:
  Audit(const Segment& segment, SymbolValues& symbols, const Context& context)
      : segment_(segment),
        device_(*segment.device),
        symbols_(symbols),
        context_(context),
        next_(segment.steps.data()),
        step_tolerance_(kStepTolerance[static_cast<int>(device_.precision)]),
        drift_tolerance_(kDriftTolerance[static_cast<int>(device_.precision)]) {
    for (const Step& step : segment.steps) {
      for (const Value operand : step.operands) ++uses_[operand.id];
    }
    for (const Value value : segment.exports) ++uses_[value.id];
  }

  bool is_complete() const { return is_complete_; }

  absl::Status Start(std::span<const Tensor> imports) {
    for (int i = 0; i < std::ssize(imports); ++i) {
      const PictureInput* const pictures = device_.PicturesIn(i, imports[i]);
      ASSIGN_OR_RETURN(on_device_[segment_.imports[i].id],
                       pictures != nullptr
                           ? DrawAndFetch(device_.gpu, *pictures, imports[i],
                                          context_.pool())
                           : Widened(imports[i]));
    }
    on_host_ = on_device_;
    return absl::OkStatus();
  }

  // `output` is what the device made in `step`. Those before it that the device
  // skipped are views, or empty.
  absl::Status Check(const Step* step, const Tensor& output) {
    RETURN_IF_ERROR(SkipTo(step));
    return Follow(*next_++, &output);
  }

  absl::Status Finish(const Tensors& exports) {
    RETURN_IF_ERROR(SkipTo(segment_.steps.data() + segment_.steps.size()));
    for (size_t i = 0; i < exports.size(); ++i) {
      const double error = Drift(exports[i], on_host_[segment_.exports[i].id]);
      if (error <= drift_tolerance_) continue;
      return Mismatch(
          first_drift_.empty() ? "a result" : first_drift_, error,
          device_.precision == Precision::kF32
              ? "rounding errors grow this large in this model"
              : "rounding errors grow this large; choose a higher precision");
    }
    return absl::OkStatus();
  }

  absl::Status CheckRepeated(const Tensors& again, const Tensors& first) const {
    for (size_t i = 0; i < first.size(); ++i) {
      const double error = Drift(again[i], first[i]);
      if (error <= drift_tolerance_) continue;
      return Mismatch("the steps, run together", error, "alone, each agrees");
    }
    return absl::OkStatus();
  }

 private:
  double Drift(const Tensor& actual, const Tensor& expected) const {
    const Difference difference =
        Compare(actual, expected, drift_tolerance_, 1);
    return IsFloat(actual.dtype()) || actual.size() == 0 ? difference.error
                                                         : difference.outliers;
  }

  absl::Status Mismatch(const std::string& where, double error,
                        const char* advice) const {
    return absl::DataLossError(
        absl::StrCat(device_.gpu.name(), " in ", NameOf(device_.precision),
                     " disagrees with the CPU, first in ", where,
                     ", by a relative error of ", error, ": ", advice));
  }

  absl::Status SkipTo(const Step* step) {
    while (next_ != step) RETURN_IF_ERROR(Follow(*next_++, nullptr));
    return absl::OkStatus();
  }

  // The step in f32 for the CPU, and in `inputs` the values that it takes.
  absl::StatusOr<Program> CompileForHost(const Step& step, Values& inputs) {
    Builder b(reference::Evaluate);
    std::map<int, Value> mapped;
    const auto add = [&](const Node& node) {
      Values operands;
      for (const Value input : node.inputs) {
        const auto [entry, is_new] = mapped.try_emplace(input.id);
        if (is_new && on_device_.contains(input.id)) {
          const Tensor& tensor = on_device_[input.id];
          entry->second = b.Input(absl::StrCat(input.id),
                                  {tensor.dtype(), ToDims(tensor.shape())});
          inputs.push_back(input);
        } else if (is_new) {
          entry->second =
              b.Constant(Widened(device_.host_constants.at(input.id)));
        }
        operands.push_back(entry->second);
      }
      Op op = node.op;
      ForEachSize(op, [&](Dim& size) { size = symbols_.Evaluate(size); });
      // The precision's own rounding is among what is checked.
      if (auto* cast = std::get_if<op::Cast>(&op);
          cast != nullptr && NameOf(cast->to) == NameOf(device_.precision)) {
        cast->to = DType::kF32;
      }
      const Value result = b.Emit(op, operands);
      mapped[node.outputs[0].id] =
          IsFloat(b.dtype(result)) ? b.Cast(result, DType::kF32) : result;
    };
    std::ranges::for_each(step.earlier, add);
    add(step.node);
    b.Output("result", mapped[step.node.outputs[0].id]);
    ASSIGN_OR_RETURN(const auto graph, std::move(b).Finish());
    return Compile(*graph, context_.backends());
  }

  absl::Status Follow(const Step& step, const Tensor* output) {
    Values inputs;
    ASSIGN_OR_RETURN(const Program program, CompileForHost(step, inputs));
    PlanCache plans(context_.options().plan_cache_bytes);
    const auto run = [&](TensorsById& values) -> absl::StatusOr<Tensor> {
      Tensors operands;
      for (const Value input : inputs) operands.push_back(values[input.id]);
      ASSIGN_OR_RETURN(const Tensors results,
                       Execute(program, operands, context_, plans));
      return results[0];
    };
    const int id = step.node.outputs[0].id;
    ASSIGN_OR_RETURN(const Tensor expected, run(on_device_));
    ASSIGN_OR_RETURN(on_device_[id],
                     Widened(output != nullptr ? *output : expected));
    const bool jumps =
        Jumps(step.node) || std::ranges::any_of(step.earlier, Jumps);
    // After a jump, the two runs would no longer be about the same numbers.
    ASSIGN_OR_RETURN(on_host_[id], jumps ? on_device_[id] : run(on_host_));
    is_complete_ &= expected.size() > 0;
    if (output != nullptr) {
      const bool sums = IsAnyOf<op::Conv, op::MatMul, op::Reduce>(step.node.op);
      const double scale =
          sums && !inputs.empty() && output->size() < kFewElements
              ? RootMeanSquare(ToVector<float>(on_device_[inputs[0].id]))
              : 0;
      const Difference off = Compare(*output, expected, step_tolerance_, scale);
      const bool agrees =
          off.error <= step_tolerance_ || (jumps && off.outliers <= 0.01);
      if (!agrees) {
        return Mismatch(step.node.Label(), off.error,
                        output->dtype() == DType::kF16 && std::isinf(off.error)
                            ? "its values overflow f16; choose bf16 or f32"
                            : "use another context, and report this");
      }
      if (first_drift_.empty() &&
          Drift(*output, on_host_[id]) > drift_tolerance_)
        first_drift_ = step.node.Label();
    }
    for (const Value operand : step.operands) {
      if (--uses_[operand.id] > 0) continue;
      on_device_.erase(operand.id);
      on_host_.erase(operand.id);
    }
    return absl::OkStatus();
  }

  const Segment& segment_;
  const DeviceSegment& device_;
  SymbolValues& symbols_;
  const Context& context_;
  const Step* next_;
  const double step_tolerance_;
  const double drift_tolerance_;
  // The live values of the two runs, with floats as f32.
  TensorsById on_device_;
  TensorsById on_host_;
  std::map<int, int> uses_;  // That are still to come.
  std::string first_drift_;
  bool is_complete_ = true;
};

}  // namespace

absl::StatusOr<Tensors> RunAudited(const Segment& segment, const Plan& plan,
                                   std::span<const Tensor> imports,
                                   SymbolValues& symbols,
                                   const Context& context) {
  DeviceSegment& device = *segment.device;
  const auto run = [&](const DevicePlan::Watcher* watcher) {
    return plan.device()->Run(
        plan, imports, context.pool(),
        {.watcher = watcher, .scrubs = device.awaits_audit});
  };
  const std::scoped_lock lock(device.audit_mutex);
  if (!device.awaits_audit) return run(nullptr);
  Audit audit(segment, symbols, context);
  RETURN_IF_ERROR(audit.Start(imports));
  const DevicePlan::Watcher watcher = {
      true, [&](const Plan::BoundStep& bound, auto, const Tensor& output) {
        return audit.Check(bound.step, output);
      }};
  ASSIGN_OR_RETURN(const Tensors first, run(&watcher));
  RETURN_IF_ERROR(audit.Finish(first));
  ASSIGN_OR_RETURN(Tensors again, run(nullptr));
  RETURN_IF_ERROR(audit.CheckRepeated(again, first));
  // A segment that has an empty step in every run must not be audited for ever.
  constexpr int kMostAudits = 4;
  if (audit.is_complete() || ++device.audits == kMostAudits) {
    device.awaits_audit = false;
    device.host_constants.clear();
    ReleaseFreePages();
  }
  return again;
}

}  // namespace inferry
