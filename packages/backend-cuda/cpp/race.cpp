#include "race.h"

#include <map>

#include "operations/operations.h"

namespace tokenstep::cuda {
namespace {

constexpr std::chrono::seconds MostTime(2);

// A contestant is launched often enough to take about this long.
constexpr double TrialMs = 0.5;
constexpr int MostLaunches = 8;

}  // namespace

Races::Races(Stream& stream)
    : stream_(stream), deadline_(std::chrono::steady_clock::now() + MostTime), digests_(BatchRows * sizeof(uint32_t)) {
  if (const char* path = std::getenv("TOKENSTEP_CUDA_TIMINGS")) report_.open(path, std::ios::app);
}

std::optional<size_t> Races::winner(const Course& course) {
  std::multimap<double, size_t> byTime;
  size_t reference = SIZE_MAX;
  for (size_t index = 0; index < course.contestants.size(); index++) {
    if (!isThorough() && std::chrono::steady_clock::now() > deadline_) return {};
    const std::optional<double> ms = milliseconds(course.contestants[index]);
    if (!ms) continue;
    byTime.emplace(*ms, index);
    reference = std::min(reference, index);
  }
  if (byTime.empty()) return {};
  const std::vector<uint32_t> expected = results(course, course.contestants[reference]);
  std::optional<size_t> best;
  for (const auto& [ms, index] : byTime) {
    const Contestant& contestant = course.contestants[index];
    const bool isChecked = !best || isThorough();
    const bool isWrong = isChecked && index != reference && results(course, contestant) != expected;
    if (!best && !isWrong) best = index;
    report_ << course.name << '\t' << course.rows << '\t' << contestant.name << '\t' << ms
            << (isWrong ? "\twrong\n" : "\n");
  }
  return best;
}

// The first launch may have to load the kernel, so it does not count.
std::optional<double> Races::milliseconds(const Contestant& contestant) {
  if (!contestant.launch(turn_++)) return {};
  const double once = timeLaunches(contestant, 1);
  const int count = int(std::min<double>(MostLaunches, TrialMs / once));
  return count > 1 ? timeLaunches(contestant, count) : once;
}

// As a graph, so that the host's time to launch them does not count.
double Races::timeLaunches(const Contestant& contestant, int count) {
  const Graph graph = stream_.capture([&] {
    for (int launch = 0; launch < count; launch++) contestant.launch(turn_++);
  });
  stream_.upload(graph);
  stream_.record(start_);
  stream_.launch(graph);
  stream_.record(end_);
  stream_.wait();
  return millisecondsBetween(start_, end_) / count;
}

std::vector<uint32_t> Races::results(const Course& course, const Contestant& contestant) {
  const size_t bytes = course.rows * sizeof(uint32_t);
  stream_.fill(digests_.device.at(), 0, bytes);
  for (Buffer output : course.outputs) fillWithNoise(stream_, output, course.rows);
  contestant.launch(0);
  for (Buffer output : course.outputs) digestRows(stream_, output, course.rows, digests_.device.at<uint32_t>());
  stream_.copy(digests_.host.at(), digests_.device.at(), bytes, cudaMemcpyDeviceToHost);
  stream_.wait();
  return {digests_.host.at<uint32_t>(), digests_.host.at<uint32_t>() + course.rows};
}

}  // namespace tokenstep::cuda
