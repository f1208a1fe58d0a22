// Block Lanczos. Long vectors stay on the device; the small projected problem is solved
// on the host. Each round extends the basis by the residuals of the leading Ritz vectors, which
// span what block Lanczos would add, and which still do so after a restart.
#include <cmath>

#include "core/eigenpairs.hpp"
#include "core/symmetric.hpp"

namespace gramscope::detail {
namespace {

struct SmallEigenpairs {
  std::vector<double> values;
  Matrix vectors;
};

SmallEigenpairs small_eigh(Backend& host, ConstMatrixView symmetric, Index count) {
  SmallEigenpairs pairs{{}, Matrix(count, symmetric.rows)};
  pairs.values = host.eigh(symmetric, pairs.vectors.view(), [](double) {});
  return pairs;
}

class Krylov {
 public:
  Krylov(const Backends& backends, const KrylovPlan& plan)
      : device_(backends.device),
        host_(backends.host),
        plan_(plan),
        basis_(device_, plan.basis, plan.order),
        images_(device_, plan.basis, plan.order),
        fresh_(device_, plan.block, plan.order),
        scratch_(device_, std::max(plan.block, kept()), plan.order),
        small_(device_, plan.basis, plan.basis),
        projected_(plan.basis, plan.basis) {
    device_.noise({.purpose = Purpose::start_vectors}, fresh_);
  }

  /// Adds the fresh vectors and their images to the basis. False if they held nothing new.
  bool extend(const Operator& apply, double scale) {
    const Index count = orthonormalize_fresh();
    if (count == 0) return false;
    const MatrixView added = rows_of(basis_, size_, count);
    const MatrixView image = rows_of(images_, size_, count);
    device_.copy(rows_of(fresh_, 0, count), added);
    apply(added, image);
    device_.axpby(1 / scale, image, 0, image);
    size_ += count;
    device_.copy(overlaps(image, rows_of(basis_, 0, size_)),
                 projected_.view().block(size_ - count, 0, count, size_));
    const MatrixView square = projected_.view().block(0, 0, size_, size_);
    host_.symmetrize(square, nullptr, nullptr);
    ritz_ = small_eigh(host_, square, std::min(size_, kept()));
    return true;
  }

  /// Makes the residuals the fresh vectors, and returns the worst wanted one over its tolerance.
  double update_residuals() {
    Matrix scaled(plan_.block, size_);
    for (Index k = 0; k < plan_.block; ++k) {
      for (Index j = 0; j < size_; ++j) scaled(k, j) = -ritz_.values[k] * ritz_.vectors(k, j);
    }
    mix(rows_of(ritz_.vectors.view(), 0, plan_.block), images_, 0, fresh_);
    mix(scaled.view(), basis_, 1, fresh_);
    const Matrix moments = row_moments(device_, fresh_);
    double worst = 0;
    for (Index k = 0; k < plan_.wanted; ++k) {
      const double allowed = plan_.allowed_residual(k, ritz_.values);
      if (moments(1, k) != 0) worst = std::max(std::sqrt(moments(1, k)) / allowed, worst);
    }
    return worst;
  }

  void restart_if_full() {
    if (size_ + plan_.block <= plan_.basis) return;
    for (const Array* vectors : {&basis_, &images_}) {
      mix(ritz_.vectors.view(), *vectors, 0, rows_of(scratch_, 0, kept()));
      device_.copy(rows_of(scratch_, 0, kept()), rows_of(*vectors, 0, kept()));
    }
    size_ = kept();
    host_.zero(projected_.view());
    for (Index k = 0; k < size_; ++k) projected_(k, k) = ritz_.values[k];
  }

  Eigenpairs result(double scale) {
    Eigenpairs pairs{{}, Array(device_, plan_.wanted, plan_.order)};
    mix(rows_of(ritz_.vectors.view(), 0, plan_.wanted), basis_, 0, pairs.vectors);
    for (Index k = 0; k < plan_.wanted; ++k) pairs.values.push_back(ritz_.values[k] * scale);
    return pairs;
  }

 private:
  Index kept() const { return std::max(plan_.block, plan_.basis / 3); }

  /// left · rightᵀ, valid until the next use of `small_`.
  MatrixView overlaps(ConstMatrixView left, ConstMatrixView right) {
    const MatrixView out = small_.block(0, 0, left.rows, right.rows);
    device_.gemm(1, left, Transpose::no, right, Transpose::yes, 0, out);
    return out;
  }

  /// out = weights · (the first rows of vectors) + beta · out, for host weights.
  void mix(ConstMatrixView weights, ConstMatrixView vectors, double beta, MatrixView out) {
    const MatrixView on_device = small_.block(0, 0, weights.rows, weights.cols);
    device_.copy(weights, on_device);
    device_.gemm(1, on_device, Transpose::no, rows_of(vectors, 0, weights.cols), Transpose::no,
                 beta, out);
  }

  /// Makes the fresh vectors orthonormal and orthogonal to the basis, through the eigenvectors of
  /// their own Gram matrix, and returns how many independent ones there were.
  Index orthonormalize_fresh() {
    constexpr double kDependent = 1e-12;
    Index count = plan_.block;
    for (int pass = 0; pass < 4 && count > 0; ++pass) {
      const MatrixView fresh = rows_of(fresh_, 0, count);
      if (size_ > 0) {
        const ConstMatrixView basis = rows_of(basis_, 0, size_);
        device_.gemm(-1, overlaps(fresh, basis), Transpose::no, basis, Transpose::no, 1, fresh);
      }
      Matrix gram = download(device_, overlaps(fresh, fresh));
      // Residuals differ hugely in length. After the first pass, a short vector is a dependent one.
      std::vector<double> scales(count, 1.0);
      for (Index k = 0; k < count && pass == 0; ++k) {
        scales[k] = gram(k, k) > 1e-200 ? 1 / std::sqrt(gram(k, k)) : 0;
      }
      host_.symmetrize(gram.view(), scales.data(), nullptr);
      auto [values, weights] = small_eigh(host_, gram.view(), count);
      count = std::ranges::count_if(values, [](double value) { return value > kDependent; });
      if (count == 0) break;
      for (Index k = 0; k < count; ++k) {
        for (Index j = 0; j < fresh.rows; ++j) weights(k, j) *= scales[j] / std::sqrt(values[k]);
      }
      mix(rows_of(weights.view(), 0, count), fresh, 0, rows_of(scratch_, 0, count));
      device_.copy(rows_of(scratch_, 0, count), rows_of(fresh_, 0, count));
      if (pass > 0 && values[count - 1] > 0.25) break;
    }
    return count;
  }

  Backend& device_;
  Backend& host_;
  KrylovPlan plan_;
  Array basis_;
  Array images_;
  Array fresh_;
  Array scratch_;
  Array small_;
  Matrix projected_;
  SmallEigenpairs ritz_;
  Index size_ = 0;
};

}  // namespace

KrylovPlan KrylovPlan::for_stored_matrix(Index order, Index wanted) {
  const Index block = round_up(wanted + std::max<Index>(4, wanted / 4), 8);
  return {.order = order, .wanted = wanted, .block = block, .basis = block * (block > 32 ? 5 : 8)};
}

double KrylovPlan::allowed_residual(Index k, const std::vector<double>& values) const {
  constexpr double kRoughTolerance = 3e-3;
  constexpr double kRoundingFloor = 1e-13;
  return (k < wanted - rough ? tolerance : kRoughTolerance) * std::abs(values[k]) +
         kRoundingFloor * std::abs(values[0]);
}

std::optional<Eigenpairs> krylov_eigenpairs(const Backends& backends, const Operator& apply,
                                            double scale, const KrylovPlan& plan,
                                            const ProgressCallback& progress) {
  if (!(scale > 0)) scale = 1;
  Krylov krylov(backends, plan);
  double done = 0;
  for (int round = 0; round < plan.most_products && krylov.extend(apply, scale); ++round) {
    const double excess = krylov.update_residuals();
    if (excess <= 1) return krylov.result(scale);
    done = std::max(done, 1 + std::log(excess) / std::log(plan.tolerance));
    progress(done);
    krylov.restart_if_full();
  }
  return std::nullopt;
}

}  // namespace gramscope::detail
