// Every number that decides a finding. After a change, `make accuracy` scores its kept runs again.
// A "step" below is the typical one, and a "part" is a fraction between 0 and 1.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace stepscope::limit {

// What is worth saying.
constexpr double kLeastShare = 0.015;   // of the run; less is not worth anybody's time
constexpr double kSmallClaim = 0.2;     // a step's loss below this part of the usual loss is noise
constexpr size_t kMostRanges = 10'000;  // of steps in one finding, which keeps a report small
constexpr double kLargeColumn = 0.1;    // of a step; such a scope is large enough to set the pace

// What is usual.
constexpr double kCalmQuantile = 0.25;  // trouble in three quarters of the steps leaves it alone
constexpr size_t kSuddenSide = 6;       // steps on each side that a sudden excess must stand above
constexpr double kFastestQuantile = 0.05;   // of the reference work: the core at full speed
constexpr double kSlowestCore = 2.5;        // times the fastest; a longer reading was interrupted
constexpr float kRememberedTake = 100'000;  // ns; less would need an entry for each step of a run
constexpr size_t kFewestForPeriod = 3;      // two events are always equally far apart
constexpr double kPeriodSlack = 0.05;       // of the period, for work that is done by the clock
constexpr double kRegularPart = 0.75;       // of the distances, as some events are missed

// Warm-up.
constexpr size_t kLongestWarmUp = 20;  // steps; a longer one is a slowdown that ends
constexpr size_t kWarmUpPart = 4;  // at most one step in so many, so that a short run has others
constexpr size_t kWarmUpBaseline = 100;  // early steps show the pace that it settles to
constexpr size_t kStepsThatCompile = 3;  // a backward pass and CUDA graphs follow the first step
constexpr double kStillWarming = 1.5;    // times a step

constexpr double kStallAtTop = 2;        // times its usual, for a gap to count for the next step
constexpr double kStallOfMachine = 0.8;  // part of it in the run queue, for it to stay in place

// A lasting level. It is fitted to the medians of blocks of steps, and is real if it rises above
// their noise and above what the cores' changes of speed explain.
constexpr size_t kMostBlocks = 96;          // the fit is quadratic in them
constexpr size_t kSmallestBlock = 5;        // steps, so that two spikes do not move its median
constexpr size_t kBlockSample = 65;         // steps give its median closely enough
constexpr size_t kSideSample = 4096;        // as do so many for a whole level
constexpr size_t kFewestBlocks = 3;         // in a level; fewer are a burst of stalls
constexpr double kNoiseQuantile = 0.68;     // one standard deviation, if the errors were normal
constexpr double kDeviations = 4;           // the best of thousands of fits often reaches three
constexpr double kDeviationsWithCause = 3;  // where a metric or other ranks' waiting agrees
constexpr double kLeastRise = 0.02;         // of a step
constexpr size_t kEarlyStep = 10;           // a level that begins by then was there from the start
constexpr size_t kDriftTop = 3;             // a drift is measured in its last third,
constexpr size_t kDriftFoot = 6;            // against its first sixth
constexpr double kAsleepPart = 0.5;         // of a rise; no slow core makes a thread sleep
constexpr double kLeastAsleepRise = 0.03;   // of the level before, as sleeping needs no margin
constexpr double kSteadyQuantile = 0.9;     // a core is steady if so many of its readings
constexpr double kSteadyCore = 1.15;        // stay within this multiple of its fastest
constexpr double kMarginIfSteady = 0.08;  // of the level before: how far such a core moves a scope
constexpr double kMarginOfScope = 0.3;    // how far an unsteady one does, beyond what it shows
constexpr double kMarginOfStep = 0.45;    // the same, with no other scope to compare with
constexpr double kMostMarginForOthers = 1.5;  // no core slows more, however the other scopes grew

// Slowdowns.
constexpr double kPassingRise = 1;     // of the level before; shared cores nearly double a time
constexpr size_t kMostLevels = 3;      // in one scope; each takes a fit
constexpr double kMetricGrowth = 0.4;  // of the step's growth, for a metric to account for it
constexpr double kMetricFit = 0.5;     // its correlation with the time, step by step
constexpr size_t kDriftStartSlack =
    4;  // two drifts begin together within a quarter of their length
constexpr size_t kShiftStartSlack = 20;      // and two shifts within a twentieth
constexpr double kLongestMinorFault = 10e3;  // ns, with the page's clearing, in a virtual machine
constexpr double kFaultGrowth = 1.5;         // times as many page faults as before
constexpr double kOneScopePart = 0.8;        // of a step's rise, for it to be that scope's alone
constexpr double kSlowedPerWaited = 3;    // who takes a core also shares its caches and its sibling
constexpr size_t kCouplingSample = 1024;  // steps, as each coupling takes a fit
constexpr double kCouplingQuantile = 0.2;  // of a scope's ratio to the others: before it rose
// Not all code minds a slow core equally. The likeliest come first, and win a tie.
inline constexpr std::array kCouplings{1.0, 0.75, 0.5, 0.25, 0.0, 1.5, 2.0};
constexpr double kLeastPaceSetters = 0.2;  // of a step; less says too little of the core's speed
constexpr size_t kBaselinePart = 8;        // an eighth of the steps must lie outside the level,
constexpr size_t kShortestBaseline = 15;   // but at least so many,
constexpr size_t kLongestBaseline = 200;   // and so many are enough
constexpr double kMarginOfShift = 0.15;    // cores recover, so a rise that lasts needs less
constexpr double kMarginPerSpeedChange = 0.7;  // what the coupling may have left of it
constexpr double kOwnRise = 0.25;      // of the fitted rise must show in the scope's plain times
constexpr double kStallInLevel = 2.5;  // times the rise; a step above that has a stall too

// Spikes and stalls.
constexpr size_t kFewestStepsForSpikes = 5;  // to tell what is usual
constexpr size_t kSpikeNeighbours = 32;      // steps give the level around one
constexpr double kBelowMedian = 0.45;        // a spike in every other step leaves this quantile
constexpr double kLowQuantile = 0.1;         // likewise, the spread from this quantile
constexpr double kMiddleQuantile = 0.4;      // to this one,
constexpr double kSpreadToNoise = 3;         // times this, bounds the noise
constexpr double kSpikeDeviations = 6;       // one of a million steps must not reach it by chance
constexpr double kLeastSpike = 0.1;          // of a step
constexpr double kLeastSpikeInScope = 0.25;  // of the scope's usual time
constexpr double kSpikeInSmallScope = 3;     // times its usual; the machine seldom hits a small one
constexpr double kSpikeInLargeScope = 8;     // it often hits a large one, for up to a time slice
constexpr double kTimeSlice = 15e6;          // ns; also too short for a sampled line to be sure
constexpr size_t kFewestPeriodicSpikes = 4;  // the machine's hiccups keep no period
constexpr double kLongStall = 25e6;          // ns; at a known line, it is worth a finding
constexpr double kLeastShareIfLong = 0.001;  // from this share of the run on
constexpr double kWaitsBehindOthers = 4;     // times its own wait for a core, among threads
constexpr double kMuchContention = 0.15;     // of the run; a stall must then exceed a step's wait
constexpr double kAlikeStalls = 3;           // times as large; one with no line goes with its like
constexpr size_t kMostStallLines = 16;       // in one scope

// Pauses.
constexpr double kSteadyPause = 0.05;      // of a step; young collections take less
constexpr double kLeastOthersPause = 0.1;  // of a step, for another thread's collection to show
constexpr float kAroundCompile = 0.2F;     // of it: the cache's miss, and the new code's first run

// Waiting for data.
constexpr double kSteadyWait = 0.2;    // of a step; loading takes some time in any loop
constexpr double kLeastAsleep = 0.25;  // a smaller wait counts if the thread sleeps from this part
constexpr double kMostAsleep = 1.2;    // to this multiple of it, and so sleeps nowhere else
constexpr int64_t kMostLoaderTurns = 64;   // workers whose turns are evened out
constexpr size_t kMostEpisodes = 4;        // of waiting, or of a rank's lateness; each takes a fit
constexpr ptrdiff_t kNotedIterators = 32;  // the recorder notes only the first ones

// Steps of different sizes.
constexpr double kSteepestWork = 1.05;  // times the calm time per unit of work

// The machine.
constexpr double kNegligibleWait = 0.01;  // part of a reading's interval; any machine takes that
constexpr double kLastingWait = 0.15;     // a machine that takes less takes slices of single steps
constexpr double kWaitInEveryStep = 0.2;  // from here on, it counts though no step stands out
constexpr double kNoticeableLoss = 0.1;   // of a step, for the step to be listed
constexpr double kThreadedCpu = 1.25;     // times the loop's own CPU time: other threads work too
constexpr int64_t kLongestUnread = 2'000'000'000;  // ns after the last reading of the counters
constexpr double kLongestMajorFault = 2e6;         // ns to read a page from the swap
constexpr double kShortestStall = 10e6;            // ns; the machine's signs may take shorter ones
constexpr double kExplainedStall = 0.7;            // of a longer one, they must explain this part
constexpr double kOffCore = 0.25;  // part of stolen time that must show as the thread being off it
constexpr double kLongestSlice = 30e6;           // ns; steps spared for less are amid an episode
constexpr size_t kShortestEpisode = 5;           // steps
constexpr double kSmallEpisode = 0.125;          // one below this part of the usual one is noise
constexpr double kPlainLoss = 50e6;              // ns in a step, which no healthy machine takes
constexpr double kLeastShareIfScattered = 0.05;  // nothing can be done about a little
constexpr double kOthersCores = 0.3;  // other processes use so many, or the job is in its own way
constexpr double kThrottledPart = 1.0 / 3;  // of the wait, as the quota is counted coarsely

// What a host was doing while its device was behind.
constexpr double kPromptDevice = 200'000;  // ns; a host that goes on so soon after it was waiting,
constexpr double kPromptPart = 0.25;       // if that is also little of the time before
constexpr double kLateReading = 1e6;  // ns by which a thread may see a result later than the host,
constexpr double kLatePart = 0.1;     // if that is also little of the wait
constexpr double kPlateauQuantile = 0.9;  // of a queue's depths: how deep it can get
constexpr double kShallowQueue = 0.5;     // of that depth; such a queue holds no launch up
constexpr double kDeepQueue = 0.85;       // and such a one may
constexpr size_t kFewestFree = 3;         // times that a piece ran freely, to know its length
constexpr double kBlocked = 2;            // times that length; a longer one has waited
constexpr size_t kFewestCatchUps = 8;  // to tell whether they end with the device or by themselves
constexpr double kSteadier = 2;        // the end that scatters so much less is the true one
constexpr double kUsualTail = 3;       // times the usual work after a wait
constexpr double kNeverDry = 0.02;     // of the readings; a host that stays ahead is held back,
constexpr double kOwnIfHeld = 0.5;     // and this guess at its own part is wrong by the least
constexpr size_t kLeastQueue = 32;     // readings that a host may get ahead: JAX's limit

// How busy a starved device was.
constexpr double kBusyInPhase = 0.5;  // in a timed phase, with nothing else to go by
constexpr double kBusyPerLag = 4;  // one that ends a quarter of its time behind was busy throughout
constexpr double kBusyEnough = 0.7;  // so busy with no lag at the edges, it was waited for
constexpr int64_t kUtilizationLag = 1'000'000'000;  // ns that the driver averages over

// Replays.
constexpr size_t kStretchPieces = 16'384;  // a long run is replayed in stretches of so many pieces,
constexpr size_t kMostStretches = 16;      // and so many of them stand for all
constexpr double kWholeCell = 0.9;        // a cause of so much exposed time had the hidden time too
constexpr double kNarrowRange = 0.05;     // of a step; kernels could add little to such an answer
constexpr double kLeastHostFactor = 0.1;  // no profiler slows a host more than tenfold
constexpr double kCalibrationSlack = 1.02;  // a window begins with an empty queue
constexpr int kCalibrationRounds = 10;      // of halving, which find that factor to a thousandth

// Kernels.
constexpr int64_t kLaunchLatency = 5'000;   // ns from a launch to its kernel on an idle stream
constexpr int64_t kQueuedGap = 1'000;       // ns between kernels that were queued in time
constexpr int64_t kAtOnce = 25'000;         // ns; what follows so soon was waiting for it
constexpr int64_t kWakeUp = 200'000;        // ns that a host takes to hear that its wait is over
constexpr size_t kLaunchQueue = 1024;       // entries, after which a launch blocks
constexpr size_t kLongQueue = 256;          // some work takes several entries
constexpr double kBlockedLaunch = 3;        // times the usual length of that call
constexpr double kDriverShare = 0.1;        // of the launches, for a thread to be part of the loop
constexpr int64_t kDispatch = 1'000'000;    // ns between launches; more is other work of the host's
constexpr double kLeastKernelGain = 0.03;   // of a step, as a few steps say little
constexpr double kLeastInThinned = 0.3;     // of its cost in a step with scopes; less is noise
constexpr double kInAllSampledSteps = 0.9;  // of those with scopes, to stand for thinned ones
constexpr double kInMostSteps = 0.6;        // what a window has in fewer may be rare in the run
constexpr double kPresent = 0.25;           // of its mean, for a step to have it
constexpr int64_t kFirstWithTensorCores = 7;  // compute capability; TF32 came with the next
constexpr double kManyCopies = 10;            // in a step; a batch has fewer tensors
constexpr float kPinnedCopy = 0.5F;           // of a pageable copy's time
constexpr float kCompiledDispatch = 0.5F;     // of the eager time; a graph leaves next to none
constexpr float kTensorCores = 0.3F;          // of an FP32 matrix kernel's time,
constexpr float kTensorCoresAtWorst = 0.6F;   // as small ones are bound by memory
constexpr float kTensorCoresAtBest = 0.125F;

// Steady causes.
// Of a line's time. A smaller rise or stall there must not hide what the line takes in every step.
constexpr double kBlamedAlready = 0.15;
constexpr double kFewestSamples = 8;  // of the line profile, for a line to be named
constexpr double kSamplingDeviations = 2;
constexpr double kLastingPart = 0.2;     // of the steps; a sum of samples may span fewer
constexpr double kLeastLogging = 0.1;    // of a step
constexpr double kLeastSideWork = 0.25;  // more, as nothing but its place says that it is needless
constexpr double kLeastOfSetting = 0.05;
constexpr double kMostSpillover = 2;         // times the cost that is seen
constexpr double kSpillOfCost = 0.3;         // what cold caches may add to any steady cause,
constexpr double kSpillOfRest = 0.4;         // up to this part of the other time
constexpr double kLeastInFaults = 0.3;       // of the CPU time; most programs on a CPU have some
constexpr double kLeastRiseInFaults = 0.12;  // of the loop; healthy programs lose up to a tenth so
constexpr double kRiseWithinNoise = 1.15;    // of a scope, while the loop often waits for a core
constexpr double kFaultsAtLeast = 0.5;       // of the kernel's time, which has other work too
constexpr double kShortestForFaults = 1e9;   // ns, as that time is counted in ticks
constexpr double kPage = 4096;
constexpr double kLeastEvaluation = 0.3;  // of the loop; a validation set is seldom so large
constexpr int64_t kFewestEvaluations = 3;
constexpr double kRarerEvaluation = 0.9;  // is gained by a tenth as many
constexpr double kSignOfActing = 0.02;    // of those steps' time, in an environment or a sampler
constexpr double kLeastStartUp = 0.4;     // of the wall time
constexpr double kLongStartUp = 2e9;      // ns
constexpr double kLongImports = 20e9;     // ns; PyTorch alone takes several seconds
constexpr size_t kRowsWithIterators = 10;
constexpr double kCheapSample = 25'000;  // ns; no file is read or decoded in less
constexpr double kAllCoresBusy = 0.85;
constexpr double kLongestFork = 1e9;  // ns

// Devices.
constexpr double kLeastIdle = 0.2;     // of a step; any loop has some work between its launches
constexpr double kShortestIdle = 2e6;  // ns a step; less may be the framework's own
constexpr double kShortestExposedWait = 500'000;  // ns a step, which any fetch may take
constexpr double kUsualIdle = 1.25;               // times the calm idle time; more comes of stalls
constexpr double kLeastExposedWait = 0.05;        // of a step, for a steady wait for data
constexpr double kLeastDeviceShare = 0.05;        // of a step, or nothing is known to run there
constexpr double kLeastLaunchShare = 0.1;  // of the run, as a profiler or the utilisation is rough
constexpr double kDevicePart = 0.2;        // of a rise in the device's time must show in the step's

constexpr double kMarginOfSharedDevice = 0.6;  // all of its threads mind a busy machine

// A GPU's clock.
constexpr double kOneSample = 10e6;     // ns over which the readings of one sample are spread
constexpr double kUnderLoad = 50;       // per cent of utilisation; an idle GPU's clock says nothing
constexpr size_t kBoostedReadings = 2;  // the first under load may be from before its cap took hold
constexpr double kClockFall = 0.15;     // a power cap moves it by less
constexpr size_t kFewestUnthrottled = 5;  // steps, to know what they take at the full clock
constexpr double kBoundByClock = 0.5;     // the least part of kernels' time; memory sets the rest

// Memory growth, in the lowest level of each segment of the run.
constexpr size_t kSegments = 24;
constexpr size_t kFewestSegments = 5;         // to tell a line from a step
constexpr size_t kFewestStepsForGrowth = 20;  // allocators settle in fewer
constexpr double kLeastGrowth = 8e6;          // bytes; an allocator's arenas come in less
constexpr double kLeastRelativeGrowth = 0.01;
constexpr double kGrowthFit = 0.9;      // correlation with a ramp
constexpr double kBetterFit = 1e-4;     // the earliest start wins a tie
constexpr double kLargestJump = 0.45;   // of the growth; a leak comes in more than two pieces
constexpr double kPausedGrowth = 0.02;  // of the growth; a segment with less is a pause
constexpr double kMostStepsLeft = 1e15;
constexpr double kGrowthForCensus = 0.6;  // of the least, so that two fit in before it is reported
constexpr double kMappedPart = 0.5;  // of the growth; with less, it fills pages that it already had
constexpr double kLeastFragmented = 100e6;  // bytes that malloc keeps; any heap settles with fewer
constexpr double kHolderPart = 0.3;         // of the growth, for a holder to be named
constexpr double kMostOverCounted = 1.2;    // times the growth; more is an error of sampling
constexpr double kOtherHolder = 0.2;        // of the largest one's growth
constexpr double kLeastUncollected = 0.5;   // new objects a step, while the collector is off
constexpr double kWholeEntries = 0.02;      // from a whole number a step, for that loop to add them
constexpr size_t kFewestOverall = 3;        // readings of the cgroup's or the machine's memory
constexpr double kLeastWorkerGrowth = 32e6;  // bytes; workers settle with less
constexpr double kLeastCopied = 60e6;  // by each worker; Python and PyTorch alone copy up to half
constexpr double kMostOfPeak = 0.9;    // the copying is measured until it gets so far

// Hangs and deaths.
constexpr double kShortestHang = 3e9;              // ns
constexpr double kShortestHangWithNoSteps = 60e9;  // start-up takes long
constexpr double kFullSharedMemory = 0.75;         // of /dev/shm; the next batch may not fit
constexpr double kHangInSteps = 10;
constexpr double kHangInLongestSteps = 2;      // a checkpoint may take longer than the last did
constexpr int64_t kUnwinding = 1'000'000'000;  // ns from an exception's step to the process's end
constexpr int64_t kSlowUnwinding = 30'000'000'000;  // the same, until a launcher kills it
constexpr int64_t kDefaultIntervalMs = 250;         // of the writer, for a capture that has none
constexpr int64_t kLongestIntervalMs = 3'600'000;
constexpr size_t kMostStuck = 4096;        // collectives, as each is set against all the others
constexpr int64_t kMostMembers = 1 << 20;  // of a group; more come of damage
constexpr size_t kLastChunks = 64;         // are read for the collectives of a rank's last step

// Stragglers. A round lasts from one meeting of the ranks to the next.
constexpr size_t kFewestRounds = 5;
constexpr size_t kFewestTracedRounds = 2;  // a trace seldom has five steps
constexpr size_t kMostSuspects = 4;        // each is read again in full
constexpr double kLeastLead = 0.03;        // of a round; even ranks differ by less
constexpr double kLeastBurden = 0.06;      // of a round, in one scope, as it is the largest of many
constexpr double kLeastLateSpike = 0.08;   // of a round, as the last of many is always a bit late
constexpr double kAlikeRank = 0.6;         // of the suspect's lead, for another to be named with it
constexpr double kOtherCause = 4;          // times the burden; a longer delay is something else
constexpr size_t kLateParts = 8;  // a steady straggler is late in each eighth of the run but one,
constexpr double kSparedPart = 0.25;     // by this part of its usual lead,
constexpr double kLateRounds = 0.6;      // and in this part of all rounds
constexpr double kFixedAmongMany = 0.6;  // of the lateness, for one rank to be the culprit
constexpr double kFixedAmongTwo = 0.75;  // chance gives each of two a half
constexpr double kWithinWait = 1.2;      // times the usual wait for it, which varies
constexpr double kSameSteps = 0.5;       // part of a finding's steps that a straggler lists too
constexpr double kPaceSetter = 0.05;     // of a step; smaller scopes are too noisy to show speed
constexpr double kLargerWork = 1.03;     // times the peer's
constexpr double kEarlierStep = 1.25;  // times as much excess, for the step before to be the cause
constexpr double kCrowded =
    0.1;  // of the peer's time in the run queue: the scheduler picks the last

// How much of a straggler's delay a cause must account for. They are tried in this order.
constexpr double kThrottlingExplains = 0.5;
constexpr double kScopeExplains = 0.4;
constexpr double kWorkExplains = 0.5;
constexpr double kRunQueueExplains = 0.4;
constexpr double kComputeExplains = 0.5;
constexpr double kCoreExplains = 0.25;  // the reference work minds a slow core less than most code

// What a straggler must reach. The more easily noise makes up its cause, the higher the bar: the
// cores of a shared host differ by a third for seconds on end.
struct Bar {
  double lead;  // of a round, in the steps that it lists; the highest that applies
  double lead_on_one_host;
  double lead_if_crowded;
  double share;  // of the run
  double share_if_rotating;
  double share_if_rotating_and_crowded;
};
constexpr Bar kBarOfKnownCause{kLeastLead, 0, 0, kLeastShare, kLeastShare, kLeastShare};
constexpr Bar kBarOfContention{0.15, 0, 0.6, 0.1, 1, 1};
constexpr Bar kBarOfCompute{0.04, 0, 0.15, 0.02, 0.1, 0.3};
constexpr Bar kBarOfComputeEpisode{0.04, 0.15, 0.15, 0.02, 0.1, 0.3};
constexpr Bar kBarOfComputeSpikes{0.04, 0, 0.15, 0.03, 0.1, 0.3};
constexpr Bar kBarOfSlowCore{0.05, 0.5, 0, 0.05, 1, 1};
constexpr Bar kBarOfUnexplained{0.05, 0.35, 0.4, 0.05, 0.15, 0.4};

}  // namespace stepscope::limit
