//===- Ranks.cpp - A process for each device ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Process/Ranks.h"
#include "Runtime/Cuda/CudaBackend.h"
#include "Runtime/Mpi/MpiBackend.h"
#include "Runtime/Process/PrivateNetwork.h"

#include <cstring>
#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace meshwright;
using namespace meshwright::runtime;
using namespace std::chrono_literals;

/// Other launchers tell too little to place a rank, or even whether there is
/// more than one. So all but their first process refuse to run the whole job.
static Status checkNoOtherLauncher() {
  for (const char *name : {"ALPS_APP_PE", "MV2_COMM_WORLD_RANK", "PALS_RANKID",
                           "PMI_ID", "PMIX_RANK"})
    if (const char *rank = std::getenv(name); rank && std::atoi(rank) > 0)
      return Error{std::string(name) + " says that this process is rank " +
                   rank +
                   " under a launcher that Meshwright does not know; use "
                   "mpirun, srun or torchrun, or give --backend=threads to run "
                   "the whole mesh in each process"};
  return ok();
}

Result<std::optional<Placement>> runtime::findPlacement(Backend backend) {
  if (backend == Backend::Threads)
    return std::optional<Placement>();
  Result<std::optional<Placement>> placement = findPlacement(std::getenv);
  if (!placement)
    return placement;
  if (!*placement) {
    Status status = checkNoOtherLauncher();
    return status ? placement : status.getError();
  }
  Placement &found = **placement;
  // MPICH's launcher names no job, but a host's ranks talk to the same process.
  if (const char *socket = std::getenv("PMI_FD");
      socket && found.launcher == Launcher::Pmi && found.isLocal)
    found.job += " " + std::to_string(getPeerProcess(std::atoi(socket)));
  if (backend == Backend::Nccl || found.launcher == Launcher::OpenMpi ||
      found.launcher == Launcher::Slurm)
    return placement;
  if (found.launcher == Launcher::Unknown || found.size == 1)
    return std::optional<Placement>();
  return Error{
      std::string(found.launcher == Launcher::Pmi
                      ? "PMI_RANK says that the launcher of MPICH, Intel MPI "
                        "or Cray"
                      : "RANK says that torchrun") +
      " has started this process as one of " + std::to_string(found.size) +
      ", but ranks on the CPU need Open MPI's mpirun or srun --mpi=pmix; to "
      "run the whole mesh in each process, give --backend=threads"};
}

Status runtime::checkBackend(Backend backend, int64_t numLocalRanks,
                             const RankOptions &options) {
  if (backend == Backend::Nccl)
    return checkCuda(options.shareGpu ? 1 : numLocalRanks);
  return backend == Backend::Mpi ? checkMpi() : ok();
}

void runtime::runRank(Backend backend, const Placement &placement,
                      const Job &job, const RankOptions &options,
                      const DeviceProgram &program) {
  assert(backend != Backend::Threads && "threads are no processes");
  Cluster cluster(placement, job, options.timeout);
  auto runOrFail = [&](Device &device) {
    if (Status status = program(device); !status)
      device.failRun(status.getError().message);
  };
  if (backend == Backend::Mpi)
    runOnMpi(cluster, options, runOrFail);
  else
    runOnCuda(cluster, options, options.shareGpu, runOrFail);
  cluster.leave();
}

//===----------------------------------------------------------------------===//
// Starting ranks on this host
//===----------------------------------------------------------------------===//

using Variables = std::map<std::string, std::string>;

namespace {
/// Processes that never outlive this object or this process.
class Children {
public:
  struct Options {
    /// What they get if this process is killed.
    int deathSignal;
    /// Whether signals to this process's group pass them by.
    bool isApart = false;
    /// Whether each gets a network of its own.
    bool hasPrivateNetwork = false;
  };

  explicit Children(Options options) : options(options) {}
  ~Children() {
    sendSignal(SIGKILL);
    for (const auto &[pid, name] : running)
      waitpid(pid, nullptr, 0);
  }

  /// `variables` replace those of this process.
  Status start(const std::string &name, std::vector<std::string> command,
               const Variables &variables);
  /// Once one has failed, gives the others some time to follow.
  Status wait();

private:
  void sendSignal(int number) {
    for (const auto &[pid, name] : running)
      kill(pid, number);
  }

  Options options;
  StopSignals signals;
  std::map<pid_t, std::string> running;
};
} // namespace

static std::vector<char *> getPointers(std::vector<std::string> &strings) {
  std::vector<char *> pointers;
  for (std::string &text : strings)
    pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

Status Children::start(const std::string &name,
                       std::vector<std::string> command,
                       const Variables &variables) {
  std::vector<std::string> entries;
  for (const auto &[key, value] : variables)
    entries.push_back(key + "=" + value);
  for (char **entry = environ; *entry; ++entry)
    if (!variables.contains({*entry, std::strcspn(*entry, "=")}))
      entries.emplace_back(*entry);
  std::vector<char *> arguments = getPointers(command);
  std::vector<char *> environment = getPointers(entries);

  // The pipe closes on a successful exec, and otherwise brings the reason.
  int ends[2] = {-1, -1};
  pid_t parent = getpid();
  pid_t pid = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
  if (pid == 0) {
    if (options.isApart) {
      setpgid(0, 0);
      // A terminal may otherwise stop a group in the background that prints.
      std::signal(SIGTTOU, SIG_IGN);
    }
    if ((!options.hasPrivateNetwork || enterPrivateNetwork()) &&
        prctl(PR_SET_PDEATHSIG, options.deathSignal) == 0 &&
        getppid() == parent)
      execvpe(arguments.front(), arguments.data(), environment.data());
    _exit(write(ends[1], &errno, sizeof(errno)) < 0 ? 2 : 1);
  }
  int reason = errno;
  Descriptor input(ends[0]);
  close(ends[1]);
  if (pid > 0)
    running.emplace(pid, name);
  if (pid < 0 || read(input.get(), &reason, sizeof(reason)) > 0)
    return Error{"cannot start " + command.front() + ": " +
                 std::strerror(reason)};
  return ok();
}

Status Children::wait() {
  using Clock = std::chrono::steady_clock;
  std::optional<Error> error;
  Clock::time_point deadline = Clock::time_point::max();
  auto fail = [&](const std::string &message) {
    if (error)
      return;
    error = Error{message};
    deadline = Clock::now() + 10s;
  };
  while (!running.empty() && Clock::now() < deadline) {
    if (int number = signals.getReceived(); number != 0 && !error) {
      fail(std::string("stopped by a signal: ") + strsignal(number));
      sendSignal(SIGTERM);
    }
    std::erase_if(running, [&](const auto &child) {
      int status = 0;
      pid_t ended = waitpid(child.first, &status, WNOHANG);
      if (ended < 0)
        fail("cannot wait for " + child.second + ": " + std::strerror(errno));
      else if (WIFSIGNALED(status))
        fail(child.second +
             " was ended by a signal: " + strsignal(WTERMSIG(status)));
      else if (WEXITSTATUS(status) != 0)
        fail(WEXITSTATUS(status) == EXIT_FAILURE
                 ? ""
                 : child.second + " ended with status " +
                       std::to_string(WEXITSTATUS(status)));
      return ended != 0;
    });
    std::this_thread::sleep_for(5ms);
  }
  return error ? *error : ok();
}

static Status startUnderMpirun(int64_t numRanks,
                               const std::vector<std::string> &command) {
  cpu_set_t cores;
  bool isCrowded = sched_getaffinity(0, sizeof(cores), &cores) != 0 ||
                   numRanks >= CPU_COUNT(&cores);
  // Shared memory and loopback only. A user's own settings stay.
  Variables variables = {
      {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
      {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
      {"OMPI_MCA_plm", "isolated"},
      {"OMPI_MCA_pml", "ob1"},
      {"OMPI_MCA_btl", "self,vader"},
      {"OMPI_MCA_btl_tcp_if_include", "lo"},
      {"OMPI_MCA_oob_tcp_if_include", "lo"},
      // The faster way needs a permission that containers lack.
      {"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
      {"OMPI_MCA_mpi_yield_when_idle", isCrowded ? "1" : "0"}};
  std::erase_if(variables, [](const auto &entry) {
    return std::getenv(entry.first.c_str()) != nullptr;
  });
  // The ranks must not take an outer launcher for theirs.
  variables["RANK"] = "";

  // No setting keeps mpirun itself from listening on every interface. A user
  // who chooses how it starts processes may want other hosts.
  const char *starter = std::getenv("OMPI_MCA_plm");
  bool isLocal = !starter || std::strcmp(starter, "isolated") == 0;
  bool isPrivate = isLocal && canEnterPrivateNetwork();
  std::optional<LoopbackLibrary> library;
  if (isLocal && !isPrivate) {
    Result<LoopbackLibrary> created = LoopbackLibrary::create();
    if (!created)
      return Error{"mpirun would listen on every interface: network "
                   "namespaces are forbidden, and " +
                   created.getError().message +
                   "; to allow that, start mpirun yourself"};
    library = std::move(*created);
    const char *others = std::getenv("LD_PRELOAD");
    variables["LD_PRELOAD"] =
        (others ? std::string(others) + ":" : "") + library->path;
  }

  auto run = [&](std::vector<std::string> words, bool isQuiet) {
    words.insert(words.begin(), {"mpirun", "--oversubscribe", "--bind-to",
                                 "none", "--stdin", "none"});
    // Open MPI 4 and 5 have no flag for this in common.
    variables["OMPI_MCA_orte_execute_quiet"] =
        variables["PRTE_MCA_prte_execute_quiet"] = isQuiet ? "1" : "0";
    // mpirun ends its ranks when it is asked to stop, but leaves them behind if
    // it is asked twice, by the terminal and by this process.
    Children children({.deathSignal = SIGTERM,
                       .isApart = true,
                       .hasPrivateNetwork = isPrivate});
    Status status = children.start("mpirun", words, variables);
    return status ? children.wait() : status;
  };
  std::vector<std::string> words = {"-n", std::to_string(numRanks)};
  words.insert(words.end(), command.begin(), command.end());
  Status status = run(words, /*isQuiet=*/true);
  // When quiet, mpirun hides its own faults too. So let it tell of any.
  if (!status &&
      (status.getError().message.empty() ||
       status.getError().message.starts_with("mpirun ended")) &&
      !run({"-n", "1", "true"}, /*isQuiet=*/false))
    return Error{"mpirun cannot start the ranks; the first on PATH must be a "
                 "working one of Open MPI"};
  return status;
}

Status runtime::startRanks(Backend backend, int64_t numRanks,
                           const std::vector<std::string> &command) {
  if (Status status = checkLocalDeviceCount(numRanks); !status)
    return status;
  if (backend == Backend::Mpi)
    return startUnderMpirun(numRanks, command);

  std::string size = std::to_string(numRanks);
  Variables variables = {{"WORLD_SIZE", size},
                         {"LOCAL_WORLD_SIZE", size},
                         {"MESHWRIGHT_JOB", makeSecret()},
                         {"MESHWRIGHT_SHARES_OUTPUT", "1"}};
  Children children({.deathSignal = SIGKILL});
  for (int64_t rank = 0; rank < numRanks; ++rank) {
    variables["RANK"] = variables["LOCAL_RANK"] = std::to_string(rank);
    if (Status status =
            children.start("rank " + std::to_string(rank), command, variables);
        !status)
      return status;
  }
  return children.wait();
}
