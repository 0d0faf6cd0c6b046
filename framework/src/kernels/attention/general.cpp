// Attention for any dtype, a query at a time, in double.
#include <cmath>
#include <numeric>

#include "kernels/attention/problem.hpp"

namespace switchyard::detail {
namespace {

struct Query {
  Index row, head, step;
};

template <class T>
double dot(const T* a, const T* b, Index size) {
  return std::inner_product(a, a + size, b, 0.0, std::plus(), std::multiplies<double>());
}

template <class T>
void add_scaled(double* sums, double factor, const T* x, Index size) {
  for (Index i = 0; i < size; ++i) sums[i] += factor * x[i];
}

double* zeroed_scratch(Kernel& k, Index size) {
  auto* values = k.scratch<double>(size);
  std::fill_n(values, size, 0);
  return values;
}

// The softmax of one query after another.
template <class T>
class Weights {
 public:
  Weights(Kernel& k, const AttentionProblem<T>& problem)
      : p_(problem), weights_(k.scratch<double>(p_.keys)), factors_(k.scratch<double>(p_.keys)) {
    std::fill_n(factors_, p_.keys, 1);
  }

  template <class Visit>
  void for_each_query(const Visit& visit) {
    for (Index i = 0; i < p_.rows * p_.heads * p_.queries; ++i) {
      const Query query{i / p_.queries / p_.heads, i / p_.queries % p_.heads, i % p_.queries};
      weigh(query);
      if (p_.drops()) {
        p_.draws(query.row, query.head, query.step)
            .template for_factors<double>(p_.keys, [&](Index j, double f) { factors_[j] = f; });
      }
      visit(query, query.head / p_.group());
    }
  }

  double weight(Index key) const { return weights_[key]; }
  double dropout_factor(Index key) const { return factors_[key]; }

 private:
  void weigh(const Query& query) {
    constexpr double hidden = -std::numeric_limits<double>::infinity();
    const T* q = p_.query.at(query.row, query.step, query.head);
    double peak = hidden;
    bool is_blind = true;
    for (Index j = 0; j < p_.keys; ++j) {
      weights_[j] = hidden;
      if (!p_.sees(query.row, query.head, query.step, j)) continue;
      is_blind = false;
      const T* key = p_.key.at(query.row, j, query.head / p_.group());
      weights_[j] = p_.spec.scale * dot(q, key, p_.key.width);
      peak = std::max(peak, weights_[j]);
    }
    const std::span weights(weights_, p_.keys);
    for (double& weight : weights) weight = is_blind ? 1 : std::exp(weight - peak);
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& weight : weights)
      weight = is_blind && !p_.spec.blind_queries_average ? 0 : weight / sum;
  }

  const AttentionProblem<T>& p_;
  double* weights_;
  double* factors_;
};

template <class T>
void forward(Kernel& k) {
  const AttentionProblem<T> p(k, k.out(0), k.count());
  const Heads<T> y(k.out(0));
  Weights<T> weights(k, p);
  auto* sums = k.scratch<double>(y.width);
  weights.for_each_query([&](const Query& query, Index key_head) {
    std::fill_n(sums, y.width, 0);
    for (Index j = 0; j < p.keys; ++j) {
      add_scaled(sums, weights.weight(j) * weights.dropout_factor(j),
                 p.value.at(query.row, j, key_head), y.width);
    }
    std::ranges::transform(sums, sums + y.width, y.at(query.row, query.step, query.head),
                           [](double sum) { return static_cast<T>(sum); });
  });
  std::fill_n(k.out(1).as<T>(), k.out(1).size, 0);
}

template <class T>
void backward(Kernel& k) {
  const Value& result_gradient = k.in(k.count() - 1);
  const AttentionProblem<T> p(k, result_gradient, k.count() - attention_input::added_for_gradient);
  const Heads<const T> dy(result_gradient);
  const auto sums_for = [&](int output) {
    Heads<double> sums(k.out(output));
    sums.data = zeroed_scratch(k, k.out(output).size);
    return sums;
  };
  const std::array sums{sums_for(0), sums_for(1), sums_for(2)};
  Weights<T> weights(k, p);
  auto* slopes = k.scratch<double>(p.keys);
  weights.for_each_query([&](const Query& query, Index key_head) {
    const auto [row, head, step] = query;
    const T* own = dy.at(row, step, head);
    double mean = 0;
    for (Index j = 0; j < p.keys; ++j) {
      const double factor = weights.dropout_factor(j);
      slopes[j] = factor * dot(own, p.value.at(row, j, key_head), dy.width);
      mean += weights.weight(j) * slopes[j];
      add_scaled(sums[2].at(row, j, key_head), weights.weight(j) * factor, own, dy.width);
    }
    for (Index j = 0; j < p.keys; ++j) {
      if (!p.sees(row, head, step, j)) continue;
      const double slope = p.spec.scale * weights.weight(j) * (slopes[j] - mean);
      add_scaled(sums[0].at(row, step, head), slope, p.key.at(row, j, key_head), p.key.width);
      add_scaled(sums[1].at(row, j, key_head), slope, p.query.at(row, step, head), p.key.width);
    }
  });
  for (int i = 0; i < 3; ++i)
    convert(sums[i].data, float64, k.out(i).data, k.out(i).dtype, k.out(i).size);
}

}  // namespace

void general_attention(Kernel& k) {
  visit_real(k.in(0).dtype, [&]<class T>(T) { forward<T>(k); });
}

void general_attention_gradient(Kernel& k) {
  visit_real(k.in(0).dtype, [&]<class T>(T) { backward<T>(k); });
}

}  // namespace switchyard::detail
