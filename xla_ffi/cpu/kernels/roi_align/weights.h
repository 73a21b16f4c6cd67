// The weights of one box along one axis, as a sparse matrix.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "plans/roi_align.h"

namespace jaxops::cpu::JAXOPS_ISA {

template <class Real>
struct Term {
  int64_t at;
  Real weight;
};

// Line `i` is the sum of `terms[starts[i]]` up to `terms[starts[i + 1]]`, whose places rise.
template <class Real>
struct Weights {
  int32_t first_line = 0;
  std::vector<int64_t> starts;
  std::vector<Term<Real>> terms;

  int64_t lines() const { return std::ssize(starts) - 1; }

  std::span<const Term<Real>> line(int64_t i) const {
    return {terms.data() + starts[i], terms.data() + starts[i + 1]};
  }

  // A line for each of `bins`, with a term for each pixel in [low, high) that it reads.
  void set_to_bins(const RoiAxis& given, BinRange bins, int32_t low, int32_t high) {
    const RoiAxis axis = given;  // a copy, which no store can change
    first_line = bins.begin;
    starts.assign(1, 0), terms.clear();
    for (int32_t bin = bins.begin; bin < bins.end; ++bin) {
      axis.samples<Real>(bin).for_each_tap(low, high, [&](int32_t pixel, Real weight) {
        Term<Real>& term = terms.emplace_back();
        term.at = pixel, term.weight = weight;
      });
      starts.push_back(terms.size());
    }
  }

  // A counting sort. The lines run from the first place that `other` reads to the last.
  void set_to_transpose(const Weights& other) {
    starts.assign(1, 0), terms.resize(other.terms.size());
    if (terms.empty()) return;
    const auto [low, high] = std::ranges::minmax(other.terms, {}, &Term<Real>::at);
    first_line = int32_t(low.at);
    starts.assign(high.at - low.at + 3, 0);
    for (const Term<Real>& term : other.terms) ++starts[term.at - low.at + 2];
    for (size_t i = 2; i < starts.size(); ++i) starts[i] += starts[i - 1];
    for (int64_t i = 0; i < other.lines(); ++i) {
      for (const Term<Real>& term : other.line(i)) {
        terms[starts[term.at - low.at + 1]++] = {other.first_line + i, term.weight};
      }
    }
    starts.pop_back();
  }
};

}  // namespace jaxops::cpu::JAXOPS_ISA
