// How the driver keeps its ranks to the same decisions.
#include "distributed/collectives.hpp"
#include "distributed/driver.hpp"

namespace gramscope::detail {

bool Driver::holds_everywhere(bool condition) const { return allreduce_all(team_, condition); }

void Driver::agree_on(std::string& bytes) const { broadcast(team_, bytes); }

void Driver::agree_on(MatrixView matrix) const {
  if (team_.size == 1) return;
  if (team_.rank != 0) job_.backends.owner_of(matrix).zero(matrix);
  allreduce_sum(team_, job_.device(), matrix);
}

Eigenpairs Driver::solve_once(Index order, const Operator& apply,
                              const std::function<Eigenpairs(const Operator&)>& solve) const {
  if (team_.size == 1) return solve(apply);
  Backend& device = job_.device();
  const auto from_first_rank = [&](ConstMatrixView rows) {
    std::vector<double> values = download_values(device, rows);
    broadcast(team_, values);
    return upload(device, view_of(values.data(), std::ssize(values) / order, order));
  };
  // The other ranks multiply the vectors that the first one sends, until it sends none.
  Eigenpairs pairs;
  if (team_.rank == 0) {
    pairs = solve([&](ConstMatrixView in, MatrixView out) { apply(from_first_rank(in), out); });
    from_first_rank({});
  } else {
    for (Array in = from_first_rank({}); in.rows > 0; in = from_first_rank({}))
      apply(in, Array(device, in.rows, in.cols));
  }
  broadcast(team_, pairs.values);
  pairs.residual = allgather(team_, pairs.residual)[0];
  pairs.vectors = from_first_rank(pairs.vectors);
  return pairs;
}

}  // namespace gramscope::detail
