#include "io/checkpoints/selection.hpp"

#include <algorithm>

#include "core/options.hpp"
#include "io/checkpoints/buffers.hpp"
#include "io/checkpoints/copies.hpp"
#include "io/checkpoints/ties.hpp"

namespace gramscope::detail {
namespace {

/// A whole file that stays as it is, or a dict beside the model or the model beside one: a base
/// under its adapter, or a reference. Frozen layers among moving ones stay, and add nothing.
void leave_out_frozen_bundles(TensorTable& table) {
  if (those(table.kept(), is_moving_array).empty()) return;
  std::map<std::pair<std::string, std::string>, Candidates> units;
  for (Candidate* one : table.kept()) {
    const Bundle& bundle = table.bundle_of(*one);
    const bool stands_alone = bundle.is_model != bundle.rank.is_usual || bundle.beside_model;
    if (!names_part(bundle.path))
      units[{bundle.file, stands_alone ? bundle.key : ""}].push_back(one);
  }
  for (const auto& entry : units) {
    const Candidates& unit = entry.second;
    if (std::ranges::any_of(unit, &Candidate::is_float_array) && are_frozen(unit))
      leave_out(unit, Reason::frozen, table.bundle_of(*unit[0]).label());
  }
}

/// A loose tensor that outweighs the model and moves as weights do may be either.
void require_record(const TensorTable& table, const Candidate& loose, Index model_size) {
  if (loose.size <= model_size || !is_moving_array(loose) || is_redrawn(loose) ||
      names_metric(loose.name) || !loose.patterns.empty())
    return;
  reject(
      "{}: {} lies beside the model, but is larger and moves as weights do; leave it out with {}, "
      "or keep it with {} and the further pattern * for the model",
      table.checkpoints[0].place.string(), quote(loose.name),
      option::exclude(printable(loose.name)), option::include(printable(loose.name)));
}

/// Scripts save losses, predictions and much else beside the model. A second network is kept: it is
/// a dict of parameters, or too large to be a record.
void leave_out_records(TensorTable& table) {
  const Candidates model = those(table.kept(), [&](const Candidate& one) {
    return !table.bundle_of(one).beside_model && one.is_float_array();
  });
  const Index model_size = size_of_all(model);
  const ParameterNames is_parameter(model);
  const auto fits_no_column = [](const Candidate& one) { return !one.problem.empty(); };
  // Such as a list of losses that grows with the run.
  const auto is_history = [&](const Candidate& one) {
    return fits_no_column(one) && one.is_readable && !one.is_parameter && one.shape.size() < 2 &&
           one.size < model_size;
  };
  for (const Candidates& tensors : table.kept_by_bundle()) {
    const Bundle& bundle = table.bundle_of(*tensors[0]);
    const bool is_beside = bundle.beside_model && !model.empty();
    Candidates records;
    if (bundle.is_loose && is_beside) {
      records = those(tensors, std::not_fn(std::cref(is_parameter)));
      for (const Candidate* one : records) require_record(table, *one, model_size);
    } else if (bundle.is_loose) {
      records = those(tensors, is_history);
    } else if (is_beside && those(tensors, is_parameter).empty()) {
      const bool is_small = 10 * size_of_all(tensors) < model_size;
      if (is_small || !those(tensors, fits_no_column).empty()) records = tensors;
    }
    leave_out(records, Reason::beside_model);
  }
}

/// A pattern that matches no weight was meant for what was left out.
void bring_back_included(TensorTable& table) {
  std::set<std::string> served;
  for (const Candidate& one : table.candidates) {
    if (one.is_kept() || one.left_out == Reason::tied)
      served.insert(one.patterns.begin(), one.patterns.end());
  }
  for (Candidate& one : table.candidates) {
    const auto asks_for_it = [&](const std::string& pattern) { return !served.contains(pattern); };
    if (std::ranges::any_of(one.patterns, asks_for_it)) one.left_out = Reason::none;
  }
}

}  // namespace

void select_weights(TensorTable& table, bool has_values) {
  if (has_values) tie_views(table);
  leave_out_named_optimizers(table);
  if (has_values) take_samples(table.kept(), table.rows());
  leave_out_frozen_bundles(table);
  leave_out_followers(table);
  leave_out_named_averages(table);
  leave_out_records(table);
  // A lone checkpoint is placed among the rows of a run, whose choice may have rested on a sample.
  if (table.rows() > 1 || !has_values) choose_among_alternatives(table);
  leave_out_integers(table);
  leave_out_counters(table);
  leave_out_queues(table);
  leave_out_masks(table);
  tie_copies(table);
  bring_back_included(table);
  for (const Candidate* one : table.kept()) {
    if (!one->problem.empty()) reject("{}", one->problem);
  }
}

}  // namespace gramscope::detail
