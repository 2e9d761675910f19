"""Several ranks on this machine, started by mpirun."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from checkpoints import edit_config
from safetensors.numpy import load_file, save_file
from serving import CHAT, Server, user, wait_until

# One of each kind of routing: in a latent space, by a table of token ids, and plain.
QUICK = ["kimi-k3.1-pro", "deepseek-v4-flash", "glm-5.2"]
OTHERS = ["kimi-linear", "kimi-k2.6", "kimi-k3", "deepseek-v3.2"]
OTHERS += ["deepseek-v4-pro", "deepseek-v4.1-flash"]
IDS = np.random.default_rng(0).integers(0, 256, 301)  # a chunk of 300, and then a single token
SHARED_MEMORY = ["--mca", "pml", "ob1", "--mca", "btl", "self,vader"]


@pytest.fixture
def mpirun(build):
    """The command line that gives each rank its own arguments."""
    if not shutil.which("mpirun") or not (build / "liblongskim_mpi.so").exists():
        pytest.skip("needs Open MPI")

    def command(*ranks, flags=SHARED_MEMORY):
        line = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", *flags]
        for arguments in ranks:
            line += ["-n", 1, build / "longskim", *arguments, ":"]
        return list(map(str, line[:-1]))

    return command


def run(command, code=0):
    done = subprocess.run(command, capture_output=True, input=b"", timeout=300)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode(errors="replace")
    assert done.returncode == code, done.stderr
    return done


@pytest.fixture
def job(tmp_path):
    """The arguments of `logits`, and a reader of what it wrote."""
    save_file({"input_ids": IDS}, tmp_path / "job-ids")

    class Job:
        def __call__(self, model, *flags):
            files = ["--ids", tmp_path / "job-ids", "--out", tmp_path / "job-out"]
            return ["logits", model, *files, "--chunk=300", "--context=512", *flags]

        def take(self):
            found = load_file(tmp_path / "job-out")["logits"]
            (tmp_path / "job-out").unlink()
            return found.tobytes()

    return Job()


def shares(log):
    sizes = re.search(r"ranks with (.*) of experts", log)[1].split(" + ")
    units = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20}
    return [float(size.split()[0]) * units[size.split()[1]] for size in sizes]


@pytest.mark.parametrize(
    ("preset", "precision", "counts"),
    [(preset, "fast", [2 + i]) for i, preset in enumerate(QUICK)]
    + [
        pytest.param(preset, precision, [1, 2, 3, 4], marks=pytest.mark.slow)
        for preset in QUICK + OTHERS
        for precision in ("fast", "exact")
    ],
)
def test_any_number_of_ranks_gives_the_same_bits(
    mpirun, tiny, logits, job, preset, precision, counts
):
    alone = logits(tiny(preset), IDS, precision).tobytes()
    for count in counts:
        done = run(mpirun(*[job(tiny(preset), "--precision", precision)] * count))
        assert job.take() == alone
        assert done.stderr.count("running on") == 1
        assert count == 1 or (len(shares(done.stderr)) == count and all(shares(done.stderr)))


def test_each_rank_quantises_its_own_experts(mpirun, tiny, logits, job):
    run(mpirun(*[job(tiny("glm-5.2"), "--quantize=int8")] * 2))
    assert job.take() == logits(tiny("glm-5.2"), IDS, "fast", "--quantize=int8").tobytes()


def test_experts_are_shared_out_by_memory(mpirun, tiny, logits, job):
    model = tiny("kimi-linear")
    done = run(
        mpirun(*(job(model, f"--memory={size}", "--threads=1") for size in ("1G", "3G", "12M")))
    )
    first, second, third = shares(done.stderr)
    assert 2.5 < second / first < 3.6 and third < first / 10
    assert job.take() == logits(model, IDS, "fast").tobytes()


def test_ranks_in_network_namespaces_of_their_own(mpirun, tiny, logits, job, tmp_path):
    unshare = ["unshare", "--user", "--map-root-user", "--net", "--mount", "--uts"]
    probe = [*unshare, "ip", "link", "add", "name", "a0", "type", "veth"]
    if not shutil.which("ip") or subprocess.run(probe, capture_output=True).returncode != 0:
        pytest.skip("cannot make network namespaces")
    model, script = tiny("deepseek-v4.1-flash"), Path(__file__).with_name("three_machines.sh")
    flags = ["--mca", "plm_rsh_agent", f"{script} enter", "--mca", "pml", "ob1"]
    flags += ["--mca", "btl", "self,tcp", "--host", "10.0.0.1,10.0.0.2,10.0.0.3"]
    command = mpirun([*job(model)], flags=[*flags, "--map-by", "ppr:1:node"])
    command[command.index("-n") + 1] = "3"
    done = run([*unshare, script, "wire", *command])
    assert job.take() == logits(model, IDS, "fast").tobytes()
    # Far more than MPI's own chatter has crossed each worker's cable.
    carried = [int(line) for line in done.stdout.split()]
    assert len(carried) == 2 and min(carried) > 200_000


def test_run_answers_once_and_as_it_would_alone(mpirun, tiny, longskim):
    arguments = ["run", tiny("deepseek-v4.1-flash"), "ab" * 30, "--max-tokens=12", "--seed=1"]
    arguments += ["--effort=none", "--cache-size=0"]
    # mpirun gives a rank a terminal, on which control characters are masked.
    alone = re.sub(r"[\x00-\x08\x0b-\x1f\x7f]", "?", longskim(*arguments).stdout)
    assert run(mpirun(arguments, arguments)).stdout == alone != ""


def test_bench_times_the_exchange_and_plan_foresees_its_bytes(mpirun, tiny, longskim, tmp_path):
    flags = [tiny("kimi-k3.1-pro"), "--context=1K", "--json"]
    bench = ["bench", *flags, "--memory=4G", "--prefill=0", "--decode=200"]
    row = json.loads(run(mpirun(bench, bench)).stdout)["rows"][0]
    assert row["decode_stages"]["exchange"] > 0
    machine = {"memory": "4G", "machines": 2, "cpu": {"bytes_per_s": 1e9, "float_ops_per_s": 1e9}}
    (tmp_path / "two.json").write_text(json.dumps(machine))
    plan = json.loads(longskim("plan", *flags, "--machine", tmp_path / "two.json").stdout)
    planned = plan["speeds"][0]["exchange_bytes_per_token"]
    assert row["exchange_bytes_per_token"] == pytest.approx(planned, rel=0.2)


def test_ranks_that_differ_are_refused_by_name(mpirun, tiny, job, tuned_kernels, tmp_path):
    model = tiny("kimi-linear")
    changed = Path(shutil.copytree(model, tmp_path / "changed"))
    shard = max(changed.glob("*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-2] + b"\x01\x02")
    cases = [(job(changed), "has other weights")]
    if tuned_kernels != ["reference"]:
        cases.append((job(model, "--kernels=reference"), "has the kernels reference"))
    for arguments, complaint in cases:
        assert re.search(f"rank 1 on .*{complaint}", run(mpirun(job(model), arguments), 2).stderr)


@pytest.mark.slow
def test_other_faults_are_reported_once(mpirun, tiny, job, tmp_path):
    model = tiny("kimi-linear")
    changed = Path(shutil.copytree(model, tmp_path / "changed"))
    edit_config(changed, rms_norm_eps=0.5)
    for first, second, complaint in [
        (job(model), job(changed), "another config.json"),
        (job(model), job(tmp_path / "absent"), "rank 1 on"),
        (job(model), job(model, "--memory=1K"), "rank 1 on"),
        (job(model), ["--version"], "its command runs no model"),
        (job(model, "--bogus"), job(model, "--bogus"), "--bogus"),
        (job(model, "--device=cuda"), job(model, "--device=cuda"), "ranks run on the CPU"),
        (job(tiny("qwen3")), job(tiny("qwen3")), "no routed experts"),
    ]:
        assert run(mpirun(first, second), 2).stderr.count(complaint) == 1
    assert run(mpirun(["--version"], ["--version"])).stdout.count("CPU:") == 1


@pytest.mark.slow
def test_pin_and_verify_run_their_probes_on_ranks(mpirun, tiny, longskim, tmp_path):
    subject = [tiny("kimi-linear"), "--lock", tmp_path / "lock"]
    assert "2 ranks" in run(mpirun(*[["pin", *subject, "--max-tokens=4"]] * 2)).stderr
    longskim("verify", *subject)
    assert run(mpirun(*[["verify", *subject]] * 3)).stdout.count("as pinned") == 1


def test_one_machine_needs_no_mpi(build, tmp_path):
    program = shutil.copy(build / "longskim", tmp_path)
    assert "libmpi" not in run(["ldd", program]).stdout
    run([program, "--version"])
    launched = ["env", "OMPI_COMM_WORLD_SIZE=2", program, "--version"]
    assert "the MPI module did not load" in run(launched, 2).stderr
    tasks = ["env", "SLURM_STEP_NUM_TASKS=2", "SLURM_PROCID=0", program, "--version"]
    assert "srun --mpi=pmix" in run(tasks).stderr


class Ranks(Server):
    def __init__(self, command, log):
        super().__init__(command, log, stdin=subprocess.DEVNULL)
        self.pids = {}
        for children in Path(f"/proc/{self.process.pid}/task").glob("*/children"):
            for pid in children.read_text().split():
                variables = Path(f"/proc/{pid}/environ").read_bytes()
                self.pids[int(re.search(rb"OMPI_COMM_WORLD_RANK=(\d+)", variables)[1])] = int(pid)

    def busy_seconds(self, rank):
        fields = Path(f"/proc/{self.pids[rank]}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def stop(self):
        if self.process.poll() is None:
            for pid in self.pids.values():  # as Slurm does
                os.kill(pid, signal.SIGTERM)
            assert self.process.wait(120) == 0, self.log.read_text()


@pytest.mark.parametrize(
    ("fate", "message"),
    [
        (signal.SIGKILL, "rank 1 with PID"),
        pytest.param(signal.SIGSTOP, "lost rank 1 on", marks=pytest.mark.slow),
    ],
)
def test_a_lost_rank_ends_the_job_and_the_next_resumes(
    mpirun, tiny, servers, tmp_path, fate, message
):
    def start(count):
        serve = ["serve", tiny("kimi-k3.1-pro"), "--port=0", "--cache-dir", tmp_path / "cache"]
        servers.append(Ranks(mpirun(*[serve] * count), tmp_path / f"log{count}"))
        return servers[-1]

    request = {"messages": user("x" * 300), "max_tokens": 4, "seed": 1}
    first = start(3)
    answer = first.call(CHAT, request)
    wait_until(lambda: len(list((tmp_path / "cache").rglob("*.end"))) >= 2)
    before = first.busy_seconds(2)
    time.sleep(1)
    assert first.busy_seconds(2) - before < 0.1  # an idle rank sleeps

    os.kill(first.pids[1], fate)
    waiting = first.send(CHAT, request | {"messages": user("y")})
    assert first.process.wait(60) != 0
    waiting.close()
    assert message in first.log.read_text()

    again = start(2).call(CHAT, request)
    assert again["choices"] == answer["choices"]
    assert again["usage"]["prompt_tokens_details"]["cached_tokens"] >= 300
