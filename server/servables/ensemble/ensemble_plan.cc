#include "server/servables/ensemble/ensemble_plan.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "engine/base/status.h"
#include "server/base/text.h"
#include "server/servables/text_ports.h"

namespace inferry {
namespace {

absl::StatusOr<EnsemblePlan> Connect(const Signature& signature,
                                     std::span<const StatedStep> stated) {
  EnsemblePlan plan;
  std::map<std::string, int> places;
  const auto maker_of = [&](int tensor) {
    const int maker = plan.tensors[tensor].maker;
    return maker < 0 ? "the ensemble's inputs" : plan.steps[maker].title;
  };
  const auto add = [&](const std::string& name, int maker) {
    plan.tensors.push_back({name, maker});
    return places.try_emplace(name, plan.tensors.size() - 1).first->second;
  };
  for (const DataDesc& input : signature.model_inputs) add(input.name, -1);
  for (const StatedStep& each : stated) {
    const int index = static_cast<int>(plan.steps.size());
    EnsemblePlan::Step& step = plan.steps.emplace_back(EnsemblePlan::Step{
        absl::StrCat("step ", index, " (model ", Quoted(each.model), ")"),
        each.model, each.version});
    if (each.model.empty() || each.inputs.empty() || each.outputs.empty()) {
      return Invalid(step.title,
                     " needs a model_name, an input_map and an output_map");
    }
    for (const auto& [port, name] : each.outputs) {
      const int tensor = add(name, index);
      if (tensor + 1 != std::ssize(plan.tensors)) {
        return Invalid("tensor ", Quoted(name), " comes from both ",
                       maker_of(tensor), " and ", step.title);
      }
      step.outputs.push_back({port, tensor});
    }
  }
  for (int index = 0; index < std::ssize(stated); ++index) {
    for (const auto& [port, name] : stated[index].inputs) {
      const auto found = places.find(name);
      if (found == places.end()) {
        return Invalid(plan.steps[index].title, " reads tensor ", Quoted(name),
                       ", which is no input and which no step makes");
      }
      plan.steps[index].inputs.push_back({port, found->second});
      plan.tensors[found->second].readers.push_back(index);
    }
  }
  for (const DataDesc& output : signature.model_outputs) {
    const auto found = places.find(output.name);
    if (found == places.end() || plan.tensors[found->second].maker < 0)
      return Invalid("no step makes output ", Quoted(output.name));
    plan.outputs.push_back(found->second);
  }
  return plan;
}

absl::Status CheckNoCycle(const EnsemblePlan& plan) {
  std::vector<size_t> missing;  // Of each step's inputs.
  missing.reserve(plan.steps.size());
  for (const auto& step : plan.steps) missing.push_back(step.inputs.size());
  std::vector<int> made;
  for (int i = 0; i < std::ssize(plan.tensors); ++i) {
    if (plan.tensors[i].maker < 0) made.push_back(i);
  }
  for (size_t i = 0; i < made.size(); ++i) {
    for (const int reader : plan.tensors[made[i]].readers) {
      if (--missing[reader] > 0) continue;
      for (const auto& output : plan.steps[reader].outputs)
        made.push_back(output.tensor);
    }
  }
  if (made.size() == plan.tensors.size()) return absl::OkStatus();

  // From a step that is stuck, its missing inputs lead round the cycle.
  int step =
      static_cast<int>(std::ranges::max_element(missing) - missing.begin());
  std::vector<int> path;
  for (;;) {
    const auto input = std::ranges::find_if(
        plan.steps[step].inputs, [&](const EnsemblePlan::Link& link) {
          const int maker = plan.tensors[link.tensor].maker;
          return maker >= 0 && missing[maker] > 0;
        });
    const auto seen = std::ranges::find(path, input->tensor);
    if (seen != path.end()) {
      path.erase(path.begin(), seen);
      break;
    }
    path.push_back(input->tensor);
    step = plan.tensors[input->tensor].maker;
  }
  return Invalid("the steps form a cycle through ",
                 absl::StrJoin(path.rbegin(), path.rend(), ", ",
                               [&](std::string* out, int tensor) {
                                 const auto& wire = plan.tensors[tensor];
                                 absl::StrAppend(out, "tensor ",
                                                 Quoted(wire.name), " of ",
                                                 plan.steps[wire.maker].title);
                               }));
}

absl::Status CheckAllUsed(const EnsemblePlan& plan) {
  const std::set<int> outputs(plan.outputs.begin(), plan.outputs.end());
  for (int i = 0; i < std::ssize(plan.tensors); ++i) {
    if (!plan.tensors[i].readers.empty() || outputs.contains(i)) continue;
    return Invalid("tensor ", Quoted(plan.tensors[i].name),
                   " is not used: no step reads it, and it is no output");
  }
  return absl::OkStatus();
}

// What one end of a link says of its tensor.
struct View {
  std::string owner;
  WireType type;
  Shape shape;
  bool has_batch = false;
  bool is_scalar = false;
  bool takes_any_shape = false;
};

bool ShapesAgree(const View& a, const View& b) {
  if (a.takes_any_shape || b.takes_any_shape) return true;
  const auto agree = [&](bool with_batch) {
    const auto sizes = [&](const View& view) {
      Shape shape = view.shape;
      if (view.has_batch && !with_batch && !shape.empty())
        shape.erase(shape.begin());
      // One number may have an axis of its own or not.
      if ((a.is_scalar || b.is_scalar) && !shape.empty() && shape.back() == 1)
        shape.pop_back();
      return shape;
    };
    return MayBeEqual(sizes(a), sizes(b));
  };
  return agree(true) || (a.has_batch != b.has_batch && agree(false));
}

// The views of each tensor, which must all agree.
class Views {
 public:
  explicit Views(const EnsemblePlan& plan)
      : plan_(plan), views_(plan.tensors.size()) {}

  bool HoldsPictures(int tensor) const {
    return plan_.tensors[tensor].maker < 0 && !views_[tensor].front().type;
  }

  absl::Status Add(int tensor, View view) {
    for (const View& other : views_[tensor]) {
      if (other.type == view.type && (!view.type || ShapesAgree(other, view)))
        continue;
      return Invalid("tensor ", Quoted(plan_.tensors[tensor].name), " is ",
                     Describe(other), ", but ", Describe(view));
    }
    views_[tensor].push_back(std::move(view));
    return absl::OkStatus();
  }

 private:
  static std::string Describe(const View& view) {
    return absl::StrCat(DatatypeName(view.type), ToString(view.shape), " for ",
                        view.owner);
  }

  const EnsemblePlan& plan_;
  std::vector<std::vector<View>> views_;
};

absl::Status CheckMember(const EnsemblePlan::Step& step,
                         const Signature& member, int64_t max_batch_size,
                         Views& views) {
  RETURN_IF_ERROR(member.refusal);
  if (member.limits_batch && member.max_batch_size < max_batch_size) {
    return Invalid("its max_batch_size is ", member.max_batch_size,
                   ", less than the ensemble's ", max_batch_size);
  }
  const auto view_of = [&](const WirePort& port, bool ranks_vary) {
    return View{absl::StrCat(Quoted(port.name), " of ", step.title),
                port.type(),
                port.shape,
                member.max_batch_size > 0,
                port.is_scalar,
                ranks_vary};
  };
  bool gets_pictures = false;
  std::set<std::string> mapped;
  for (const auto& [name, tensor] : step.inputs) {
    RETURN_IF_ERROR(member.CheckInput(name));
    const WirePort& port = *member.FindInput(name);
    View view = view_of(port, member.input_ranks_vary);
    if (views.HoldsPictures(tensor) && member.TakesPictures(port)) {
      view.type = std::nullopt;
      gets_pictures = true;
    }
    if (absl::Status added = views.Add(tensor, std::move(view)); !added.ok()) {
      if (!views.HoldsPictures(tensor) || member.picture_refusal.ok())
        return added;
      return Invalid(added.message(), "; BYTES are read as pictures: ",
                     member.picture_refusal.message());
    }
    mapped.insert(name);
  }
  const bool takes_texts = member.has_text_ports;
  const size_t count =
      takes_texts ? member.inputs.size() : member.model_inputs.size();
  for (size_t i = 0; i < count; ++i) {
    const std::string& name =
        takes_texts ? member.inputs[i].name : member.model_inputs[i].name;
    const WirePort* const port = member.FindInput(name);
    const bool is_filled = gets_pictures && member.filled_by_picture[i] &&
                           (port == nullptr || !port->is_bytes);
    if (!mapped.contains(name) && !is_filled &&
        !member.optional_inputs.contains(name))
      return Invalid("its input ", Quoted(name), " is not in the input_map");
  }
  for (const auto& [name, tensor] : step.outputs) {
    RETURN_IF_ERROR(member.CheckOutput(name));
    RETURN_IF_ERROR(views.Add(
        tensor, view_of(*member.FindOutput(name),
                        member.input_ranks_vary || member.output_ranks_vary)));
  }
  return absl::OkStatus();
}

}  // namespace

const Signature& EnsemblePlan::Step::PortsOf(const Signature& member) const {
  return ViewFor(member, inputs, &Link::port);
}

absl::StatusOr<EnsemblePlan> EnsemblePlan::Make(
    const Signature& signature, std::span<const StatedStep> stated,
    const FindModel& find) {
  if (stated.size() > kMostSteps)
    return Invalid("an ensemble may have ", kMostSteps, " steps");
  ASSIGN_OR_RETURN(EnsemblePlan plan, Connect(signature, stated));
  RETURN_IF_ERROR(CheckNoCycle(plan));
  ASSIGN_OR_RETURN(const std::vector<ModelPtr> members, plan.FindMembers(find));
  RETURN_IF_ERROR(plan.CheckFits(signature, members));
  ASSIGN_OR_RETURN(plan.nesting, NestingAbove(members));
  RETURN_IF_ERROR(CheckAllUsed(plan));
  return plan;
}

absl::StatusOr<std::vector<ModelPtr>> EnsemblePlan::FindMembers(
    const FindModel& find) const {
  std::vector<ModelPtr> members;
  for (const Step& step : steps) {
    ASSIGN_OR_RETURN(members.emplace_back(),
                     Annotate(find(step.model, step.version), step.title));
  }
  return members;
}

absl::Status EnsemblePlan::CheckFits(const Signature& signature,
                                     std::span<const ModelPtr> members) const {
  Views views(*this);
  const bool has_batch = signature.max_batch_size > 0;
  for (int i = 0; i < std::ssize(signature.model_inputs); ++i) {
    RETURN_IF_ERROR(views.Add(i, {"the ensemble", signature.inputs[i].type(),
                                  signature.model_inputs[i].shape, has_batch}));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const DataDesc& output = signature.model_outputs[i];
    RETURN_IF_ERROR(views.Add(
        outputs[i], {"the ensemble", output.dtype, output.shape, has_batch}));
  }
  for (size_t i = 0; i < steps.size(); ++i) {
    RETURN_IF_ERROR(
        Annotate(members[i]->Offers(Task::kPredict), steps[i].title));
    RETURN_IF_ERROR(Annotate(
        CheckMember(steps[i], steps[i].PortsOf(members[i]->signature()),
                    signature.max_batch_size, views),
        steps[i].title));
  }
  return absl::OkStatus();
}

std::vector<bool> EnsemblePlan::StepsFor(std::span<const int> wanted) const {
  std::vector<bool> needed(steps.size());
  std::vector<int> open(wanted.begin(), wanted.end());
  while (!open.empty()) {
    const int maker = tensors[open.back()].maker;
    open.pop_back();
    if (maker < 0 || needed[maker]) continue;
    needed[maker] = true;
    for (const Link& input : steps[maker].inputs) open.push_back(input.tensor);
  }
  return needed;
}

}  // namespace inferry
