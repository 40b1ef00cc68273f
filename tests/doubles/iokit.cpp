// IOKit and CoreFoundation for a Mac with two GPUs, of which the second reports no memory. It
// counts references, and aborts on an object of the wrong type.
#include <cstdint>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

namespace {

enum Type : unsigned long { text = 7, dictionary = 18, number = 22 };

struct Object {
  Type type;
  std::string letters;
  int64_t value = 0;
  std::map<std::string, const Object*> entries;
};

struct Service {
  std::string service_class;
  std::string property;
  Object statistics;
};

const Object kBusy{.type = number, .value = 37};
const Object kBytes{.type = number, .value = 5'000'000'000};
const Object kText{.type = text};
const std::vector<Service> kServices{
    {"IOAccelerator",
     "PerformanceStatistics",
     {.type = dictionary,
      .entries = {{"Device Utilization %", &kBusy}, {"In use system memory", &kBytes}}}},
    {"IOAccelerator",
     "PerformanceStatistics",
     {.type = dictionary,
      .entries = {{"Device Utilization %", &kBusy}, {"In use system memory", &kText}}}},
    {"IOAccelerator", "PerformanceStatistics", kText},
    {"IOBlockStorageDriver",
     "Statistics",
     {.type = dictionary, .entries = {{"Bytes (Read)", &kBytes}, {"Bytes (Write)", &kBusy}}}},
};

int references = 0;
std::vector<uint32_t> matches;

const Object* create(const Object& object) {
  ++references;
  return new Object(object);
}

const Object& as(Type type, const Object* object) {
  if (object->type != type) std::abort();
  return *object;
}

}  // namespace

extern "C" {

int double_references() { return references; }

void CFRelease(const Object* object) {
  --references;
  delete object;
}

const Object* CFStringCreateWithCString(const void* /*allocator*/, const char* letters,
                                        uint32_t /*encoding*/) {
  return create({.type = text, .letters = letters});
}

unsigned long CFGetTypeID(const Object* object) { return object->type; }
unsigned long CFDictionaryGetTypeID() { return dictionary; }
unsigned long CFNumberGetTypeID() { return number; }

const Object* CFDictionaryGetValue(const Object* object, const Object* key) {
  const auto found = as(dictionary, object).entries.find(as(text, key).letters);
  return found == object->entries.end() ? nullptr : found->second;
}

unsigned char CFNumberGetValue(const Object* object, long /*type*/, int64_t* value) {
  *value = as(number, object).value;
  return 1;
}

const Object* IOServiceMatching(const char* name) {
  return create({.type = dictionary, .letters = name});
}

int IOServiceGetMatchingServices(uint32_t /*port*/, const Object* matching, uint32_t* iterator) {
  for (auto service = static_cast<uint32_t>(kServices.size()); service > 0; --service) {
    if (kServices[service - 1].service_class == matching->letters) matches.push_back(service);
  }
  CFRelease(matching);
  ++references;
  *iterator = 100;
  return 0;
}

uint32_t IOIteratorNext(uint32_t /*iterator*/) {
  if (matches.empty()) return 0;
  const uint32_t service = matches.back();
  matches.pop_back();
  ++references;
  return service;
}

int IOObjectRelease(uint32_t /*object*/) {
  --references;
  return 0;
}

const Object* IORegistryEntryCreateCFProperty(uint32_t service, const Object* key,
                                              const void* /*allocator*/, uint32_t /*options*/) {
  const Service& found = kServices.at(service - 1);
  return found.property == as(text, key).letters ? create(found.statistics) : nullptr;
}
}
