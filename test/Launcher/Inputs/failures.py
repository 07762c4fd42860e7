"""Usage: failures.py mpi|nccl FOLDER. Makes jobs fail, and prints what each says.

Every job must end with status 1 or be killed, and leave no process and no file.
Ranks of MPI run under mpirun; those of NCCL are started here, as torchrun would.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tensor_files

BACKEND, FOLDER = sys.argv[1], Path(sys.argv[2])
SOURCE = Path(__file__).with_name("spin.mlir")


def find_processes(*variables):
    """The live processes whose environment has all of `variables`."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            if set(variables) <= set(path.read_text(errors="replace").split("\0")):
                found.append(int(path.parent.name))
        except OSError:
            continue
    return found


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def get_user_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) / os.sysconf("SC_CLK_TCK")


class Job:
    def __init__(self):
        self.name = uuid.uuid4().hex
        self.folder = Path(tempfile.mkdtemp(dir=FOLDER))
        self.processes = []

    def launch(self, program="a", inputs="calm", timeout=60, saves=True):
        flags = [f"--inputs={FOLDER / inputs}", f"--timeout={timeout}", f"--backend={BACKEND}"]
        outputs = ["--output=out", "--timeline=timeline", *["--save=checkpoint"] * saves]
        return ["mw-launch", FOLDER / program, *flags, *outputs]

    def start(self, command, **variables):
        variables = os.environ | variables | {"TEST_JOB": self.name}
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        place = {"cwd": self.folder, "env": variables, "start_new_session": True}
        self.processes.append(subprocess.Popen(command, **place, **streams))

    def start_ranks(self, *commands):
        """A rank whose command is None never arrives."""
        if BACKEND == "mpi":
            parts = [[":", "-n", "1", *(command or ["sleep", "100"])] for command in commands]
            self.start(["mpirun", "--quiet", *[word for part in parts for word in part][1:]])
            return
        shared = dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], str(len(commands)))
        for rank, command in enumerate(commands):
            if command:
                self.start(command, RANK=str(rank), TORCHELASTIC_RUN_ID=self.name, **shared)

    def find_spinning_rank(self):
        rank = "OMPI_COMM_WORLD_RANK=1" if BACKEND == "mpi" else "RANK=1"
        wait_for(lambda: find_processes(f"TEST_JOB={self.name}", rank))
        (pid,) = find_processes(f"TEST_JOB={self.name}", rank)
        wait_for(lambda: get_user_seconds(pid) > 0.5)
        return pid

    def finish(self):
        try:
            said = [process.communicate(timeout=60)[0] for process in self.processes]
            wait_for(lambda: not find_processes(f"TEST_JOB={self.name}"))
        finally:
            for pid in find_processes(f"TEST_JOB={self.name}"):
                os.kill(pid, signal.SIGKILL)
        statuses = [process.returncode for process in self.processes]
        assert set(statuses) <= {1, -signal.SIGKILL, 128 + signal.SIGKILL}, (statuses, said)
        assert not list(self.folder.iterdir()), "a file is left"
        return said[0]


def dies(job):
    job.start_ranks(*[job.launch(inputs="spinning")] * 2)
    os.kill(job.find_spinning_rank(), signal.SIGKILL)


def stalls(job):
    job.start_ranks(*[job.launch(inputs="spinning", timeout=5)] * 2)


def never_arrives(job):
    job.start_ranks(job.launch(timeout=2), None)


def wrong_count(job):
    job.start_ranks(*[job.launch()] * 3)


def other_program(job):
    job.start_ranks(job.launch(), job.launch(program="b"))


def missing_input(job):
    job.start_ranks(job.launch(), job.launch(inputs="absent"))


def interrupted(job):
    job.start(job.launch(inputs="spinning"))
    job.find_spinning_rank()
    # The whole group, as a terminal or `timeout` does.
    os.killpg(job.processes[0].pid, signal.SIGTERM)


def launcher_is_killed(job):
    # Nobody may be left to remove an unfinished checkpoint.
    job.start(job.launch(inputs="spinning", saves=False))
    job.find_spinning_rank()
    job.processes[0].kill()


def run(scenario):
    job = Job()
    try:
        scenario(job)
    finally:
        said = job.finish()
    return f"== {scenario.__name__}\n{said}"


def main():
    target = "--target=cuda" if BACKEND == "nccl" else "--target=cpu"
    (FOLDER / "other.mlir").write_text(SOURCE.read_text().replace("reduce sum", "reduce product"))
    for name, source in {"a": SOURCE, "b": FOLDER / "other.mlir"}.items():
        subprocess.run(
            ["mw-run", source, target, "--no-verify", "--emit", FOLDER / name], check=True
        )
    for name, spins in {"calm": 0, "spinning": 1}.items():
        tensor_files.write(FOLDER / name, {"t": ("F32", [], [1]), "spins": ("I64", [], [spins])})

    scenarios = [stalls, never_arrives, wrong_count, other_program, missing_input, dies]
    # Mostly they wait.
    with ThreadPoolExecutor(2) as pool:
        print(*pool.map(run, [*scenarios, interrupted, launcher_is_killed]), sep="")


if __name__ == "__main__":
    main()
