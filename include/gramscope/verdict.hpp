#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gramscope/export.hpp"
#include "gramscope/matrix.hpp"

namespace gramscope {

/// For each leading component, what 95% of the draws from a model give.
struct NullBand {
  std::vector<double> low;
  std::vector<double> median;
  std::vector<double> high;
};

/// The sign-flip test of whether the steps are independent and symmetric.
struct RandomWalkTest {
  double p_value = 1;
  Index flips = 0;
  /// The mean cosine between steps at lag 1, at lags 2 to n/10, and at longer lags; 0 without any.
  std::vector<double> band_cosines;
  /// The mean cosine at each lag from 1.
  std::vector<double> lag_cosines;
  /// How much of a squared step is the rounding of the stored values.
  double rounding_share = 0;
  NullBand eigenvalues;  ///< Of random walks with these step sizes.
  NullBand cosine_content;
};

/// The simplest adequate process, in the terms of `Walk`. Rates are for each training step where
/// steps are known, else for each row. Lengths are in units of `noise`. What the model lacks is 0,
/// and its error says how large it could be unnoticed. Errors are standard deviations.
struct Fit {
  /// "walk", "drift", "confined", "momentum", "momentum+drift" or "momentum+confined".
  std::string model;
  /// False where even this model leaves a pattern in the steps, or goes against the finding.
  bool adequate = true;
  double alpha = 0, alpha_error = 0;
  double momentum = 0, momentum_error = 0;
  double drift = 0, drift_error = 0;
  double decay = 0, decay_error = 0;
  double noise = 0;  ///< The length of one step's noise at the first row, in the data's units.
  double effective_dims = 0;
  /// For a confined model: from the minimum to the first row, and r_c. n_c is the square of r_c.
  std::optional<double> start_distance;
  std::optional<double> critical_radius;
  /// Set where the rows lie too far apart to identify the parameter. Its value then means little.
  std::optional<double> momentum_at_most = {};
  std::optional<double> alpha_at_least = {};
};

/// How a run moves beyond its optimiser's memory, against a walk with the same short-range
/// correlation.
enum class Movement {
  too_short,  ///< It lasts less than three memories.
  confined,   ///< It travels less far.
  diffusive,  ///< There is no clear difference.
  directed,   ///< It travels further.
};

/// "too short", "confined", "diffusive" or "directed".
GRAMSCOPE_API std::string_view name_of(Movement movement);

/// The long-range test of consecutive rows. It has no p-value or ratio if it is too short.
struct Stretch {
  Index first_step = 0;  ///< Rows, where steps are not known.
  Index last_step = 0;
  Movement finding = Movement::too_short;
  /// For windows and for layers, adjusted for their number by Benjamini and Hochberg's rule.
  std::optional<double> p_value = {};
  /// The squared distance covered, over what the walk covers.
  std::optional<double> travel_ratio = {};
  Index memory_rows = 0;
  /// It is directed, but no longer so once its shrinking towards zero is taken out.
  bool decay_explains = false;
};

struct LongRange : Stretch {
  std::vector<Stretch> windows =
      {};  ///< Successive ones; none where the run has room for only one.
  /// If it is too short, either would do: so many more rows, or as many rows so many steps apart.
  std::optional<Index> more_rows = {};
  std::optional<Index> spacing = {};
};

struct Verdict {
  std::optional<RandomWalkTest> random_walk;
  std::optional<Fit> fit;
  std::string withheld;                ///< Why either is absent.
  std::vector<std::string> sentences;  ///< The finding comes first.
  std::optional<LongRange> long_range = {};
};

}  // namespace gramscope
