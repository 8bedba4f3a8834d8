// The operands of a step's last node, read through the nodes fused before it.

#ifndef ENGINE_BACKENDS_GPU_FUSED_OPERANDS_H_
#define ENGINE_BACKENDS_GPU_FUSED_OPERANDS_H_

#include <map>
#include <span>
#include <vector>

#include "engine/backends/backend.h"
#include "engine/backends/gpu/kernels/formula.h"
#include "engine/backends/gpu/kernels/script.h"

namespace inferry::gpu {

// Where one operand of a fused node comes from.
struct Wire {
  int part = -1;  // The earlier node that makes it, if there is one.
  int input = 0;  // Else its first place among the fusion's inputs.
};

// By node and operand. A square has its base twice.
struct Wiring {
  // Movements come before the elementwise nodes that read them.
  Wiring(const Graph& graph, std::span<const Node* const> nodes);

  std::vector<std::vector<Wire>> wires;
  std::vector<bool> is_square;
};

// Errors go to the script. Not thread-safe.
class FusedOperands {
 public:
  FusedOperands(Script& script, const Wiring& wiring, const BindArgs& args)
      : script_(script), wiring_(wiring), parts_(args.parts) {}

  // Of the last node, where only movements come before it.
  std::vector<View> Views() const;
  // Of the last node's first operand.
  Formula InputFormula();
  // Of the last node itself, which is elementwise or a movement.
  Formula OutputFormula();

 private:
  int last() const { return static_cast<int>(parts_.size()) - 1; }
  View OperandView(int part, int operand) const;
  View ResultView(int part) const;
  Formula::Term OperandTerm(Formula& formula, int part, int operand);
  Formula::Term ResultTerm(Formula& formula, int part);

  Script& script_;
  const Wiring& wiring_;
  const std::span<const BindArgs> parts_;
  // By part, or by the complement of an input's number.
  std::map<int, Formula::Term> terms_;
};

}  // namespace inferry::gpu

#endif  // ENGINE_BACKENDS_GPU_FUSED_OPERANDS_H_
