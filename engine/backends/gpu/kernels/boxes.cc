// Picks out the boxes of a detector's output that its head will read.

#include <utility>

#include "absl/strings/substitute.h"
#include "engine/backends/gpu/kernels/kernels.h"

namespace inferry::gpu {

void MarkBoxes(Script& s, const BoxFilter& filter, const View& x,
               const View& out) {
  KernelWriter k = s.NewKernel();
  const Code place = k.EachOf(out.size());
  Codes at = k.Coordinates(place, {x.shape[0], x.shape[1]});
  const auto mask = static_cast<int64_t>(BoxFilter::SampleMask(x.shape[1]));
  const Code is_kept = k.Let("int", "(", at[1], " & ", k.Int(mask), ") == 0");
  const Code end = k.Int(filter.scores > 0 ? filter.first_score + filter.scores
                                           : x.shape[2] - filter.other_values);
  at.push_back(k.Loop(end, k.Int(filter.first_score)));
  const Code offset = k.Offset(at, x.strides);
  const Code score = k.Let("float", k.Buffer(x).Load(offset));
  k.Line(absl::Substitute("$0 |= !($1 >= 0.0f && $1 < $2);", is_kept, score,
                          k.Float(filter.min_score)));
  k.Close();
  k.Store(k.Buffer(out), place, is_kept);
  s.Run(std::move(k));
}

void CopyBoxes(Script& s, const View& x, const View& places, const View& out) {
  KernelWriter k = s.NewKernel();
  const Code element = k.EachOf(out.size());
  const Codes row = k.Coordinates(element, out.shape);
  Codes at = k.Coordinates(k.Let("int", "(int)", k.Buffer(places).Load(row[0])),
                           {x.shape[0], x.shape[1]});
  at.push_back(row[1]);
  const Code offset = k.Offset(at, x.strides);
  const Code value = k.Buffer(x).Load(offset);
  k.Store(k.Buffer(out), element, value);
  s.Run(std::move(k));
}

}  // namespace inferry::gpu
