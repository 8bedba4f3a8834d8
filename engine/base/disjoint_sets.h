// Union-find over the ids from 0. Not thread-safe.

#ifndef ENGINE_BASE_DISJOINT_SETS_H_
#define ENGINE_BASE_DISJOINT_SETS_H_

#include <numeric>
#include <vector>

namespace inferry {

class DisjointSets {
 public:
  explicit DisjointSets(int count = 0) : leaders_(count) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  int size() const { return static_cast<int>(leaders_.size()); }
  // A new id, in a set of its own.
  int Add() { return leaders_.emplace_back(size()); }

  int LeaderOf(int id) {
    while (leaders_[id] != id) id = leaders_[id] = leaders_[leaders_[id]];
    return id;
  }
  // The leader of `b` leads both.
  void Join(int a, int b) {
    const int leader = LeaderOf(b);
    leaders_[LeaderOf(a)] = leader;
  }

 private:
  std::vector<int> leaders_;
};

}  // namespace inferry

#endif  // ENGINE_BASE_DISJOINT_SETS_H_
