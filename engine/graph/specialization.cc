#include "engine/graph/specialization.h"

#include <algorithm>
#include <utility>

#include "engine/base/status.h"
#include "engine/graph/compose.h"
#include "engine/graph/fold_budget.h"
#include "engine/graph/shape_arithmetic.h"

namespace inferry {
namespace {

using Lowered = absl::StatusOr<std::shared_ptr<const Graph>>;

constexpr int64_t kLikelySize = 64;
// Each is an import, up to the node that fails.
constexpr int kMostAttempts = 16;

// Gives each open size of `inputs` the value `size_of(input, axis)`.
template <typename SizeOf>
SymbolValues SizesOfInputs(const std::vector<Type>& inputs,
                           const SizeOf& size_of) {
  SymbolValues sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (int axis = 0; axis < inputs[i].rank(); ++axis) {
      const std::optional<SymbolId> symbol = inputs[i].dims[axis].symbol();
      if (symbol && !sizes.Find(*symbol)) sizes.Set(*symbol, size_of(i, axis));
    }
  }
  return sizes;
}

// One lowering, which is its thread's current one while it runs.
class Attempt {
 public:
  // The first questions get the `given` answers. The rest go by the sizes of
  // `request`, or by likely ones where it has none.
  Attempt(std::span<const Tensor> request, std::vector<bool> given)
      : request_(request),
        given_(std::move(given)),
        outer_(std::exchange(current, this)) {}
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt() { current = outer_; }

  const std::vector<Assumption>& assumptions() const { return assumptions_; }

  void Start(std::vector<Type> inputs) {
    inputs_ = std::move(inputs);
    assumptions_.clear();
    sizes_ = SizesOfInputs(inputs_, [&](size_t input, int axis) -> int64_t {
      if (input < request_.size() && axis < request_[input].rank())
        return request_[input].shape()[axis];
      return axis == 0 ? 1 : kLikelySize;
    });
  }

  std::optional<bool> Answer(const Dim& question, const std::string& node) {
    const auto is_input_size = [&](SymbolId symbol) {
      return sizes_.Find(symbol).has_value();
    };
    if (!std::ranges::all_of(question.symbols(), is_input_size))
      return std::nullopt;
    const auto asked =
        std::ranges::find(assumptions_, question, &Assumption::question);
    if (asked != assumptions_.end()) return asked->answer;
    const size_t index = assumptions_.size();
    const bool answer =
        index < given_.size() ? given_[index] : sizes_.Evaluate(question) == 1;
    assumptions_.push_back({question, answer, node});
    return answer;
  }

  std::shared_ptr<const Graph> Specialized(const Graph& graph,
                                           ModelLowering lower) const {
    return std::make_shared<const Graph>(
        graph.With(std::make_shared<const Specialization>(
            Specialization{inputs_, assumptions_, std::move(lower)})));
  }

  static thread_local Attempt* current;

 private:
  const std::span<const Tensor> request_;
  const std::vector<bool> given_;
  Attempt* const outer_;
  const FoldBudget folds_;
  std::vector<Type> inputs_;
  SymbolValues sizes_;
  std::vector<Assumption> assumptions_;
};

thread_local Attempt* Attempt::current = nullptr;

std::optional<bool> Assume(const Builder& b, const Dim& question) {
  if (question.is_constant()) return question != 0;
  if (!question.known() || Attempt::current == nullptr) return std::nullopt;
  return Attempt::current->Answer(question, b.name());
}

// Goes through the answers depth first: the latest is the likeliest to be at
// fault.
class AnswerSearch {
 public:
  const std::vector<bool>& given() const { return given_; }

  // False once both answers to every question have been tried.
  bool MoveOnFrom(const std::vector<Assumption>& failed) {
    is_second_try_.resize(failed.size());
    while (!is_second_try_.empty() && is_second_try_.back())
      is_second_try_.pop_back();
    if (is_second_try_.empty()) return false;
    is_second_try_.back() = true;
    given_.clear();
    for (size_t i = 0; i < is_second_try_.size(); ++i)
      given_.push_back(failed[i].answer);
    given_.back().flip();
    return true;
  }

 private:
  std::vector<bool> given_;
  std::vector<bool> is_second_try_;
};

// `size`, read again in each run, so that whatever uses it waits for the check.
Dim CheckedNotOne(Builder& b, const Dim& size) {
  const Value sizes = b.FromSizes({size});
  const Dims checked = b.ToSizes(Checked(
      b, sizes, Not(b, b.Apply(BinaryKind::kEqual, sizes, b.FromSizes({1}))),
      "a Squeeze with no axes met a size of 1 that depends on the data, so the "
      "rank would too, which is not supported; name its axes"));
  return checked.empty() ? size : Max(checked[0], 0);
}

}  // namespace

bool Specialization::HoldsFor(std::span<const Tensor> tensors) const {
  if (!std::ranges::equal(tensors, inputs, {}, &Tensor::rank, &Type::rank))
    return false;
  SymbolValues sizes = SizesOfInputs(inputs, [&](size_t input, int axis) {
    return tensors[input].shape()[axis];
  });
  return std::ranges::all_of(assumptions, [&](const Assumption& assumed) {
    return (sizes.Evaluate(assumed.question) == 1) == assumed.answer;
  });
}

Lowered LowerForLikelySizes(const ModelLowering& lower,
                            const std::function<ModelLowering()>& keep) {
  absl::Status first_error;
  AnswerSearch search;
  for (int i = 0; i < kMostAttempts; ++i) {
    Attempt attempt({}, search.given());
    Lowered graph = lower();
    if (graph.ok() && attempt.assumptions().empty()) return graph;
    if (graph.ok()) return attempt.Specialized(**graph, keep());
    first_error.Update(graph.status());
    if (!search.MoveOnFrom(attempt.assumptions())) break;
  }
  return first_error;
}

Lowered LowerFor(const Specialization& specialization,
                 std::span<const Tensor> inputs) {
  Attempt attempt(inputs, {});
  Lowered graph = CatchExceptions(specialization.lower);
  if (absl::IsResourceExhausted(graph.status())) return graph;
  if (!graph.ok())
    return Invalid("for inputs of these sizes, ", graph.status().message());
  if (attempt.assumptions().empty()) return graph;
  return attempt.Specialized(**graph, specialization.lower);
}

void DeclareInputs(const Builder& b, const Values& inputs) {
  if (Attempt::current == nullptr) return;
  std::vector<Type> types;
  for (const Value input : inputs) types.push_back(b.type(input));
  Attempt::current->Start(std::move(types));
}

bool HasAssumed() {
  return Attempt::current != nullptr &&
         !Attempt::current->assumptions().empty();
}

std::optional<bool> AssumeCondition(const Builder& b, Value condition) {
  const Dims elements = ElementsAsFormulas(b, condition);
  if (elements.size() != 1) return std::nullopt;
  return Assume(b, 1 - AreEqual(elements[0], 0));
}

Value SqueezeAll(Builder& b, Value x) {
  Dims kept;
  for (const Dim& size : b.dims(x)) {
    const std::optional<bool> is_one = Assume(b, AreEqual(size, 1));
    if (!is_one) {
      kept.push_back(CheckedNotOne(b, size));
    } else if (!*is_one) {
      kept.push_back(size);
    }
  }
  return b.Reshape(x, kept);
}

}  // namespace inferry
