from tests.rig.profiles import ANDROID, PROFILES
from workbench.device.protocol import Command
from workbench.device.telemetry import sample

THERMAL_SERVICE = """Thermal Status: 2
Cached temperatures:
\tTemperature{mValue=88.0, mType=0, mName=CPU0, mStatus=0}
Current temperatures from HAL:
\tTemperature{mValue=52.5, mType=0, mName=CPU0, mStatus=0}
\tTemperature{mValue=99.0, mType=8, mName=charge, mStatus=0}
\tTemperature{mValue=-273.0, mType=-1, mName=gpu0, mStatus=0}
"""


def zones(*readings):
    files = {}
    for number, (kind, temperature) in enumerate(readings, 1):
        folder = f"/sys/class/thermal/thermal_zone{number}"
        files |= {f"{folder}/type": kind, f"{folder}/temp": str(temperature)}
    return files


def test_a_phone(rig):
    files = zones(("nspss-0", 47800), ("cpu-hw-trip-0", 95000), ("modem", 60000), ("gpuss-0", -273000)) | {
        "/sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq": "960000",
        "/sys/devices/system/cpu/cpu7/cpufreq/scaling_cur_freq": "2841600",
        "/sys/class/kgsl/kgsl-3d0/gpuclk": "680000000",
    }
    device = rig(PROFILES["sm8750"].plus(files=files)).devices[0]
    with device.start(Command(("sleep", "30"))) as process:
        now = sample(device, process.pid)
    assert (now.temperature, now.sensor, now.throttled) == (47.8, "nspss-0", False)
    assert (now.cpu_mhz, now.gpu_mhz, now.battery_percent) == (2841, 680, 81)
    assert now.memory_total == 11 << 30
    assert 0 < now.rss <= now.peak_rss


def test_without_sysfs_the_hals_current_readings_are_used(rig):
    commands = {"dumpsys thermalservice": THERMAL_SERVICE, "dumpsys battery": "  present: false\n  level: 0\n"}
    now = sample(rig(ANDROID.plus(commands=commands)).devices[0])
    assert (now.temperature, now.throttled, now.battery_percent) == (52.5, True, None)


def test_what_a_board_does_not_say_is_none(rig):
    now = sample(rig("linux-board").devices[0], pid=999_999)
    assert (now.temperature, now.throttled, now.cpu_mhz, now.rss) == (None, None, None, None)
    assert now.memory_available


def test_a_gpu_clock_that_is_denied_is_asked_for_once(rig):
    clock = "/sys/class/kgsl/kgsl-3d0/gpuclk"
    device = rig(PROFILES["sm8750"].plus(files={clock: "680000000"}, denied=(clock,))).devices[0]
    assert sample(device).gpu_mhz is None
    device.journal.clear()
    assert sample(device).temperature
    assert not any("gpuclk" in line for line in device.journal)
