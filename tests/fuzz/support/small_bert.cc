#include "tests/fuzz/support/small_bert.h"

#include <cmath>
#include <cstdint>
#include <fstream>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/tensor/tensor.h"

namespace inferry::fuzz {
namespace {

std::map<std::string, Shape> WeightShapes(int64_t labels) {
  std::map<std::string, Shape> shapes = {
      {"bert.embeddings.word_embeddings.weight", {10, 4}},
      {"bert.embeddings.position_embeddings.weight", {16, 4}},
      {"bert.embeddings.token_type_embeddings.weight", {2, 4}}};
  const auto add = [&](const std::string& name, const Shape& shape) {
    shapes[name + ".weight"] = shape;
    shapes[name + ".bias"] = {shape[0]};
  };
  const std::string layer = "bert.encoder.layer.0.";
  for (const char* name :
       {"attention.self.query", "attention.self.key", "attention.self.value",
        "attention.output.dense", "intermediate.dense", "output.dense"})
    add(layer + name, {4, 4});
  add(layer + "attention.output.LayerNorm", {4});
  add(layer + "output.LayerNorm", {4});
  add("bert.embeddings.LayerNorm", {4});
  add("bert.pooler.dense", {4, 4});
  if (labels > 0) add("classifier", {labels, 4});
  return shapes;
}

void WriteWeights(const std::filesystem::path& path, int64_t labels) {
  std::vector<float> values;
  std::vector<std::string> entries;
  for (const auto& [name, shape] : WeightShapes(labels)) {
    const size_t begin = values.size() * sizeof(float);
    for (int64_t i = 0; i < ElementCount(shape); ++i)
      values.push_back(std::sin(static_cast<float>(values.size())));
    entries.push_back(
        absl::StrCat("\"", name, R"(": {"dtype": "F32", "shape": [)",
                     absl::StrJoin(shape, ","), R"(], "data_offsets": [)",
                     begin, ",", values.size() * sizeof(float), "]}"));
  }
  const std::string index = absl::StrCat("{", absl::StrJoin(entries, ","), "}");
  const uint64_t size = index.size();
  std::ofstream file(path);
  file.write(reinterpret_cast<const char*>(&size), sizeof(size)) << index;
  file.write(reinterpret_cast<const char*>(values.data()),
             static_cast<std::streamsize>(values.size() * sizeof(float)));
}

}  // namespace

void WriteSmallBert(const std::filesystem::path& folder,
                    const std::string& architecture,
                    const std::vector<std::string>& labels) {
  std::filesystem::create_directories(folder);
  std::vector<std::string> by_id;
  by_id.reserve(labels.size());
  for (const std::string& label : labels)
    by_id.push_back(absl::StrCat("\"", by_id.size(), "\": \"", label, "\""));
  std::ofstream(folder / "config.json")
      << R"({"model_type": "bert", "vocab_size": 10, "hidden_size": 4,
          "num_hidden_layers": 1, "num_attention_heads": 2,
          "intermediate_size": 4, "max_position_embeddings": 16,
          "architectures": [")"
      << architecture << R"("], "id2label": {)" << absl::StrJoin(by_id, ",")
      << "}}";
  std::ofstream(folder / "config_sentence_transformers.json")
      << R"({"prompts": {"query": "c: "}})";
  std::ofstream(folder / "vocab.txt")
      << "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\nc\n##a\n##b\n";
  WriteWeights(folder / "model.safetensors", std::ssize(labels));
}

}  // namespace inferry::fuzz
