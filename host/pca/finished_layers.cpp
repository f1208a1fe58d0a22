#include "pca/finished_layers.hpp"

namespace gramscope::detail {

StoredGram store(Backend& device, const CentredGram& gram) {
  return {download_values(device, gram.matrix),
          download_values(device, gram.moments),
          gram.envelope.weights,
          download_values(device, gram.displacements),
          gram.envelope.unweighted_parts,
          gram.trace_error};
}

CentredGram restore(Backend& device, const StoredGram& stored, Index rows,
                    std::span<const Index> restarts) {
  const auto require_size = [](const std::vector<double>& values, Index size) {
    if (std::ssize(values) != size) reject("the restart state is damaged");
  };
  const auto placed = [&](const std::vector<double>& values, Index height) {
    require_size(values, height * rows);
    return upload(device, view_of(values.data(), height, rows));
  };
  CentredGram gram{.matrix = placed(stored.matrix, rows),
                   .trace_error = stored.trace_error,
                   .moments = placed(stored.moments, kStepMoments),
                   .envelope = RoundingEnvelope(rows, restarts)};
  require_size(stored.envelope_weights, std::ssize(gram.envelope.weights));
  gram.envelope.weights = stored.envelope_weights;
  gram.envelope.unweighted_parts = stored.unweighted_parts;
  if (!restarts.empty()) gram.displacements = placed(stored.displacements, rows);
  return gram;
}

}  // namespace gramscope::detail
