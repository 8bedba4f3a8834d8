// Finishes decoded pictures. A thread makes one pixel of the input, in the
// CPU's integer arithmetic, so the two give the same bits.

#include <cstddef>
#include <utility>

#include "absl/strings/substitute.h"
#include "engine/backends/gpu/kernels/kernels.h"
#include "engine/tensor/convert.h"

namespace inferry::gpu {
namespace {

using RecordPass = PictureRecord::Pass;

Code WordOf(KernelWriter& k, const Code& record, size_t offset) {
  return k.Let("int", record, "[", offset / sizeof(int32_t), "]");
}

// One pass of one thread, with a sum for each channel.
class PassWriter {
 public:
  // The pass is at `offset` in the record, and (x, y) in what that covers.
  PassWriter(KernelWriter& k, const Code& record, size_t offset, const Code& x,
             const Code& y)
      : k_(k) {
    const auto read = [&](size_t field) {
      return WordOf(k, record, offset + field);
    };
    const Code is_horizontal = read(offsetof(RecordPass, is_horizontal));
    const Code first_word = read(offsetof(RecordPass, first_tap_word));
    const Code words = read(offsetof(RecordPass, tap_words));
    tap_ = k.Let("GLOBAL int*",
                 absl::Substitute("$0 + $1 + ($2 ? $3 : $4) * $5", record,
                                  first_word, is_horizontal, x, y, words));
    step_ = read(offsetof(RecordPass, pixel_step));
    product_shift_ = read(offsetof(RecordPass, product_shift));
    half_ = read(offsetof(RecordPass, half));
    shift_ = read(offsetof(RecordPass, shift));
    max_ = read(offsetof(RecordPass, max));
  }

  // Opens the loop over its weights, and gives where the current one's pixel
  // is, counting from `pixels`.
  Code Open(const Code& pixels, int channels) {
    for (int c = 0; c < channels; ++c) sums_.push_back(k_.Let("int", half_));
    const Code i = k_.Loop(k_.Let("int", tap_, "[1]"));
    weight_ = k_.Let("int", tap_, "[", RecordPass::kWordsBeforeWeights, " + ",
                     i, "]");
    return k_.Let("GLOBAL uchar*", pixels, " + ", tap_, "[0] + ", i, " * ",
                  step_);
  }

  // Adds up `values`, closes the loop, and gives the results.
  Codes Close(const Codes& values) {
    for (size_t c = 0; c < values.size(); ++c)
      k_.Line(sums_[c], " += (", values[c], " * ", weight_, ") >> ",
              product_shift_, ";");
    k_.Close();
    Codes results;
    for (const Code& sum : sums_)
      results.push_back(
          k_.Let("int", "min(max(", sum, ", 0) >> ", shift_, ", ", max_, ")"));
    return results;
  }

 private:
  KernelWriter& k_;
  Code tap_;
  Code step_;
  Code product_shift_;
  Code half_;
  Code shift_;
  Code max_;
  Code weight_;
  Codes sums_;
};

}  // namespace

void DrawPictures(Script& s, const PictureInput& input, const View& records,
                  const View& out) {
  const int channels = input.channels();
  const int64_t height = out.shape[input.height_axis];
  const int64_t width = out.shape[input.width_axis];
  const int64_t picture = channels * height * width;
  KernelWriter k = s.NewKernel();
  const Codes at = k.Coordinates(k.EachOf(out.size() / channels),
                                 {out.size() / picture, height, width});
  const Code first = k.Offset(at, Shape{picture, out.strides[input.height_axis],
                                        out.strides[input.width_axis]});
  const Code channel_stride = k.Int(out.strides[input.channel_axis]);
  const Pointer to = k.Buffer(out);
  const Pointer table = k.Buffer(s.Table(
      MakeTensor(DType::kF32, {std::ssize(input.values)}, input.values)));
  const auto store = [&](int c, const Code& level) {
    k.Store(to, absl::StrCat(first, " + ", c, " * ", channel_stride),
            table.Load(absl::StrCat(c * PictureInput::kLevels, " + ", level)));
  };

  const Code all = k.Buffer(records).name;
  const Code record =
      k.Let("GLOBAL int*", all, " + ", at[0], " * ", k.Int(picture));
  const Code x = k.Let("int", at[2], " - ",
                       WordOf(k, record, offsetof(PictureRecord, left)));
  const Code y = k.Let("int", at[1], " - ",
                       WordOf(k, record, offsetof(PictureRecord, top)));
  const Code columns = WordOf(k, record, offsetof(PictureRecord, width));
  const Code rows = WordOf(k, record, offsetof(PictureRecord, height));
  k.Line(absl::Substitute("if ($0 < 0 || $0 >= $1 || $2 < 0 || $2 >= $3) {", x,
                          columns, y, rows));
  for (int c = 0; c < channels; ++c)
    store(c, absl::StrCat(PictureInput::kPadding));
  k.Line("return; }");

  PassWriter outer(k, record, offsetof(PictureRecord, outer), x, y);
  PassWriter inner(k, record, offsetof(PictureRecord, inner), x, y);
  const Code pixels =
      k.Let("GLOBAL uchar*", "(GLOBAL uchar*)", record, " + ",
            WordOf(k, record, offsetof(PictureRecord, first_pixel)));
  const Code pixel = inner.Open(outer.Open(pixels, channels), channels);
  Codes bytes;
  for (int c = 0; c < channels; ++c)
    bytes.push_back(absl::StrCat("(int)", pixel, "[", c, "]"));
  const Codes levels = outer.Close(inner.Close(bytes));
  for (int c = 0; c < channels; ++c)
    store(c, levels[input.reverses_channels ? channels - 1 - c : c]);
  s.Run(std::move(k));
}

}  // namespace inferry::gpu
