"""Each situation that doctor must tell apart. They are checked with no device, and again on real adbd."""

import shutil
from dataclasses import dataclass, field, replace

from workbench.setups.setup import Backend, Setup
from workbench.simulator.builders import context_binary, elf, write_gguf
from workbench.simulator.kit import BIONIC, NEW_SDK, OLD_SDK, write_powerserve_model

ARM, V68 = "lib/aarch64-android", "lib/hexagon-v68/unsigned"
LIBCXX = "Tools/target/hexagon/lib/{}/G0/pic"


@dataclass(frozen=True)
class Case:
    make: object
    """From a fresh kit, which it may damage, to a setup."""
    chip: str
    faults: list
    files: dict = field(default_factory=dict)
    """What the device has besides."""


CASES = {}


def case(chip, *faults, files=None):
    def register(make):
        CASES[make.__name__] = Case(make, chip, sorted(faults), files or {})
        return make

    return register


def sa8295(kit, **changes):
    setup = Setup(runtime=kit / "powerserve-sa8295", model=kit / "models/practice-8295")
    return replace(setup, **{"libs": (kit.sdk, kit.hexagon_tools)} | changes)


def powerserve(kit, model, **changes):
    setup = Setup(runtime=kit / "powerserve", model=kit / f"models/practice-{model}", libs=(kit.sdk,))
    return replace(setup, **changes)


def llama(kit, package="llama.cpp", **changes):
    return replace(Setup(runtime=kit / package, model=kit.gguf, backend=Backend.NPU), **changes)


def skel(arch, build):
    name = f"libQnnHtp{arch.upper()}Skel.so"
    return elf(arch, soname=name, exports=["qnn_skel_handle_invoke"], strings=[build])


def stale_skel_with_needs():
    contents = {"exports": ["qnn_skel_handle_invoke"], "needs": ["libc++.so.1"], "strings": [OLD_SDK]}
    return elf("v68", soname="libQnnHtpV68Skel.so", **contents)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-100])


# Sets that are right


@case("sa8295")
def every_sdk_and_decoy_at_once(kit):
    return sa8295(kit, libs=(kit / "decoys", kit / "qairt", kit / "hexagon-tools"))


@case("sm8750")
def the_devices_own_libcxx_beats_a_decoy(kit):
    return powerserve(kit, "8G4", libs=(kit / "decoys", kit.sdk))


@case("sm8635")
def a_vendor_folder_that_cannot_be_read(kit):
    return powerserve(kit, "8G2", libs=(kit.sdk, kit / "decoys"))


@case("sm8750", files={"/vendor/lib/rfsa/adsp/libQnnHtpV79Skel.so": skel("v79", OLD_SDK)})
def a_stale_vendor_skel_that_the_staged_one_hides(kit):
    return powerserve(kit, "8G4")


@case("sm8750", files={"/vendor/lib/rfsa/adsp/libc++.so.1": elf(soname="libc++.so.1")})
def a_wrong_vendor_libcxx_that_a_link_hides(kit):
    return powerserve(kit, "8G4")


@case("sm8750")
def llama_on_the_npu(kit):
    return llama(kit)


@case("sm8750")
def the_qnn_fork(kit):
    return llama(kit, "llama.cpp-qnn", libs=(kit / "qairt",))


@case("kona")
def auto_on_a_chip_without_an_npu(kit):
    return llama(kit, backend=Backend.AUTO)


@case("sm8750")
def adsp_path_means_nothing_to_powerserve(kit):
    return powerserve(kit, "8G4", env={"ADSP_LIBRARY_PATH": "/a:/b"})


@case("sm8750")
def search_paths_of_the_users_that_work(kit):
    return llama(kit, env={"ADSP_LIBRARY_PATH": "/nowhere;dsp", "LD_LIBRARY_PATH": "/nowhere:./lib"})


# The DSP's libc++


@case("sa8295", "dsp-dependency-missing")
def no_libcxx(kit):
    return sa8295(kit, libs=(kit.sdk,))


@case("sa8295", "dsp-dependency-missing")
def only_arm_and_x86_libcxx(kit):
    return sa8295(kit, libs=(kit.sdk, kit / "decoys", kit.hexagon_tools / "Tools/lib"))


@case("sa8295", "dsp-dependency-missing")
def libcxx_for_a_newer_dsp(kit):
    return sa8295(kit, libs=(kit.sdk, kit.hexagon_tools / LIBCXX.format("v73")))


@case("sa8295", "dsp-dependency-missing")
def no_libcxxabi(kit):
    return sa8295(kit, libs=(kit.sdk, kit.hexagon_tools / LIBCXX.format("v68") / "libc++.so.1"))


@case("sa8295", "dsp-dependency-missing")
def libcxx_that_lacks_a_symbol(kit):
    folder = kit.hexagon_tools / LIBCXX.format("v68")
    (folder / "libc++.so.1").write_bytes(elf("v68", soname="libc++.so.1", exports=["_ZNSt3__1other"]))
    return sa8295(kit, libs=(kit.sdk, folder))


@case("sm8750", "dsp-dependency-missing")
def firmware_that_lacks_a_symbol(kit):
    contents = {"exports": ["htp_iface_skel_handle_invoke"], "imports": ["HAP_new"], "weak_imports": ["HAP_weak"]}
    (kit / "llama.cpp/lib/libggml-htp-v79.so").write_bytes(elf("v79", **contents))
    return llama(kit)


# The skel


@case("xr2", "skel-not-found")
def no_ggml_skel_for_this_arch(kit):
    return llama(kit)


@case("sa8295", "skel-not-found")
def an_sdk_that_does_not_know_this_arch(kit):
    (kit.sdk / V68 / "libQnnHtpV68Skel.so").unlink()
    (kit.sdk / ARM / "libQnnHtpV68Stub.so").unlink()
    return sa8295(kit)


@case("sa8295", "skel-not-found")
def another_archs_skel_under_this_ones_name(kit):
    shutil.copy(kit.sdk / "lib/hexagon-v73/unsigned/libQnnHtpV73Skel.so", kit.sdk / V68 / "libQnnHtpV68Skel.so")
    return sa8295(kit)


@case("sm8750", "skel-not-found")
def colon_for_semicolon(kit):
    return llama(kit, env={"ADSP_LIBRARY_PATH": "dsp:/vendor/dsp"})


@case("sa8295", "skel-not-found", "dsp-dependency-missing")
def an_empty_dsp_path_and_no_libcxx_behind_it(kit):
    return sa8295(kit, libs=(kit.sdk,), env={"DSP_LIBRARY_PATH": ""})


@case("sm8750", "skel-load-failed?")
def vendor_libraries_on_llamas_path(kit):
    return llama(kit, env={"LD_LIBRARY_PATH": "lib:/vendor/lib64/"})


# One build


@case("sa8295", "stub-skel-mismatch")
def stub_and_skel_from_two_sdks(kit):
    return sa8295(kit, libs=(kit.sdk / ARM, kit.old_sdk / V68, kit.hexagon_tools))


@case("sm8750", "stub-skel-mismatch", files={"/vendor/lib/rfsa/adsp/libQnnHtpV79Skel.so": skel("v79", OLD_SDK)})
def only_a_stale_vendor_skel(kit):
    return powerserve(kit, "8G4", libs=(kit.sdk / ARM,))


# The ABI


@case("sa8295", "wrong-abi", "powerserve-build-options?", "dsp-dependency-missing", "context-binary-incompatible")
def all_of_a_newcomers_faults_at_once(kit):
    return powerserve(kit, "8G3", runtime=kit / "powerserve-arm32", libs=(kit.sdk, kit / "decoys"))


@case("sa8295", "wrong-abi")
def glibc_libraries_on_android(kit):
    for file in (kit.sdk / ARM).iterdir():
        file.write_bytes(elf("linux-arm64", soname=file.name, needs=["libc.so.6"], strings=[NEW_SDK]))
    return sa8295(kit)


@case("sa8295", "wrong-abi")
def the_hexagon_system_library_on_the_arm_side(kit):
    shutil.copytree(kit.sdk / V68, kit.sdk / ARM, dirs_exist_ok=True)
    return sa8295(kit, libs=(kit.sdk / ARM, kit.hexagon_tools))


@case("sm8750", "wrong-abi")
def a_program_for_the_host(kit):
    for file in (kit / "llama.cpp/bin").iterdir():
        file.write_bytes(elf("linux-x86_64", needs=["libc.so.6"], program=True))
    return llama(kit, backend=Backend.CPU)


# One file under another's name


@case("sa8295", "skel-not-found")
def the_other_hexagon_library_as_the_skel(kit):
    shutil.copy(kit.sdk / V68 / "libQnnHtpV68.so", kit.sdk / V68 / "libQnnHtpV68Skel.so")
    return sa8295(kit)


@case("sa8295", "stub-load-failed")
def another_archs_stub_as_this_ones(kit):
    shutil.copy(kit.sdk / ARM / "libQnnHtpV79Stub.so", kit.sdk / ARM / "libQnnHtpV68Stub.so")
    return sa8295(kit)


@case("sa8295", "dsp-dependency-missing")
def libcxxabi_as_libcxx(kit):
    folder = kit.hexagon_tools / LIBCXX.format("v68")
    shutil.copy(folder / "libc++abi.so.1", folder / "libc++.so.1")
    return sa8295(kit, libs=(kit.sdk, folder))


@case("sa8295")
def renamed_programs(kit):
    for number, file in enumerate(sorted((kit / "powerserve-sa8295").rglob("powerserve-*"))):
        file.rename(file.with_name(f"program{number}"))
    return sa8295(kit)


@case("sa8295", "stub-skel-mismatch", files={"/vendor/lib/rfsa/adsp/libQnnHtpV68Skel.so": stale_skel_with_needs()})
def a_stale_vendor_skel_is_not_also_a_missing_libcxx(kit):
    (kit.sdk / V68 / "libQnnHtpV68Skel.so").unlink()
    return sa8295(kit)


@case("sm8750", "opencl-missing-subgroups?")
def clvk_as_the_opencl_driver(kit):
    return llama(kit, "llama.cpp-clvk", backend=Backend.OPENCL)


# The model and the chip


@case("sa8295", "model-file-invalid")
def a_models_json_cut_short(kit):
    cut_short(kit / "models/practice-8295/model.json")
    return sa8295(kit)


@case("sa8295", "context-binary-incompatible")
def a_model_from_a_newer_sdk(kit):
    return sa8295(kit, model=kit / "models/practice-8295-qnn51", libs=(kit / "qairt", kit.hexagon_tools))


@case("sa8295", "context-binary-incompatible?")
def an_old_model_whose_folder_names_another_chip(kit):
    old = context_binary(info_version=1, build_id="v2.29.0.241129103708_105762")
    return sa8295(kit, model=write_powerserve_model(kit / "Llama-3.2-1B-PowerServe-QNN29-8G3", old))


@case("sa8295", "vtcm-too-large")
def more_vtcm_than_the_chip_has(kit):
    return sa8295(kit, model=write_powerserve_model(kit / "greedy", context_binary(vtcm_mb=16)))


@case("kona", "soc-unsupported")
def a_dsp_without_an_npu(kit):
    return powerserve(kit, "8295")


@case("sa8295", "powerserve-build-options")
def a_phones_build_on_v68(kit):
    return sa8295(kit, runtime=kit / "powerserve/out")


@case("sa8295", "powerserve-build-options")
def a_build_without_qnn(kit):
    return sa8295(kit, runtime=kit / "powerserve-cpu", backend=Backend.NPU)


@case("sm8750", "cpu-fallback?")
def tensor_types_that_the_npu_lacks(kit):
    return llama(kit, model=kit / "models/practice-q4_k_m.gguf")


@case("sm8750", "cpu-fallback")
def a_backend_that_the_package_lacks(kit):
    return llama(kit, "llama.cpp-gpu")


# Files that are missing or cut short


@case("sa8295", "model-file-invalid", "model-file-invalid")
def a_context_binary_cut_short_and_a_kv_file_missing(kit):
    cut_short(kit / "models/practice-8295/qnn/practice_0.bin")
    (kit / "models/practice-8295/qnn/kv/layer_0_key_0.raw").unlink()
    return sa8295(kit)


@case("sm8750", "model-file-invalid")
def a_gguf_cut_short(kit):
    cut_short(kit.gguf)
    return llama(kit)


@case("sm8750", "model-file-invalid")
def no_model_at_all(kit):
    return llama(kit, model=kit / "absent.gguf")


@case("sm8750", "model-file-invalid")
def the_other_runtimes_model(kit):
    return llama(kit, model=kit / "models/practice-8G4")


@case("sm8750", "host-library-missing")
def a_library_of_the_package_missing(kit):
    (kit / "llama.cpp/lib/libggml-base.so").unlink()
    return llama(kit)


@case("sm8750", "library-damaged")
def a_library_of_the_package_cut_short(kit):
    cut_short(kit / "llama.cpp/lib/libggml-base.so")
    return llama(kit)


@case("sm8750", "host-library-missing")
def libraries_from_two_builds_of_llama(kit):
    contents = {"needs": ["libggml.so", *BIONIC], "imports": ["ggml_init", "ggml_new_op", "malloc"]}
    (kit / "llama.cpp/lib/libllama.so").write_bytes(elf(soname="libllama.so", **contents))
    return llama(kit)


@case("sm8750", "host-library-missing?")
def a_library_that_only_the_server_needs(kit):
    (kit / "llama.cpp/bin/llama-server").write_bytes(elf(needs=["libssl.so.3", *BIONIC], program=True))
    return llama(kit)


@case("sa8295", "stub-load-failed")
def an_sdk_with_only_namesakes_of_its_system_library(kit):
    (kit.sdk / ARM / "libQnnSystem.so").unlink()
    return sa8295(kit)


# Memory


def model_of(kit, gigabytes):
    tensors = {"blk.0.attn_q.weight": ("F16", (1000, gigabytes * 500_000))}
    return write_gguf(kit / "large.gguf", "F16", tensors=tensors)


@case("sm8750", "out-of-memory?")
def a_tight_fit(kit):
    return llama(kit, model=model_of(kit, 7))


@case("sm8750", "out-of-memory")
def a_model_larger_than_memory(kit):
    return llama(kit, model=model_of(kit, 13))
