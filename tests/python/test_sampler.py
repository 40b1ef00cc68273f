import ctypes.util

import pytest

import stepscope as ss
from support import PRELUDE, command, rows, samples, strict_json, unavailable, with_doubles

WAITING = (
    PRELUDE
    + """
import ctypes
def until(name, count=1):
    while ss.flush() and ss.open("run").samples()["name"].to_pylist().count(name) < count:
        time.sleep(0.02)
"""
)
SMALL = "GPU-aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"
MIG = "MIG-dddddddd-dddd-dddd-dddd-dddddddddddd"


@pytest.fixture
def sampled(programs, path):
    def run(source="ss.start('run'); ss.stop()", **environment):
        environment = with_doubles(STEPSCOPE_SAMPLE_MS=20) | environment
        assert programs.run(source, prelude=WAITING, **environment).stderr == ""
        return samples(path)

    return run


def gpu(found):
    return {name: values[-1] for name, values in found.items() if name.startswith("gpu")}


def doctor(**environment):
    result = command("doctor", "--json", **environment)
    assert (result.returncode, result.stderr) == (0, "")
    checks = strict_json(result.stdout)["checks"]
    return {check["name"]: (check["available"], check["detail"]) for check in checks}


def test_the_host_is_sampled_while_another_thread_holds_the_gil(sampled, path):
    found = sampled("""
        ss.start("run")
        with ss.step():
            ctypes.PyDLL(None).usleep(1_500_000)  # which keeps the GIL
        until("machine_cpu_percent", 3)
    """)
    assert not gpu(found)
    inside = rows(ss.open(path).samples(steps=0), "name")
    assert inside.count("process_cpu_percent") > 2
    assert 0 < inside.count("process_rss_bytes") < len(found["process_rss_bytes"])
    (step,) = ss.open(path).steps().to_pylist()
    assert step["process_rss_bytes"] == pytest.approx(step["rss_bytes"], rel=0.1)
    assert isinstance(step["process_cpu_percent"], float)
    for name in ("machine_cpu_percent", "machine_steal_percent"):
        assert all(0 <= value <= 100 for value in found[name])
    for name in ("machine_disk_read", "network_sent"):
        assert min(found[f"{name}_bytes_per_second"]) >= 0
    # One file may be read and not yet counted as ours. All the samples read far more.
    assert step["read_bytes"] < 8192, "the sampler's own reading is not the program's"


def test_not_a_byte_that_the_sampler_has_read_is_the_programs(sampled, path):
    sampled("""
        ss.start("run")
        for _ in range(9):
            with ss.step():
                time.sleep(0.25)
    """)
    counts = sorted(n for n in rows(ss.open(path).steps(), "read_bytes") if n is not None)
    assert counts[(len(counts) - 1) // 2] == 0, counts  # a step may end amid a read


def test_it_is_on_by_default_and_can_be_switched_off(programs, tmp_path):
    source = "ss.start(os.environ['RUN'])"
    programs.run(source, RUN="default")
    assert "process_rss_bytes" in samples(tmp_path / "default")
    programs.run(source, RUN="off", STEPSCOPE_SAMPLE_MS=0)
    assert samples(tmp_path / "off") == {}
    result = programs.run(source, RUN="bad", STEPSCOPE_SAMPLE_MS="fast", status=1)
    assert "STEPSCOPE_SAMPLE_MS must be a whole number from 0" in result.stderr


def test_a_workers_samples_are_not_taken_for_the_steps(sampled, path):
    sampled("""
        import warnings
        warnings.filterwarnings("ignore", ".*multi-threaded")  # test_children.py checks that
        ss.start("run")
        with ss.step():
            if os.fork() == 0:
                ballast = b"x" * 400_000_000
                ss.event("begun")
                os._exit(0)
            os.wait()
    """)
    run = ss.open(path)
    main, worker = (process["pid"] for process in run.info()["processes"])
    readings = rows(run.samples(), "pid", "name", "value")
    assert {name.partition("_")[0] for pid, name, _ in readings if pid == worker} == {"process"}
    assert max(v for pid, name, v in readings if name == "process_rss_bytes" and pid != main) > 4e8
    assert (rows(run.steps(), "process_rss_bytes")[0] or 0) < 3e8


def test_the_gpu_is_the_one_that_has_a_context(sampled, path):
    source = """
        ss.start("run")
        ctypes.CDLL("libcuda.so.1").double_use_device(1)
        with ss.step():
            until("gpu1_pcie_received_bytes_per_second")
            until("gpu1_energy_joules")
    """
    found = sampled(source, CUDA_VISIBLE_DEVICES="2,1", DOUBLE_CUDA_GPUS="cb")
    expected = {
        "gpu1_utilization_percent": 20,
        "gpu1_memory_activity_percent": 2,
        "gpu1_memory_used_bytes": 2e9,
        "gpu1_memory_total_bytes": 80e9,
        "gpu1_power_watts": 201,
        "gpu1_energy_joules": 2.5,
        "gpu1_temperature_celsius": 62,
        "gpu1_sm_clock_mhz": 1980,
        "gpu1_memory_clock_mhz": 2619,
        "gpu1_throttle_reasons": 4,
        "gpu1_throttled": 1,
        "gpu1_pcie_sent_bytes_per_second": 1024,
        "gpu1_pcie_received_bytes_per_second": 2048,
    }
    assert gpu(found) == expected
    assert rows(ss.open(path).steps(), "gpu1_power_watts") == [201]
    text = " ".join(command("report", path).stdout.split())
    assert "gpu1 Double: 20% busy, 2.00 GB of 80.0 GB at most, 201 W" in text
    exported = command("export", path, "--format", "prometheus", "-o", "-").stdout
    assert 'name="gpu1_power_watts",unit="W"} 201' in exported


@pytest.mark.parametrize(
    ("environment", "gigabytes"),
    [
        ({"CUDA_VISIBLE_DEVICES": "1"}, 2),
        ({"CUDA_VISIBLE_DEVICES": "1,-1,0"}, 2),
        ({"CUDA_VISIBLE_DEVICES": SMALL}, 1),
        ({"CUDA_VISIBLE_DEVICES": "GPU-bb"}, 2),
        ({"CUDA_VISIBLE_DEVICES": MIG}, 4),
        ({"CUDA_VISIBLE_DEVICES": "MIG-d"}, 4),
        (
            {
                "CUDA_VISIBLE_DEVICES": "1",
                "DOUBLE_NVML": "mixed",
                "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
            },
            2,
        ),
        ({"CUDA_VISIBLE_DEVICES": "1", "DOUBLE_NVML": "mixed"}, None),
        ({"CUDA_VISIBLE_DEVICES": "GPU-"}, None),
        ({"CUDA_VISIBLE_DEVICES": "7"}, None),
        ({"CUDA_VISIBLE_DEVICES": "0,1"}, None),
        ({"CUDA_VISIBLE_DEVICES": ""}, None),
        ({}, None),
    ],
)
def test_before_cuda_starts_only_an_unambiguous_choice_is_read(sampled, environment, gigabytes):
    used = gpu(sampled(**environment)).get("gpu0_memory_used_bytes")
    assert used == (gigabytes and gigabytes * 1e9)


def test_a_guess_that_proves_wrong_leaves_no_readings(sampled, path):
    source = """
        ss.start("run")
        until("gpu0_throttled")
        ctypes.CDLL("libcuda.so.1").double_use_device(0)
        ss.stop()
    """
    found = sampled(source, CUDA_VISIBLE_DEVICES="0", DOUBLE_CUDA_GPUS="b")
    assert set(found["gpu0_memory_used_bytes"]) == {2e9}


def test_the_first_readings_of_the_right_gpu_are_kept_however_soon_they_come(programs, tmp_path):
    source = """
        for trial in range(30):
            if os.fork() == 0:
                cuda = ctypes.CDLL("libcuda.so.1")
                ss.start(f"run{trial}")
                time.sleep(0.05)
                cuda.double_use_device(0)
                ss.stop()
                os._exit(0)
            os.wait()
    """
    environment = with_doubles(
        STEPSCOPE_SAMPLE_MS=20, CUDA_VISIBLE_DEVICES="0", DOUBLE_CUDA_GPUS="b"
    )
    programs.run(source, prelude=WAITING, **environment)
    for trial in range(30):
        assert set(samples(tmp_path / f"run{trial}")["gpu0_memory_used_bytes"]) == {2e9}


def test_a_mig_instance_has_its_own_memory_and_its_boards_power(sampled, path):
    source = (
        "ctypes.CDLL('libcuda.so.1').double_use_device(0); ss.start('run')\nuntil('gpu0_throttled')"
    )
    found = gpu(sampled(source, DOUBLE_CUDA_GPUS="d"))
    assert (found["gpu0_memory_used_bytes"], found["gpu0_power_watts"]) == (4e9, 301.5)
    assert "gpu0_utilization_percent" not in found
    assert "MIG" in unavailable(path)["gpu0_utilization"]


def test_an_old_driver_and_an_unsupported_metric(sampled, path):
    environment = {"CUDA_VISIBLE_DEVICES": "0", "DOUBLE_NVML": "old,no-power"}
    found = gpu(sampled(**environment))
    assert found["gpu0_memory_used_bytes"] == 1e9 + 500
    assert (found["gpu0_throttle_reasons"], found["gpu0_throttled"]) == (1, 0)
    assert "gpu0_power_watts" not in found
    why = "this GPU does not report it"
    assert unavailable(path)["gpu0_power_watts"] == why
    assert doctor(**with_doubles(**environment))["gpu0_power_watts"] == (False, why)


def test_a_source_is_read_less_often_only_if_it_stays_dear(sampled):
    found = sampled(
        """
        ss.start("run")
        until("process_rss_bytes", 40)
        """,
        CUDA_VISIBLE_DEVICES=0,
        DOUBLE_NVML="slow-start dear-energy",
    )
    assert len(found["gpu0_utilization_percent"]) > 20
    assert len(found["gpu0_energy_joules"]) < 5


def test_a_gpu_lost_in_mid_run(sampled, path, tmp_path):
    environment = {"CUDA_VISIBLE_DEVICES": "0", "DOUBLE_LOST": str(tmp_path / "lost")}
    source = """
        ss.start("run")
        until("gpu0_throttled")
        open("lost", "w").close()
        while "gpu0" not in ss.open("run").info()["processes"][0]["unavailable"]:
            time.sleep(0.02)
        with ss.step():
            time.sleep(0.3)
    """
    assert set(sampled(source, **environment)["gpu0_utilization_percent"]) == {10}
    assert rows(ss.open(path).steps(), "gpu0_utilization_percent") == [None]
    assert "the GPU is lost" in command("report", path).stdout
    available, why = doctor(**with_doubles(**environment))["gpu0"]
    assert not available
    assert "the GPU is lost" in why


def test_a_driver_that_hangs_holds_up_neither_fork_nor_exit(sampled, path):
    source = """
        ss.start("run")
        until("process_rss_bytes")
        time.sleep(0.2)
        if os.fork() == 0:
            ss.event("child")
            os._exit(0)
        assert os.wait()[1] == 0
    """
    environment = {"CUDA_VISIBLE_DEVICES": "0", "DOUBLE_NVML": "hang", "PYTHONWARNINGS": "ignore"}
    assert not gpu(sampled(source, **environment))
    assert rows(ss.open(path).events(), "name") == ["child"]


def test_nvml_is_shut_down_as_often_as_it_was_initialised(sampled):
    source = """
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        nvml.nvmlInit_v2()
        for _ in range(3):
            with ss.start("run"):
                pass
        assert nvml.double_nvml_users() == 1
    """
    assert len(sampled(source, CUDA_VISIBLE_DEVICES="0")["gpu0_throttled"]) >= 3


def test_a_stub_driver(sampled, path):
    environment = {"CUDA_VISIBLE_DEVICES": "0", "DOUBLE_NVML": "stub", "DOUBLE_STUB": "1"}
    assert not gpu(sampled(**environment))
    assert "stub" in unavailable(path)["nvml"]
    checks = doctor(**with_doubles(**environment))
    for name in ("nvml", "device_time"):
        assert not checks[name][0]
        assert "stub" in checks[name][1]


@pytest.mark.skipif(
    ctypes.util.find_library("cuda") is not None, reason="this machine has a driver"
)
def test_no_driver(sampled, path):
    assert not gpu(sampled(LD_LIBRARY_PATH="", CUDA_VISIBLE_DEVICES="0"))
    assert unavailable(path)["nvml"].startswith("no NVIDIA driver")
    checks = doctor()
    for name in ("nvml", "device_time"):
        assert not checks[name][0]
        assert checks[name][1].startswith("no NVIDIA driver")


def test_doctor_names_the_clock_the_journal_and_each_probe(journals):
    checks = doctor(**with_doubles(STEPSCOPE_CLOCK="monotonic"))
    assert checks["journal"] == (True, str(journals))
    assert not list(journals.iterdir())
    assert "STEPSCOPE_CLOCK" in checks["clock"][1]
    assert checks["device_time"] == (True, "CUDA 13.0 driver")
    assert SMALL in checks["gpu0"][1]
    assert "machine_steal_percent" in checks["machine_cpu"][1]
    assert checks["gpu2_memory"] == (False, "this user may not read it")

    text = command("doctor", STEPSCOPE_JOURNAL="/no/such/place", STEPSCOPE_BUFFER_MB="x").stdout
    missing = text.partition("Not available")[2]
    assert "journal: /no/such/place: No such file" in missing
    assert "STEPSCOPE_BUFFER_MB must be" in missing
    assert max(map(len, text.splitlines())) <= 80
