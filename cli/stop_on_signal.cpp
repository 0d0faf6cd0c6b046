#include "stop_on_signal.hpp"

#include <atomic>
#include <csignal>

namespace switchyard::cli {
namespace {

std::atomic<bool> was_signalled = false;

// The others often come twice: to the process, and to its group.
void note_signal(int number) {
  was_signalled = true;
  if (number == SIGINT) std::signal(SIGINT, SIG_DFL);
}

}  // namespace

bool StopOnSignal::has_come() { return was_signalled; }

void StopOnSignal::on_train_begin(const Model& /*model*/) {
  // mpirun passes SIGUSR1 on, and unlike after the others, does not go on to kill.
  for (const int number : {SIGINT, SIGTERM, SIGUSR1}) std::signal(number, note_signal);
  if (std::signal(SIGHUP, note_signal) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // Under nohup.
  // Whatever reads the progress may be the first to go.
  std::signal(SIGPIPE, SIG_IGN);
}

void StopOnSignal::on_train_batch_end(const Model& model, std::int64_t /*batch*/,
                                      const Logs& /*logs*/) {
  if (was_signalled) model.stop_training();
}

}  // namespace switchyard::cli
