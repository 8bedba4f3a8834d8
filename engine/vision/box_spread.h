// Whether a detector's boxes lie where their head and units can put them.

#ifndef ENGINE_VISION_BOX_SPREAD_H_
#define ENGINE_VISION_BOX_SPREAD_H_

#include "absl/status/status.h"
#include "engine/model/specs.h"
#include "engine/vision/geometry.h"

namespace inferry {

// Gathers the boxes of one picture. Untrained and idle rows hold odd boxes, so
// a few of those prove nothing: most must be out of place. Thread-compatible.
class BoxSpread {
 public:
  // `spec` must outlive it.
  BoxSpread(const DetectorSpec& spec, const Geometry& geometry);

  // One of an even sample of the rows in use, however low its score.
  void AddRow(const Box& box) { Count(box, rows_); }
  // One that the network is fairly sure of.
  void AddAnswer(const Box& box) { Count(box, answers_); }

  // InvalidArgument, naming the keys at fault, if they cannot be right.
  absl::Status Check() const;

 private:
  struct Tally {
    int all = 0;
    int specks = 0;   // Within about one unit of the origin.
    int huddled = 0;  // Centred within a few units of it.
    int far = 0;      // Several times the input's size away or across.
    int wider = 0;    // Than the input.
    int before = 0;   // Centred above or to the left of it.
  };

  void Count(const Box& box, Tally& tally) const;
  bool MostAre(int Tally::* kind) const;
  bool AreRelativeToCells() const;

  const DetectorSpec& spec_;
  Size extent_;  // Of the input, in the boxes' units.
  Tally rows_;
  Tally answers_;
};

}  // namespace inferry

#endif  // ENGINE_VISION_BOX_SPREAD_H_
