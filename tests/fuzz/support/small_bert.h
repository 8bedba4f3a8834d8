// A text model that is quick to load and to run.

#ifndef TESTS_FUZZ_SUPPORT_SMALL_BERT_H_
#define TESTS_FUZZ_SUPPORT_SMALL_BERT_H_

#include <filesystem>
#include <string>
#include <vector>

namespace inferry::fuzz {

// Makes `folder`, with a BERT of one layer that reads 16 tokens. It has the
// prompt "query".
void WriteSmallBert(const std::filesystem::path& folder,
                    const std::string& architecture,
                    const std::vector<std::string>& labels);

}  // namespace inferry::fuzz

#endif  // TESTS_FUZZ_SUPPORT_SMALL_BERT_H_
