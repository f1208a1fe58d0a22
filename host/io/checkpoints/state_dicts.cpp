// The reader of checkpoints in memory.
#include <algorithm>

#include "gramscope/files.hpp"
#include "io/checkpoints/run.hpp"
#include "io/checkpoints/selection.hpp"
#include "io/checkpoints/selection_notes.hpp"
#include "io/checkpoints/torch.hpp"

namespace gramscope {
namespace {

using namespace detail;

std::optional<Scalar> scalar_of(const NamedArray& array) {
  if (!array.other_type.empty()) return scalar_of_storage(array.other_type);
  return Scalar{array.type == ElementType::bfloat16 ? Scalar::kBrainFloat : Scalar::kFloat,
                static_cast<std::uint8_t>(size_of(array.type))};
}

std::vector<Tree> trees_of(const std::vector<NamedArray>& arrays, const std::string& name,
                           bool has_values) {
  std::vector<Tree> trees(1);
  // Tied weights are known by their one place in memory.
  std::map<std::pair<const void*, Index>, SharedBytes> places;
  for (const NamedArray& array : arrays) {
    Leaf& leaf = trees[0].leaves.emplace_back(
        Leaf{.name = array.name, .keys = array.keys, .is_parameter = array.is_parameter});
    const std::optional<Scalar> scalar = scalar_of(array);
    if (!scalar) {
      leaf.mark_unreadable(array.other_type);
      continue;
    }
    const Index size = has_values ? element_count(array.shape, name) * scalar->size : 0;
    if (array.data == nullptr && size > 0)
      reject("{}: tensor {} is a null pointer", name, quote(array.name));
    SharedBytes& bytes = places[{array.data, size}];
    if (!bytes)
      bytes = borrowed_bytes(
          name, {static_cast<const char*>(array.data), static_cast<std::size_t>(size)});
    leaf.tensor = {bytes, 0, *scalar, array.shape, {}};
    if (!array.is_number) continue;
    double value = 0;
    if (size > 0) leaf.tensor.read(0, view_of(&value, 1, 1));
    leaf.number = value;
  }
  return trees;
}

}  // namespace

std::unique_ptr<Source> open_state_dicts(const std::vector<std::vector<NamedArray>>& rows,
                                         const RunOptions& options) {
  if (rows.empty()) reject("there are no state dicts");
  std::map<std::filesystem::path, const std::vector<NamedArray>*> by_place;
  NamedSeries named;
  for (const std::vector<NamedArray>& row : rows) {
    const Checkpoint checkpoint{fmt::format("row {}", by_place.size())};
    by_place[checkpoint.place] = &row;
    named.names.emplace_back(checkpoint).fields.clear();
  }
  const ReadTrees read = [&](const Checkpoint& row) {
    return trees_of(*by_place.at(row.place), row.place, true);
  };
  CheckpointSeries series{.checkpoints = {named.names[0].checkpoint}, .is_as_given = true};
  if (rows.size() > 1) series = order_checkpoints(named, true, evidence_from(read, options));
  if (series.is_as_given) series.notes.clear();
  if (series.is_as_given && (!options.range.empty() || options.every != 1)) {
    // The rows of a window keep their numbers, as steps.
    series.unit = "";
    for (Index row = 0; Checkpoint & checkpoint : series.checkpoints) checkpoint.step = row++;
  }
  return open_series(series, read, {"the state dicts"}, options);
}

ChosenWeights choose_weights(const std::vector<NamedArray>& snapshot, const RunOptions& options) {
  const std::vector<Tree> trees = trees_of(snapshot, "the parameters", false);
  TensorTable table(options);
  table.add_row({"the parameters"}, trees);
  table.finish();
  select_weights(table, false);
  std::set<std::string_view> kept;
  for (const Candidate* candidate : table.kept()) kept.insert(candidate->name);
  ChosenWeights chosen{{}, selection_notes(table)};
  for (const StoredTensor& stored : contents_of(trees, options.weights, "the parameters").tensors) {
    if (kept.contains(stored.name)) chosen.places.push_back(stored.leaf - trees[0].leaves.data());
  }
  return chosen;
}

}  // namespace gramscope
