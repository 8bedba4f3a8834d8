// Finds the state that one call of a TFLite model leaves for the next, from
// what the call does with its variables, in order. Not thread-safe.

#ifndef ENGINE_IMPORT_TFLITE_STATE_TRACE_H_
#define ENGINE_IMPORT_TFLITE_STATE_TRACE_H_

#include <map>
#include <set>
#include <string>

#include "engine/import/tflite/definition.h"

namespace inferry::tflite_import {

class StateTrace {
 public:
  // Resource variables, by name. What CALL_ONCE does is no part of a call.
  void Read(const std::string& variable);
  void Assign(const std::string& variable);
  // A recurrent layer takes a single time step from `state`.
  void Step(const TensorDef& state) { ++steps_[&state]; }

  // The resource variables that a call reads as the one before it left them.
  std::set<std::string> CarriedResources() const;
  // As Model::carried_state.
  std::string Carried() const;

 private:
  std::set<std::string> assigned_;
  std::set<std::string> read_before_assigned_;
  std::map<const TensorDef*, int> steps_;
};

}  // namespace inferry::tflite_import

#endif  // ENGINE_IMPORT_TFLITE_STATE_TRACE_H_
