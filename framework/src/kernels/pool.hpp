#pragma once
// Where threads come from: oneTBB in the full library, and nowhere in the small runtime.

#include <functional>
#include <memory>

namespace switchyard::detail {

int available_cpus();

class Pool {
 public:
  explicit Pool(int threads);
  ~Pool();
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  // Calls work(lane), which must not throw, for each lane below `lanes`, side by side if it can.
  void run(int lanes, const std::function<void(int)>& work);

 private:
  struct Workers;

  std::unique_ptr<Workers> workers_;
};

}  // namespace switchyard::detail
