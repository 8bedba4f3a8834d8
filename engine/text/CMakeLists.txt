find_package(ICU REQUIRED COMPONENTS uc)
find_library(PCRE2_LIBRARY pcre2-32 REQUIRED)
inferry_library(inferry_text DIRS . tokenizer
  PUBLIC inferry_model
  PRIVATE absl::flat_hash_map absl::str_format ICU::uc ${PCRE2_LIBRARY})
