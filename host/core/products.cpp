#include "core/products.hpp"

#include <array>

namespace gramscope::detail {

ElementType plain_products(Job& job, Precision precision) {
  RunInfo& run = job.run;
  if (precision == Precision::fast && !job.device().traits().bfloat16_products) {
    run.notes.push_back(run.device + " has no bfloat16 products, so precision fast ran as mixed");
    precision = Precision::mixed;
  }
  run.precision = precision;
  if (precision == Precision::float64) return ElementType::float64;
  return precision == Precision::mixed ? ElementType::float32 : ElementType::bfloat16;
}

ElementType use_products(Job& job, ElementType type, std::string_view prefix) {
  constexpr std::array kNames{"float64", "float32", "bfloat16", "float16"};
  const std::string name = std::string(prefix) + kNames.at(static_cast<std::size_t>(type));
  std::string& named = job.run.product;
  if ((" " + named).find(" " + name) == std::string::npos)
    named += named.empty() ? name : " and " + name;
  return type;
}

ElementType data_products(const Job& job, ElementType plain) {
  const bool widen = plain == ElementType::float32 && job.device().traits().full_rate_float64;
  return widen ? ElementType::float64 : plain;
}

}  // namespace gramscope::detail
