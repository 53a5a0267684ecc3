"""A made-up logcat: a busy phone's noise, about 140 bytes a line, with one failed QNN start near the end."""

import random

TAGS = [
    *("ActivityManager", "WindowManager", "SurfaceFlinger", "PackageManager", "WifiService", "AudioFlinger"),
    *("ConnectivityService", "InputDispatcher", "BatteryService", "CameraService", "bt_stack", "netd", "vold"),
    *(f"Vendor{name}{part}" for name in ("Radio", "Sensor", "Display", "Power") for part in range(12)),
]
WORDS = [
    *("start", "stop", "update", "request", "state", "changed", "for", "user", "package", "window", "focus"),
    *("received", "sent", "buffer", "queue", "timeout", "failed", "error", "retry", "network", "interface"),
    *("battery", "level", "display", "frame", "session", "client", "callback", "com.example.mail"),
    *("com.android.systemui", "/data/user/0/cache", "id=%d", "uid=%d", "%dms", "0x%08x", "[%d,12]"),
]
HEALTHY = (
    "I llama-cli: vendor/qcom/proprietary/adsprpc/src/fastrpc_apps_user.c:1724: remote_handle64_open: "
    "Successfully opened handle 0x{:x} for file:///libggml-htp-v75.so on domain 3"
)
FAILURE = (
    "E powerserve-run: vendor/qcom/proprietary/adsprpc/src/fastrpc_apps_user.c:1310: Error 0x80000406: "
    "remote_handle_open_domain: dynamic loading failed for file:///libQnnHtpV68Skel.so on domain 3 "
    "(dlerror cannot open libc++.so.1)",
    "E QnnDsp  : QnnDsp <E> DspTransport.openSession qnn_open failed, 0x80000406",
    "E QnnDsp  : QnnDsp <E> Failed to load skel, error: 1002",
)
_CHUNK_LINES = 2000


def _bodies(chance, count):
    """All of a line but its time. One in two hundred is about the NPU."""
    pids = {tag: chance.randrange(400, 30000) for tag in TAGS}
    for _ in range(count):
        tag, level = chance.choice(TAGS), chance.choices("VDIWE", (10, 35, 43, 9, 3))[0]
        words = (word % chance.randrange(99999) if "%" in word else word for word in chance.choices(WORDS, k=11))
        rest = f"{level} {tag:8}: {' '.join(words)}"
        if chance.random() < 0.005:
            rest = HEALTHY.format(chance.getrandbits(32))
        yield f"{pids[tag]:5} {pids[tag] + chance.randrange(20):5} {rest}"


def chunks(lines):
    """Exactly that many lines, the same each time."""
    chance = random.Random(0)
    bodies = list(_bodies(chance, min(lines, 50_000)))
    failure_at = max(0, lines - 100)
    for start in range(0, lines, _CHUNK_LINES):
        minutes, seconds = divmod(start // _CHUNK_LINES * 2, 60)
        clock = f"03-{14 + minutes // 1440} {minutes // 60 % 24:02}:{minutes % 60:02}"
        picked = chance.choices(bodies, k=min(_CHUNK_LINES, lines - start))
        for number, body in enumerate(FAILURE, failure_at - start):
            if 0 <= number < len(picked):
                picked[number] = f"27740 27740 {body}"
        yield "".join(
            f"{clock}:{seconds + index // 1000:02}.{index % 1000:03} {body}\n" for index, body in enumerate(picked)
        ).encode()


def write(path, lines):
    with path.open("wb") as file:
        file.writelines(chunks(lines))
    return path
