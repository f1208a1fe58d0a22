// The libFuzzer entry point. GRAMSCOPE_PARSER names the parser.
#include <cstdint>

#include "parsers.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const std::string parser = std::getenv("GRAMSCOPE_PARSER");
  gramscope::fuzz::parse(parser, std::string(data, data + size));
  return 0;
}
