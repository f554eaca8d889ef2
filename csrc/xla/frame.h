// One call from XLA: its buffers, its attributes and its threads.
#pragma once

#include <string_view>
#include <vector>

#include "../threads.h"
#include "../view.h"
#include "abi.h"

namespace gridtruth::xla {

// Whatever is not as the caller expects throws `std::invalid_argument`.
class Frame : Pool {
 public:
  explicit Frame(const abi::CallFrame& frame) : frame_(frame) {}

  // Each gives the next buffer, which is dense and not empty, or an absent view unless it is `present`.
  View argument(bool present = true) { return present ? take(frame_.arguments, arguments_taken_) : View(); }
  View result(bool present = true) { return present ? take(frame_.results, results_taken_) : View(); }
  void require_all_taken() const;

  // Every attribute is an array of doubles.
  std::vector<double> numbers(std::string_view name) const;
  int integer(std::string_view name) const;

  int threads() const;

 private:
  static View take(const abi::Buffers& buffers, int& taken);
  bool succeeded(abi::Error* error) const;
  bool schedule(void (*work)(void*), void* data) noexcept override;

  const abi::CallFrame& frame_;
  int arguments_taken_ = 0, results_taken_ = 0;
};

// Answers XLA's question for our version, or runs `body` and turns its exceptions into XLA's errors.
abi::Error* handle(abi::CallFrame* frame, void (*body)(Frame&)) noexcept;

}  // namespace gridtruth::xla
