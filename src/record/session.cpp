#include "record/session.hpp"

#include <algorithm>
#include <cctype>

#include "record/problem.hpp"
#include "record/settings.hpp"

namespace stepscope::record {
namespace {

// The writer is woken at half of a main process's first pages.
constexpr size_t kFirstPages = size_t{2} * Rings::kWakeAfterPages;
constexpr size_t kFirstWorkerPages = 16;

std::string capture_name(format::Properties properties, bool worker, const std::string& id) {
  std::string host = properties["host"].substr(0, properties["host"].find('.'));
  std::ranges::replace_if(
      host, [](unsigned char letter) { return letter > 127 || std::isalnum(letter) == 0; }, '_');
  const std::string rank = properties["rank"].empty() ? "0" : properties["rank"];
  return "rank" + rank + (worker ? "-worker-" : "-") + host + "-" + properties["pid"] + "-" +
         id.substr(0, 8) + std::string(format::kCaptureSuffix);
}

}  // namespace

Session Session::open(Plan plan, Sites& sites) {
  const Settings settings = Settings::from_environment(plan.worker);
  const Clock clock(settings.allow_cpu_counter, plan.clock_offset);
  const journal::Anchor first_anchor = clock.anchor();

  format::Properties properties = describe_process();
  properties.merge(plan.properties);
  const format::CaptureId id = random_id();
  const size_t buffer_pages = settings.buffer_bytes / journal::kPageSize;
  Journal::Plan journal{.id = id,
                        .capture = plan.run / capture_name(properties, plan.worker, to_hex(id)),
                        .first_pages = plan.worker ? kFirstWorkerPages : kFirstPages,
                        .max_pages = buffer_pages + journal::kMaxLanes};
  if (!settings.journal_directory.empty()) {
    journal.path = settings.journal_directory / journal_name(id);
  }

  auto rings = std::make_shared<Rings>(journal, clock, buffer_pages, plan.started);
  if (!sites.copy_to(rings)) {
    rings->journal.release(false);
    journal.path.clear();
    rings = std::make_shared<Rings>(journal, clock, buffer_pages, plan.started);
    sites.copy_to(rings);
  }
  if (rings->journal.error() != 0 && settings.journal_directory != os::shared_memory_directory() &&
      !plan.worker) {
    warn("cannot keep a journal in " + settings.journal_directory.string() + ": " +
         os::describe_error(rings->journal.error()) +
         ". A crash may lose the last moments; check STEPSCOPE_JOURNAL.");
  }

  const int64_t start = plan.started + plan.clock_offset;
  properties["role"] = plan.worker ? "worker" : "main";
  properties["start_ns"] = std::to_string(start);
  properties["clock"] = clock.name();
  properties["interval_ms"] = std::to_string(settings.interval_ms);
  if (settings.scopes_every > 1) properties["scopes_every"] = std::to_string(settings.scopes_every);
  if (settings.scopes_mb > 0) properties["scopes_mb"] = std::to_string(settings.scopes_mb);
  if (!rings->journal.path().empty()) properties["journal"] = rings->journal.path();
  const std::string checkpoint =
      journal::Drain::first_checkpoint(clock.timebase_since(first_anchor), start, properties);
  rings->journal.commit(checkpoint);

  auto writer = std::make_shared<Writer>(
      rings, checkpoint, journal.capture,
      Writer::Plan{.interval_ms = settings.interval_ms,
                   .scopes_cap = static_cast<size_t>(settings.scopes_mb) * 1'000'000,
                   .dead_journals = plan.worker ? "" : settings.journal_directory,
                   .requests = plan.worker ? std::nullopt : std::optional(RequestWatch(plan.run)),
                   .gave_up = std::move(plan.gave_up)});
  writer->start(plan.create_now);
  Session session{.rings = rings,
                  .writer = std::move(writer),
                  .device_poller = std::make_shared<DevicePoller>(rings),
                  .scopes_every = settings.scopes_every};
  if (settings.sample_ms != 0) {
    session.sampler = std::make_shared<Sampler>(rings, settings.sample_ms, plan.worker);
    session.sampler->resume();
  }
  return session;
}

void Session::stop_probes(bool with_drivers) const {
  device_poller->stop();
  if (sampler) sampler->stop(with_drivers);
}

}  // namespace stepscope::record
