import shutil

import pytest

from tests.planning.boards import faults, finding, placed, plan_for
from tests.planning.table import ARM, llama
from workbench.errors import BadInput
from workbench.findings import Severity
from workbench.inventory.facts import Vulkan
from workbench.runtimes.llamacpp.arguments import environment
from workbench.setups.setup import Backend
from workbench.simulator.builders import elf, write_gguf
from workbench.simulator.kit import BIONIC, make_kit


@pytest.fixture
def kit(tmp_path):
    return make_kit(tmp_path / "kit")


def auto(kit, package="llama.cpp", **changes):
    return llama(kit, package, backend=Backend.AUTO, **changes)


@pytest.mark.parametrize("part", ["", "bin", "bin/llama-cli"])
def test_all_arm_libraries_and_this_chips_skel(part, kit):
    (kit / "llama.cpp/lib/libopened-later.so").write_bytes(elf(soname="libopened-later.so"))
    (kit / "llama.cpp/lib/libfor-the-host.so").write_bytes(elf("linux-x86_64"))
    (kit / "llama.cpp/bin/test-backend-ops").write_bytes(elf(program=True))
    plan = plan_for("sm8750", llama(kit, f"llama.cpp/{part}"))
    libraries = ("ggml", "ggml-base", "ggml-cpu", "ggml-hexagon", "ggml-opencl", "llama", "opened-later")
    assert set(placed(plan)) == {
        *(f"bin/llama-{name}" for name in ("bench", "cli", "completion", "server")),
        *(f"lib/lib{name}.so" for name in libraries),
        "dsp/libggml-htp-v79.so",
        "models/practice-q4_0.gguf",
    }
    assert {file.destination for file in plan.files if file.executable} == set(plan.programs.values())


def test_backends_that_ggml_opens_by_itself_lie_beside_the_program(kit):
    (kit / "llama.cpp/lib/libggml.so").write_bytes(elf(soname="libggml.so", needs=["libggml-base.so"]))
    no_driver = {"/vendor/lib64/libOpenCL.so": None}
    plan = plan_for("sm8750", llama(kit), no_driver)
    assert {"bin/libggml-cpu.so", "bin/libggml-hexagon.so", "lib/libggml-base.so"} <= set(placed(plan))
    assert faults(plan) == []
    assert faults(plan_for("sm8750", llama(kit, backend=Backend.OPENCL), no_driver)) == ["opencl-not-found"]


def test_a_static_build_is_known_by_its_strings(kit):
    (kit / "static").mkdir()
    (kit / "static/llama-cli").write_bytes(elf(needs=BIONIC, strings=["ggml_opencl: "], program=True))
    assert plan_for("sm8750", auto(kit, "static")).backend is Backend.OPENCL


@pytest.mark.parametrize(
    ("chip", "package", "model", "backend", "why"),
    [
        ("sm8750", "llama.cpp", "q4_0", Backend.NPU, "both support it"),
        ("sm8750", "llama.cpp", "q4_k_m", Backend.OPENCL, "not use the NPU, because this build cannot run Q4_K"),
        ("sm8750", "llama.cpp-clvk", "q4_0", Backend.CPU, "own libOpenCL.so hides the system's driver"),
        ("sm8750", "llama.cpp-qnn", "q4_0", Backend.CPU, "no QNN libraries were given"),
        ("xr2", "llama.cpp", "q4_0", Backend.CPU, "the package has no libggml-htp-v69.so"),
        ("kona", "llama.cpp", "q4_0", Backend.CPU, "has no NPU"),
    ],
)
def test_auto_picks_a_backend_and_says_why(chip, package, model, backend, why, kit):
    plan = plan_for(chip, auto(kit, package, model=kit / f"models/practice-{model}.gguf"))
    assert (plan.backend, faults(plan)) == (backend, [])
    assert why in plan.why


def test_auto_avoids_a_driver_that_is_known_to_garble_but_the_user_may_ask_for_it(kit):
    facts = {"gpu": "Adreno 740", "vulkan": Vulkan("Adreno (TM) 740", "1.3.128", storage_16bit=True)}
    assert plan_for("xr2", auto(kit, "llama.cpp-gpu"), **facts).backend is Backend.CPU
    asked = plan_for("xr2", llama(kit, "llama.cpp-gpu", backend=Backend.VULKAN), **facts)
    assert (faults(asked), finding(asked, "garbled-output").severity) == ([], Severity.NOTE)


@pytest.mark.parametrize(
    ("kernels", "severity"),
    [(["tiled_vec_dot_q6_k_32x1"], None), (["vec_dot_q4x4x2_q8x4x2"], Severity.WARNING), ([], Severity.NOTE)],
)
def test_the_builds_own_kernels_say_which_weights_reach_the_npu(kernels, severity, kit):
    skel = elf("v79", exports=["htp_iface_skel_handle_invoke"], strings=kernels)
    (kit / "llama.cpp/lib/libggml-htp-v79.so").write_bytes(skel)
    plan = plan_for("sm8750", llama(kit, model=kit / "models/practice-q4_k_m.gguf"))
    assert next((each.severity for each in plan.findings if each.cause == "cpu-fallback"), None) is severity


@pytest.mark.parametrize(("kernel", "backend"), [("q4_K", Backend.OPENCL), ("iq4_xs", Backend.CPU)])
def test_auto_gives_the_gpu_only_weights_that_it_has_kernels_for(kernel, backend, kit):
    opencl = elf(soname="libggml-opencl.so", strings=[f"kernel_mul_mv_{kernel}_f32"])
    (kit / "llama.cpp/lib/libggml-opencl.so").write_bytes(opencl)
    assert plan_for("sm8750", auto(kit, model=kit / "models/practice-q4_k_m.gguf")).backend is backend


def test_a_cpu_run_opens_no_dsp_session_whatever_the_setup_sets(kit):
    plan = plan_for("sm8750", llama(kit, backend=Backend.CPU, env={"GGML_HEXAGON_NDEV": "2"}))
    assert not [path for path in placed(plan) if path.startswith("dsp/")]
    assert [environment(plan)[f"GGML_HEXAGON_{name}"] for name in ("NDEV", "DEVICES", "ARCH")] == ["0", ",", "75"]
    assert plan.env["GGML_OPENCL_KERNEL_CACHE_DIR"] == "/data/local/tmp/workbench/opencl-kernels"


def test_a_backend_that_the_users_arguments_name_stays_on(kit):
    plan = plan_for("sm8750", auto(kit, args=("-dev", "GPUOpenCL,HTP0")))
    assert "dsp/libggml-htp-v79.so" in placed(plan)
    assert "GGML_HEXAGON_NDEV" not in plan.env


def test_a_recent_build_gets_one_npu_session_unless_the_user_asks_for_more(kit):
    strings = ["libggml-htp-v%u.so", "GGML_HEXAGON_DEVICES"]
    (kit / "llama.cpp/lib/libggml-hexagon.so").write_bytes(elf(soname="libggml-hexagon.so", strings=strings))
    assert plan_for("sm8750", llama(kit)).env["GGML_HEXAGON_DEVICES"] == "1"
    assert "GGML_HEXAGON_DEVICES" not in plan_for("sm8750", llama(kit, env={"GGML_HEXAGON_NDEV": "2"})).env


def test_a_flat_release_of_launchers_and_cpu_variants(kit):
    variants = ["libggml-cpu-android_armv8.0_1.so", "libggml-cpu-android_armv9.2_1.so"]
    files = {name: elf(soname=name, needs=["libggml-base.so.0"]) for name in [*variants, "libggml-vulkan.so"]}
    files |= dict.fromkeys(["libggml-base.so", "libggml-base.so.0"], elf(soname="libggml-base.so.0"))
    for tool in ("server", "quantize"):
        code = f"libllama-{tool}-impl.so"
        files[f"llama-{tool}"] = elf(program=True, needs=[code, *BIONIC])
        files[code] = elf(soname=code, needs=["libggml-base.so.0"])
    (kit / "flat/llama-b12359").mkdir(parents=True)
    for name, contents in files.items():
        (kit / "flat/llama-b12359" / name).write_bytes(contents)
    plan = plan_for("sm8750", llama(kit, "flat", backend=Backend.CPU))
    assert faults(plan) == []
    assert set(placed(plan)) == {
        *("bin/llama-server", "lib/libllama-server-impl.so", "lib/libggml-base.so.0", "models/practice-q4_0.gguf"),
        *(f"bin/{name}" for name in variants),
    }


def test_an_embedding_table_of_another_type_gets_no_warning(kit):
    tensors = {"token_embd.weight": ("Q6_K", (256, 4096)), "blk.0.attn_q.weight": ("Q4_0", (256, 256))}
    assert faults(plan_for("sm8750", llama(kit, model=write_gguf(kit / "m.gguf", tensors=tensors)))) == []


def test_any_part_of_a_split_model_stands_for_all(kit):
    names = [f"m-0000{number}-of-00003.gguf" for number in (1, 2, 3)]
    parts = [write_gguf(kit / name, metadata={"split.no": n, "split.count": 3}) for n, name in enumerate(names)]
    plan = plan_for("sm8750", llama(kit, model=parts[1]))
    assert [path for path in placed(plan) if path.endswith(".gguf")] == [f"models/{name}" for name in names]
    assert plan.model == f"{plan.folder}/models/{names[0]}"
    assert plan.model_bytes == sum(part.stat().st_size for part in parts)

    parts[2].unlink()
    assert names[2] in finding(plan_for("sm8750", llama(kit, model=parts[0])), "model-file-invalid").evidence[0]


def test_a_folder_with_no_runtime_is_bad_input(kit):
    (kit / "windows").mkdir()
    (kit / "windows/llama-cli").write_bytes(b"")
    for folder in ("windows", "hexagon-tools"):
        with pytest.raises(BadInput, match="holds no program"):
            plan_for("sm8750", llama(kit, folder))


def fork_with_strays(kit, *paths):
    strays = {f"/data/local/tmp/{path.name}": path.read_bytes() for path in paths}
    return plan_for("sm8750", llama(kit, "llama.cpp-qnn", libs=(kit.sdk,)), strays)


def test_the_fork_gets_the_prepare_library_and_a_path_that_it_cannot_overwrite(kit):
    plan = fork_with_strays(kit)
    assert plan.uses_qnn
    assert {"lib/libQnnHtpPrepare.so", "lib/libQnnHtpV79Stub.so", "dsp/libQnnHtpV79Skel.so"} <= set(placed(plan))
    assert plan.env["DSP_LIBRARY_PATH"].startswith(f"{plan.folder}/dsp;")
    assert [each.title for each in plan.findings] == [
        "libQnnHtpV79Skel.so is found, but not by old versions of FastRPC"
    ]


def test_the_forks_strays_weigh_by_what_they_would_do(kit):
    old_skel = kit.old_sdk / "lib/hexagon-v79/unsigned/libQnnHtpV79Skel.so"
    assert faults(fork_with_strays(kit, kit.old_sdk / ARM / "libQnnHtp.so")) == ["stub-skel-mismatch"]
    assert faults(fork_with_strays(kit, old_skel)) == ["stub-skel-mismatch?"]
    harmless = fork_with_strays(kit, kit.sdk / ARM / "libQnnHtp.so")
    assert faults(harmless) == []
    assert "looks there first" in finding(harmless, "stub-skel-mismatch").title


def test_the_forks_own_copies_of_qnn_are_chosen_from_and_not_all_staged(kit):
    shutil.copytree(kit.sdk / ARM, kit / "llama.cpp-qnn/lib", dirs_exist_ok=True)
    assert [path for path in placed(fork_with_strays(kit)) if "Stub" in path] == ["lib/libQnnHtpV79Stub.so"]


def test_a_script_in_a_programs_place_is_staged_with_a_note(kit):
    (kit / "wrapped/bin").mkdir(parents=True)
    (kit / "wrapped/bin/llama-cli").write_text('#!/bin/sh\nexec /opt/llama/llama-cli "$@"\n')
    plan = plan_for("sm8750", llama(kit, "wrapped"))
    assert faults(plan) == []
    assert [file.destination for file in plan.files if file.executable] == [plan.programs["llama-cli"]]
    assert finding(plan, "host-library-missing").title == "Could not check what is started by llama-cli"


def test_a_draft_model_needs_the_server(kit):
    setup = llama(kit, draft_model=llama(kit).model)
    assert faults(plan_for("sm8750", setup)) == []
    (kit / "llama.cpp/bin/llama-server").unlink()
    assert faults(plan_for("sm8750", setup)) == ["runtime-arguments"]


@pytest.mark.parametrize(("backend", "taken"), [(Backend.AUTO, "build-npu"), (Backend.CPU, "build")])
def test_two_builds_in_one_folder_are_never_mixed(backend, taken, kit):
    shutil.copytree(kit / "llama.cpp", kit / "checkout/build-npu")
    (kit / "checkout/build").mkdir()
    (kit / "checkout/build/llama-cli").write_bytes(elf(program=True, needs=["libggml.so"]))
    (kit / "checkout/build/libggml.so").write_bytes(elf(soname="libggml.so"))
    plan = plan_for("sm8750", llama(kit, "checkout", backend=backend))
    folders = {origin.partition("checkout/")[2].partition("/")[0] for origin in placed(plan).values()}
    assert (faults(plan), folders - {""}) == ([], {taken})
    assert finding(plan, "several-builds").severity is Severity.NOTE


def test_the_skel_is_the_one_that_the_arch_variable_asks_for(kit):
    plan = plan_for("sm8750", llama(kit, env={"GGML_HEXAGON_ARCH": "73"}))
    assert [path for path in placed(plan) if path.startswith("dsp/")] == ["dsp/libggml-htp-v73.so"]


@pytest.mark.parametrize(
    ("data", "what"),
    [(b"PK\3\4" + bytes(99), "cut off"), (b"<!DOCTYPE html><html>", "web page"), (b"\x1f\x8b\x08", "unpack first")],
)
def test_an_sdk_that_cannot_be_opened_is_named(data, what, kit):
    (kit / "sdk.zip").write_bytes(data)
    with pytest.raises(BadInput, match=f"sdk.zip is .*{what}"):
        plan_for("sm8750", llama(kit, libs=(kit / "sdk.zip",)))


def test_a_device_among_the_runtimes_own_arguments_settles_the_backend(kit):
    assert plan_for("sm8750", auto(kit, args=("-dev", "GPUOpenCL"))).backend is Backend.OPENCL


def test_a_cpu_run_that_the_gpus_driver_stops_is_told_why(kit):
    plan = plan_for("sm8750", llama(kit, backend=Backend.CPU), {"/vendor/lib64/libOpenCL.so": None})
    missing = finding(plan, "opencl-not-found")
    assert "even to run on the CPU" in missing.fix and "release:latest" in missing.fix
    assert missing.remedy.label.startswith("Use the build in")
