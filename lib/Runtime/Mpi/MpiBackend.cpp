//===- MpiBackend.cpp - Devices that are MPI ranks ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Mpi/MpiBackend.h"
#include "Runtime/HostDevice.h"
#include "Runtime/Mpi/Transport.h"

using namespace meshwright;
using namespace meshwright::runtime;

static Result<MpiApi> loadMpi() {
  std::vector<std::string> paths = {"libmpi.so.40", MESHWRIGHT_MPI_LIBRARY};
  // Open MPI 5's mpirun says where its own library is. No other works with it.
  if (const char *folder = std::getenv("OMPI_LIBDIR_LOC"))
    paths.insert(paths.begin(), std::string(folder) + "/" + paths.front());
  // A process that finds no launcher would start a daemon, with an open port.
  setenv("OMPI_MCA_ess_singleton_isolated", "1", /*replace=*/0);
  // Open MPI's plug-ins look for its symbols in the global scope.
  Result<Library> library = Library::open(paths, /*isGlobal=*/true);
  if (!library)
    return Error{"Open MPI is not installed: " + library.getError().message};
  MpiApi api{};
  MESHWRIGHT_MPI_FUNCTIONS(MESHWRIGHT_BIND_IMPORT)
  library->bind(api.world, "ompi_mpi_comm_world");
  library->bind(api.errorsReturn, "ompi_mpi_errors_return");
  library->bind(api.sum, "ompi_mpi_op_sum");
  library->bind(api.product, "ompi_mpi_op_prod");
  library->bind(api.bitwiseOr, "ompi_mpi_op_bor");
  library->bind(api.uint8, "ompi_mpi_uint8_t");
  library->bind(api.uint16, "ompi_mpi_uint16_t");
  library->bind(api.uint32, "ompi_mpi_uint32_t");
  library->bind(api.uint64, "ompi_mpi_uint64_t");
  library->bind(api.float32, "ompi_mpi_float");
  library->bind(api.float64, "ompi_mpi_double");
  if (Status status = library->getStatus(); !status)
    return status.getError();
  return api;
}

const Result<MpiApi> &MpiApi::get() {
  static const Result<MpiApi> api = loadMpi();
  return api;
}

Status runtime::checkMpi() {
  return MpiApi::get() ? ok() : MpiApi::get().getError();
}

namespace {
class MpiDevice final : public HostDevice {
public:
  MpiDevice(Cluster &cluster, MemoryBudget &budget, bool poisonMemory)
      : HostDevice(cluster.getPlacement().rank, cluster.getPlacement().size,
                   "rank", budget, poisonMemory),
        cluster(cluster), transport(*MpiApi::get()) {}

  void failRun(const std::string &message) override { cluster.fail(message); }
  void post(int64_t target, Message message) override {
    cluster.post(target, std::move(message));
  }
  Result<Message> receive(int64_t source,
                          const std::string &activity) override {
    return cluster.receive(source, activity);
  }

private:
  void split(const SplitRequest &request, Communicator &comm) override;
  void execute(const Step &step) override;

  Cluster &cluster;
  MpiTransport transport;
};
} // namespace

void MpiDevice::split(const SplitRequest &request, Communicator &comm) {
  const MpiApi &mpi = *MpiApi::get();
  cluster.beginWait("in " + request.describe());
  MPI_Comm native{};
  int code = mpi.MPI_Comm_split(
      mpi.world, static_cast<int>(comm.members.front()), comm.rank, &native);
  if (Status status = transport.check("MPI_Comm_split", code); !status)
    fail(status.getError().message);
  comm.native = native;
  cluster.endWait();
}

void MpiDevice::execute(const Step &step) {
  cluster.beginWait("in " + describe(step));
  if (Status status = transport.execute(step); !status)
    cluster.fail("rank " + std::to_string(getId()) + ": " + describe(step) +
                     ": " + status.getError().message,
                 /*keepsActivity=*/true);
  cluster.endWait(step.front().site);
}

void runtime::runOnMpi(Cluster &cluster, const LaunchOptions &options,
                       const std::function<void(Device &)> &program) {
  const MpiApi &mpi = *MpiApi::get();
  // MPI_Init cannot say which rank is missing, so it comes second if it can.
  bool joinsFirst = cluster.knowsAddress();
  if (joinsFirst)
    cluster.join();

  cluster.beginWait("in MPI_Init, which needs every rank");
  int provided = 0, rank = -1, size = 0;
  mpi.MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  mpi.MPI_Comm_rank(mpi.world, &rank);
  mpi.MPI_Comm_size(mpi.world, &size);
  const Placement &placement = cluster.getPlacement();
  if (rank != placement.rank || size != placement.size)
    cluster.fail("MPI takes rank " + std::to_string(placement.rank) + " of " +
                 std::to_string(placement.size) + " for rank " +
                 std::to_string(rank) + " of " + std::to_string(size) +
                 "; start it with mpirun, or with srun --mpi=pmix");
  if (!joinsFirst)
    cluster.join([&](Message &message) {
      uint64_t length = message.size();
      mpi.MPI_Bcast(&length, 1, mpi.uint64, 0, mpi.world);
      message.resize(length);
      mpi.MPI_Bcast(message.data(), static_cast<int>(length), mpi.uint8, 0,
                    mpi.world);
    });
  mpi.MPI_Comm_set_errhandler(mpi.world, mpi.errorsReturn);
  cluster.endWait();

  MemoryBudget budget(options);
  MpiDevice device(cluster, budget, options.poisonMemory);
  program(device);
  cluster.beginWait("returned");
  mpi.MPI_Finalize();
}
