"""A simulated device's heat, clocks and memory, which follow the work that it is given."""

import math
import time
from collections.abc import Mapping

from workbench.simulator.profile import Profile

_ZONES = {"cpuss-0": (39.0, 17.0), "gpuss-0": (37.5, 14.0), "nsphvx-0": (37.0, 21.0)}
"""°C at rest, and the rise under load."""
_SECONDS_TO_WARM = 12


class Vitals:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._warmth = 0.0
        self._as_of = self._busy_until = time.monotonic()

    def work(self, seconds: float) -> None:
        self._busy_until = self._catch_up() + seconds

    def files(self, memory_by_pid: Mapping[int, int]) -> dict[str, bytes]:
        now = self._catch_up()
        busy, drift = now < self._busy_until + 0.2, math.sin(now / 3) * 0.4 + math.sin(now * 1.7) * 0.2
        total_kb = self._profile.memory_gb << 20
        available_kb = int(total_kb * (0.62 + drift / 200)) - sum(memory_by_pid.values()) // 1024
        texts: dict[str, object] = {
            "/proc/meminfo": f"MemTotal: {total_kb:14} kB\nMemAvailable: {available_kb:10} kB",
            "/sys/class/kgsl/kgsl-3d0/gpuclk": 680_000_000 if busy else 220_000_000,
        }
        for number, (name, (rest, rise)) in enumerate(_ZONES.items()):
            zone = f"/sys/class/thermal/thermal_zone{number}"
            texts |= {f"{zone}/type": name, f"{zone}/temp": int((rest + rise * self._warmth + drift) * 1000)}
        for number, (khz, _) in enumerate(self._profile.each_core):
            texts[f"/sys/devices/system/cpu/cpu{number}/cpufreq/scaling_cur_freq"] = khz if busy else khz // 3
        for pid, size in memory_by_pid.items():
            texts[f"/proc/{pid}/status"] = f"VmHWM:\t{size // 1024:8} kB\nVmRSS:\t{size // 1024:8} kB"
            texts[f"/proc/{pid}/oom_score_adj"] = 1000
        return {path: f"{text}\n".encode() for path, text in texts.items()}

    def _catch_up(self) -> float:
        now = time.monotonic()
        worked = max(0.0, min(now, self._busy_until) - self._as_of)
        self._warmth = 1 - (1 - self._warmth) * math.exp(-worked / _SECONDS_TO_WARM)
        self._warmth *= math.exp(-max(0.0, now - self._as_of - worked) / (2 * _SECONDS_TO_WARM))
        self._as_of = now
        return now
