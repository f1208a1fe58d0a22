// A list of some of a text's lines, in far less memory than a view of each would take.
#pragma once

#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gramscope/matrix.hpp"

namespace gramscope::detail {

struct Line {
  Index number = 0;  ///< From 1, as an editor shows it.
  std::string_view text;
};

class Lines {
  /// Short lines that follow each other, or any one line.
  struct Block {
    Line start;  ///< With the text of all of them.
    Index first = 0;
    Index count = 1;
  };

 public:
  using value_type = Line;

  class Iterator {
   public:
    using iterator_category = std::forward_iterator_tag;
    using value_type = Line;
    using difference_type = Index;
    using reference = Line;
    using pointer = void;

    Iterator() = default;
    Line operator*() const;
    Iterator& operator++();
    Iterator operator++(int) { return std::exchange(*this, std::next(*this)); }
    bool operator==(const Iterator&) const = default;

   private:
    friend Lines;
    const Block* block_ = nullptr;
    Index line_ = 0;          ///< Within the block.
    std::size_t offset_ = 0;  ///< Of that line in the block's text.
  };

  /// `name` is the file's, for the error when the list outgrows the memory.
  explicit Lines(std::string name) : name_(std::move(name)) {}

  /// Lines come from one text, in its order.
  void push_back(const Line& line);

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Iterator begin() const { return start_of(0); }
  Iterator end() const { return start_of(blocks_.size()); }
  Line operator[](std::size_t index) const;
  Line front() const { return *begin(); }
  Line back() const { return (*this)[size_ - 1]; }

 private:
  Iterator start_of(std::size_t block) const;

  std::string name_;
  std::vector<Block> blocks_;
  std::size_t size_ = 0;
  bool extensible_ = false;  ///< The last block has no line break within a quoted cell.
};

}  // namespace gramscope::detail
