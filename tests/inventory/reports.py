"""Made-up output, in the shapes that the tools print."""

import json


def vkjson(version=0x403000, storage="16bitStorageFeatures", name="Adreno (TM) 830"):
    device = {
        "properties": {
            "deviceName": name,
            "apiVersion": float(version),
            "driverVersion": 2150760518.0,
            "deviceType": 1.0,
        },
        storage: {"storageBuffer16BitAccess": 1.0},
        "subgroupProperties": {"subgroupSize": 64.0},
        "maintenance3Properties": {"maxMemoryAllocationSize": "0x0000000040000000"},
        "core12": {"features": {"shaderFloat16": 1.0}, "properties": {"driverName": "Adreno Vulkan Driver"}},
    }
    return json.dumps({"devices": [device], "apiVersion": float(version)}, indent=1)


def probe_dsp(**changes):
    domain = {"unsigned_pd": 1, "vtcm_page": 4 << 20, "vtcm_count": 2, "arch": 0x8C79}
    return json.dumps({"probe": 1} | domain | changes)


PROBE_OPENCL = json.dumps(
    {
        "probe": 1,
        "devices": [
            {"platform": "PoCL", "name": "cpu", "type": 2},
            {"platform": "QUALCOMM", "name": "QUALCOMM Adreno(TM)", "version": "OpenCL 3.0 Adreno(TM) 730", "type": 4},
        ],
    }
)

CLINFO = """\
Number of platforms                               1
  Platform Name                                   QUALCOMM Snapdragon(TM)
Number of devices                                 1
  Device Name                                     QUALCOMM Adreno(TM)
  Device Version                                  OpenCL 2.0 Adreno(TM) 640
  Device OpenCL C Version                         OpenCL C 2.0 Adreno(TM) 640
  Device Type                                     GPU
  Max memory allocation                           268435456 (256MiB)
  Device Extensions                               cl_khr_fp16 cl_qcom_subgroup_shuffle

NULL platform behavior
    Device Name                                   Counted twice
"""

VULKANINFO_SUMMARY = """\
Vulkan Instance Version: 1.3.280

Devices:
========
GPU0:
\tapiVersion         = 1.3.274
\tdeviceType         = PHYSICAL_DEVICE_TYPE_CPU
\tdeviceName         = llvmpipe (LLVM 17.0.6, 128 bits)
GPU1:
\tapiVersion         = 4206866 (1.3.274)
\tdriverVersion      = 100663301 (0x6000005)
\tdeviceType         = PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU
\tdeviceName         = Turnip Adreno (TM) 643
\tdriverName         = turnip Mesa driver
"""

LLAMA_CLVK = """\
ggml_opencl: selected platform: 'clvk'
ggml_opencl: device: 'Turnip Adreno (TM) 740v3 (OpenCL 3.0 CLVK on Vulkan v1.4.328 driver 104869888)'
ggml_opencl: device FP16 support: true
ggml_opencl: device does not support subgroups (cl_khr_subgroups or cl_intel_subgroups)
ggml_opencl: drop unsupported device.
ggml_opencl: device: 'llvmpipe (LLVM 21.1.5, 128 bits) (OpenCL 3.0 CLVK on Vulkan v1.4.328 driver 104869888)'
"""
LLAMA_HEALTHY = """\
ggml_opencl: selected platform: 'QUALCOMM Snapdragon(TM)'
ggml_opencl: device: 'QUALCOMM Adreno(TM) 750 (OpenCL 3.0 Adreno(TM) 750)'
ggml_opencl: device FP16 support: true
ggml_opencl: max mem alloc size: 1024 MB
ggml_vulkan: 0 = Adreno (TM) 750 (Adreno Vulkan Driver) | uma: 1 | fp16: dot2 | warp size: 64
ggml-hex: Hexagon Arch version v75
ggml-hex: HTP0 hwinfo: threads 4, hvx 4, hmx 1, vtcm 8 MB
"""
