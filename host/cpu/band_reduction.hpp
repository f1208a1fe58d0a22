// The reduction of a symmetric matrix to a band, in one pass over the matrix for each panel.
#pragma once

#include "backend/array.hpp"
#include "cpu/band.hpp"

namespace gramscope::detail {

class BandReduction {
 public:
  /// Reduces `scale` times the matrix, of which it reads the blocks on and below the diagonal.
  BandReduction(Backend& backend, ConstMatrixView symmetric, double scale,
                const ProgressCallback& poll);

  const Band& band() const { return band_; }
  /// Turns rows that are eigenvectors of the band into those of the matrix.
  void undo(MatrixView vectors) const;

  static SolverWorkspace workspace(int threads);

 private:
  /// I − V T Vᵀ, on the rows from `first` on.
  struct Reflection {
    Index first;
    MatrixView v;  ///< One reflector a row.
    Matrix t;
  };
  class Reducer;

  Backend& backend_;
  Band band_;
  Array reflectors_;
  std::vector<Reflection> reflections_;
};

}  // namespace gramscope::detail
