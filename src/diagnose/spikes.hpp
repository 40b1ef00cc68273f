// Finds the single steps in which a column took much longer than in those around them.
#pragma once

#include "diagnose/ledger.hpp"

namespace stepscope::diagnose {

Claim find_spikes(const Ledger& ledger, size_t column);

// Whether they are more than the hiccups that any machine has, which fall where the time is spent.
bool are_real(const Ledger& ledger, size_t column, const Claim& spikes);

}  // namespace stepscope::diagnose
