// Shares a product's tail between a library's epilogue and a kernel of ours.

#include <cmath>

#include "engine/backends/gpu/kernels/kernels.h"

namespace inferry::gpu {
namespace {

Epilogue::Activation ActivationOf(const std::optional<op::Unary>& unary) {
  if (!unary) return Epilogue::kNone;
  if (*unary == op::Unary{UnaryKind::kClamp, 0, INFINITY})
    return Epilogue::kRelu;
  if (unary->kind == UnaryKind::kSilu) return Epilogue::kSilu;
  if (unary->kind == UnaryKind::kGelu) return Epilogue::kGelu;
  if (unary->kind == UnaryKind::kGeluTanh) return Epilogue::kGeluTanh;
  return Epilogue::kNone;
}

}  // namespace

void Tail::AppendTo(Formula& formula) const {
  const auto add = [&](const std::optional<View>& view) {
    const Formula::Term sum = formula.last();
    if (view)
      formula.Apply(op::Binary{BinaryKind::kAdd}, {sum, formula.Read(*view)});
  };
  add(bias);
  if (activation) formula.Apply(*activation, {formula.last()});
  add(residual);
  if (final_activation) formula.Apply(*final_activation, {formula.last()});
}

void Tail::Apply(Script& s, const View& sums, const View& out) const {
  Formula formula = Formula::Of(sums);
  AppendTo(formula);
  Map(s, formula, out);
}

bool Tail::TryEpilogues(
    Script& s, const View& out,
    absl::FunctionRef<bool(const Epilogue&, const View&, const View&)> attempt)
    const {
  const auto offer = [&](const Epilogue& epilogue, const Tail& rest) {
    if (!attempt(epilogue, epilogue.bias ? *bias : View(),
                 epilogue.residual ? *residual : View())) {
      return false;
    }
    if (!rest.empty()) rest.Apply(s, out, out);
    return true;
  };
  // An epilogue adds first, so it takes no residual that follows an activation.
  const Epilogue sums = {bias.has_value(), residual && !activation};
  Tail after_sums = *this;
  after_sums.bias.reset();
  if (sums.residual) after_sums.residual.reset();

  Tail after_activation = after_sums;
  std::optional<op::Unary>& next = activation
                                       ? after_activation.activation
                                       : after_activation.final_activation;
  const Epilogue activated = {sums.bias, sums.residual, ActivationOf(next)};
  next.reset();
  return (activated != sums && offer(activated, after_activation)) ||
         (sums != Epilogue{} && offer(sums, after_sums)) || offer({}, *this);
}

}  // namespace inferry::gpu
