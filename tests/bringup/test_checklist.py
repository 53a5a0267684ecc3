import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from tests.rig.profiles import ROOT
from workbench.bringup import actions, wording
from workbench.bringup.checklist import assess, without_device
from workbench.bringup.partial import EMPTY
from workbench.bringup.routes import is_open, key_of
from workbench.bringup.steps import State
from workbench.device import requests as r
from workbench.diagnosis.catalogue import causes
from workbench.doctor.check import check
from workbench.errors import BadInput, NoDevice
from workbench.findings import Finding, Severity
from workbench.inventory.verdicts import known_issues
from workbench.job import Job
from workbench.session import Session
from workbench.setups.setup import Backend
from workbench.simulator.builders import context_binary, elf
from workbench.simulator.kit import practice_kit
from workbench.staging.space import usage


class Desk:
    def __init__(self, name="sa8295"):
        self.session = Session(simulate=True)
        self.device = self.session.open(f"simulated-{name}")
        self.working = replace(self.session.setups.all()[name], name=None)

    def check(self, setup):
        return assess(self.device, setup, self.session.setups.all(), Job())

    def choose(self, setup, route):
        return actions.choose_route(self.device, setup, route, self.session.setups, Job())

    def finish(self, setup):
        return actions.carry_out_all(self.device, self.check(setup), self.session.setups, Job(), lambda label: None)


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
def kit():
    return practice_kit()


def symbols(checklist):
    return "".join(step.state.symbol for step in checklist.steps)


def test_without_a_device_everything_waits_for_it():
    checklist = without_device(NoDevice("It is unauthorized", "Accept the prompt."), EMPTY)
    assert symbols(checklist) == "✗········"
    assert checklist.current.details == ("Accept the prompt.",)


def test_with_nothing_chosen_the_routes_are_listed_best_first(desk):
    checklist = desk.check(EMPTY)
    listed = [(key_of(route), is_open(route)) for route in checklist.routes]
    assert listed == [("llama.cpp-cpu", True), ("genie-npu", True), ("powerserve-npu", True), ("llama.cpp-npu", False)]
    assert checklist.undecided and symbols(checklist) == "✓✓––○○···"
    assert [step.key for step in checklist.shown] == [
        "device",
        "chip",
        "build",
        "model",
        "staged",
        "libraries",
        "tokens",
    ]
    assert checklist["chip"].summary == "SA8295P · v68 · soc_model 39"


def test_a_route_says_where_to_get_each_thing(desk):
    checklist = desk.choose(EMPTY, "PowerServe")
    assert symbols(checklist) == "✓✓○·○○···"
    assert "Auto QAIRT SDK" in " ".join(checklist["sdk"].details) and "curl" in checklist["sdk"].command
    assert "--recurse-submodules" in checklist["build"].command and "USE_DUMMY=OFF" in checklist["build"].command
    assert all("account" in " ".join(checklist[key].details) for key in ("sdk", "build", "model"))
    assert checklist["libcxx"].summary == "Waits for step 3, QNN SDK"


def test_a_gguf_meets_nothing_of_qnn(desk, kit):
    checklist = desk.finish(replace(EMPTY, model=kit / "models/practice-q4_0.gguf"))
    assert (symbols(checklist), checklist.findings, checklist.setup.libs) == ("✓✓––○····", [], ())


def test_another_route_keeps_the_sdks_and_drops_the_rest(desk):
    checklist = desk.choose(desk.working, "genie")
    assert (checklist.setup.runtime, checklist.setup.model, checklist.setup.libs) == (None, None, desk.working.libs)
    assert symbols(checklist) == "✓✓✓✓–○···"


def test_a_route_that_the_chip_rules_out_is_refused(desk):
    with pytest.raises(BadInput, match="will not work here"):
        desk.choose(EMPTY, "llama.cpp-npu")


def test_an_sdk_that_the_environment_names_is_found(desk, kit, monkeypatch):
    monkeypatch.setenv("QNN_SDK_ROOT", str(kit.sdk))
    checklist = desk.choose(EMPTY, "genie")
    assert symbols(checklist) == "✓✓✓✗–○···"
    assert "/dsplib/image/dsp/cdsp0" in checklist.current.details[-1]


def test_libcxx_from_the_qnx_host_will_do(desk, kit, tmp_path):
    shutil.copytree(kit.hexagon_tools / "Tools/target/hexagon/lib/v68/G0/pic", tmp_path / "cdsp0")
    assert symbols(desk.check(replace(EMPTY, libs=(kit.sdk, tmp_path / "cdsp0")))) == "✓✓✓✓–○···"


def test_an_sdk_for_another_system_is_not_offered(desk, kit, tmp_path):
    shutil.copytree(kit.sdk / "lib/hexagon-v68", tmp_path / "far/sdks/qairt-linux/lib/hexagon-v68")
    for name in ("libQnnHtp.so", "libQnnSystem.so", "libQnnHtpV68Stub.so"):
        glibc = elf("linux-arm64", soname=name, needs=["libc.so.6"], strings=["v2.47.0.260601114230"])
        (tmp_path / "far/sdks/qairt-linux/lib" / name).write_bytes(glibc)
    shutil.copytree(kit.hexagon_tools, tmp_path / "far/sdks/tools")
    checklist = desk.choose(replace(EMPTY, libs=(tmp_path / "far/sdks/tools",)), "genie")
    assert checklist.current.key == "sdk" and not checklist.current.action


def test_a_phone_has_its_own_libcxx(kit):
    assert Desk("phone").check(replace(EMPTY, libs=(kit.sdk,)))["libcxx"].summary == "v79, on the device"


def test_a_runtime_without_a_model_gets_the_converter_command(desk):
    checklist = desk.check(replace(desk.working, model=None))
    assert symbols(checklist) == "✓✓✓✓✓○···"
    assert "--soc 8295" in checklist.current.command and "gguf_export.py" in checklist.current.command


@pytest.mark.parametrize(
    ("files", "said", "first_script"),
    [
        ({"config.json": b"{}", "model.safetensors": b""}, "have yet to be converted", "converter.py"),
        ({"config_batch_1.json": b"{}"}, "build folder", "converter.py"),
        ({"config.json": b"{}", "kv/k.raw": b"", "m.bin": context_binary()}, "half of a model", "gguf_export.py"),
        ({"vocab.gguf": None, "bin/x86_64/powerserve-run": b""}, "did not finish", "converter.py"),
        ({"vocab.gguf": None, "model.json": None, "ggml/weights.gguf": None}, "was not converted", "converter.py"),
    ],
)
def test_each_half_made_model_gets_its_next_command(desk, kit, tmp_path, files, said, first_script):
    folder = tmp_path / "a b/Llama-3.2-1B"
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes((kit / "models/practice-8295" / name).read_bytes() if content is None else content)
    step = desk.check(replace(desk.working, model=folder)).current
    assert step.key == "model" and said in step.summary
    assert re.search(r"python (?:tools/)?(\S+)", step.command)[1] == first_script
    assert "--qnn-path" in step.command and "git checkout b50d240" in step.command
    assert subprocess.run(["sh", "-n"], input=step.command, text=True).returncode == 0


def test_a_new_build_gets_a_folder_that_does_not_exist(desk, kit, tmp_path):
    shutil.copytree(kit / "powerserve", tmp_path / "source/build-v68")
    assert (
        "cmake -B build-v68-2 "
        in desk.check(replace(desk.working, runtime=tmp_path / "source/build-v68"))["build"].command
    )


@pytest.mark.parametrize(
    ("part", "name", "expected"),
    [
        ("runtime", "powerserve", "✓✓✓✓✗✓···"),
        ("runtime", "powerserve-arm32", "✓✓✓✓✗✓···"),
        ("runtime", "powerserve-cpu", "✓✓✓✓✗✓···"),
        ("runtime", "powerserve-dummy", "✓✓✓✓!✓○··"),
        ("runtime", "models", "✓✓✓✓✗····"),
        ("runtime", "nowhere", "✓✓✓✓✗····"),
        ("runtime", "llama.cpp", "✓✗––✗✗···"),
        ("model", "models/practice-8G3", "✓✓✓✓✓✗···"),
        ("model", "models/practice-q4_0.gguf", "✓✓✓✓✓✗···"),
        ("libs", "hexagon-tools", "✓✓✗·✓✓···"),
        ("libs", "qairt", "✓✓✓✗✓✓···"),
        ("libs", "nowhere", "✓✓✗·○····"),
    ],
)
def test_each_fault_lands_on_its_own_step(desk, kit, part, name, expected):
    value = {"runtime": kit / name, "model": kit / name, "libs": (kit / name,)}[part]
    checklist = desk.check(replace(desk.working, **{part: value}))
    assert symbols(checklist) == expected
    assert checklist.current is checklist.steps[re.search("[✗!]", expected).start()]


def test_a_build_without_its_cmake_cache_is_a_note(desk, kit):
    (kit / "powerserve-sa8295/CMakeCache.txt").unlink()
    build = desk.check(desk.working)["build"]
    assert (build.state, [finding.severity for finding in build.findings]) == (State.UNCHECKED, ["note"])
    assert "-DANDROID_ABI=arm64-v8a" in build.command


def test_a_missing_sdk_is_not_fixed_by_leaving_the_npu(desk, kit, tmp_path):
    shutil.copytree(kit / "powerserve-sa8295", tmp_path / "far/away/build")
    shutil.copytree(kit / "models/practice-8295", tmp_path / "far/away/model")
    setup = replace(EMPTY, runtime=tmp_path / "far/away/build", model=tmp_path / "far/away/model")
    checklist = desk.finish(setup)
    assert (checklist.current.key, checklist.setup.backend) == ("sdk", Backend.AUTO)


def test_powerserve_does_not_settle_for_the_cpu_unless_told_to(desk, kit):
    without_qnn = replace(desk.working, runtime=kit / "powerserve-cpu")
    assert "without QNN" in desk.check(replace(without_qnn, backend=Backend.AUTO)).current.summary
    assert desk.check(replace(without_qnn, backend=Backend.CPU)).current.key == "staged"


def test_llama_cpp_needs_neither_qnn_nor_libcxx():
    desk = Desk("phone")
    checklist = desk.finish(desk.working)
    assert symbols(checklist) == "✓✓––✓✓✓✓✓"
    assert "Paris" in checklist["tokens"].details[0]
    assert "a second" not in checklist["tokens"].details[0]


def test_checking_writes_nothing_on_the_device(desk):
    desk.check(desk.working)
    assert desk.device.ask(r.Stat(ROOT)).get(r.Stat(ROOT)) is None


def test_a_later_visit_resumes_and_a_changed_file_reopens_the_tests(desk, kit):
    done = desk.finish(desk.working)
    later = Desk()
    assert actions.resumed_setup(later.device, later.session.setups.all()) == done.setup
    assert later.check(done.setup).current is None

    (kit / "models/practice-8295/qnn/kv/layer_0_key_0.raw").write_bytes(b"\1" * 4096)
    assert symbols(checklist := later.check(done.setup)) == "✓✓✓✓✓✓○··"
    assert (
        symbols(actions.carry_out(later.device, done.setup, checklist.current, later.session.setups, Job()))[6:]
        == "✓○·"
    )


def test_a_saved_setup_is_never_replaced(desk):
    other = desk.session.setups.save(replace(desk.working, name="practice-8295", threads=1))
    assert desk.finish(replace(desk.working, threads=2)).setup.name == "practice-8295-2"
    assert desk.session.setups.all()["practice-8295"] == other


def test_a_setup_that_is_saved_already_is_not_saved_twice(desk):
    assert desk.finish(desk.working).setup.name == "sa8295"


def test_what_only_the_device_can_show_fails_the_library_test(desk, kit):
    (kit / "powerserve/CMakeCache.txt").unlink()
    checklist = desk.finish(replace(desk.working, runtime=kit / "powerserve"))
    assert symbols(checklist) == "✓✓✓✓?✓✓✗·"
    assert "power config" in str(checklist.current.findings)


def test_a_failed_answer_saves_nothing(desk, kit):
    (kit / "powerserve-dummy/CMakeCache.txt").unlink()
    checklist = desk.finish(replace(desk.working, runtime=kit / "powerserve-dummy"))
    assert symbols(checklist) == "✓✓✓✓?✓✓✓✗"
    assert not desk.session.setups.path.exists()


def test_gibberish_is_not_first_tokens():
    desk = Desk("headset")
    checklist = desk.check(replace(desk.working, backend=Backend.VULKAN))
    for _ in ("staged", "libraries", "tokens"):
        checklist = actions.carry_out(desk.device, checklist.setup, checklist.current, desk.session.setups, Job())
    assert [finding.cause for finding in checklist.current.findings] == ["garbled-output"]
    assert checklist.current.action.setup.max_tokens is None
    assert not desk.session.setups.path.exists()


def test_a_full_disk_belongs_to_staging(desk):
    desk.device.board.disk.capacity = 1000
    assert symbols(desk.check(desk.working)) == "✓✓✓✓✓✓✗··"


def test_a_skel_of_another_build_belongs_to_the_sdk(desk, kit):
    skel = elf("v68", soname="libQnnHtpV68Skel.so", exports=["qnn_skel_handle_invoke"], strings=["v2.1.0.123456789012"])
    (kit.sdk / "lib/hexagon-v68/unsigned/libQnnHtpV68Skel.so").write_bytes(skel)
    assert [finding.cause for finding in desk.check(desk.working).current.findings] == ["stub-skel-mismatch"]


@pytest.mark.parametrize(
    ("name", "cause", "severity", "about", "expected"),
    [
        ("sa8295", "wrong-abi", "error", "libQnnHtp.so", "sdk"),
        ("sa8295", "wrong-abi", "error", "powerserve-run", "build"),
        ("sa8295", "host-library-missing", "error", "libcdsprpc.so", "chip"),
        ("sa8295", "skel-not-found", "note", "it", "sdk"),
        ("phone", "skel-not-found", "error", "libggml-htp-v79.so", "build"),
        ("phone", "cpu-fallback", "warning", "it", "model"),
        ("phone", "cpu-fallback", "error", "it", "build"),
    ],
)
def test_a_step_is_chosen_by_cause_and_file_and_not_by_wording(name, cause, severity, about, expected):
    desk = Desk(name)
    plan = check(desk.device, desk.working, Job())
    assert wording.step_of(Finding(cause, Severity(severity), f"Some new words about {about}"), plan) == expected


def test_the_data_names_real_causes_and_explains_each_step_in_two_sentences():
    for step in wording.words().values():
        assert set(step.causes) <= set(causes())
        assert set(step.known_issues) <= {issue.id for _, issue in known_issues()}
        for text in filter(None, (step.explanation, step.without_qnn)):
            assert len(re.findall(r"\.( |$)", text)) == 2, text


def test_a_bring_up_stages_one_folder_and_its_commands_name_the_device(desk):
    done = desk.finish(desk.working)
    assert [item.name for item in usage(desk.device).items if item.kind == "setup"] == [done.setup.name]
    assert done["tokens"].command.endswith(" --simulate -s simulated-sa8295")


def test_a_name_that_was_never_saved_goes_with_its_model(desk, kit):
    staged = desk.check(replace(desk.working, threads=3))
    staged = actions.carry_out(desk.device, staged.setup, staged["staged"], desk.session.setups, Job())
    assert staged.setup.name == "practice-8295"
    other = replace(staged.setup, model=kit / "models/practice-8G3")
    assert actions.change(desk.device, other, desk.session.setups, Job()).setup.name is None


def test_a_program_that_cannot_start_does_not_pass_the_library_test(rig, kit):
    device, saved = rig("sa8295").devices[0], Session().setups
    setup = replace(EMPTY, model=kit / "models/practice-genie-8295", libs=(kit.sdk, kit.hexagon_tools))
    done = actions.carry_out_all(device, assess(device, setup, {}, Job()), saved, Job(), lambda label: None)
    assert (done["libraries"].state, done["tokens"].state) == (State.UNCHECKED, State.FAILED)


def test_on_windows_commands_suit_its_shells_or_say_that_they_do_not(desk, monkeypatch):
    monkeypatch.setattr("workbench.bringup.checklist.on_windows", lambda: True)
    checklist = desk.choose(EMPTY, "powerserve")
    assert checklist["sdk"].command.startswith("curl.exe") and "unzip" not in checklist["sdk"].command
    assert [step.key for step in checklist.steps if "WSL" in " ".join(step.details)] == ["build", "model"]


def test_a_simulated_device_is_told_where_its_stand_ins_are(desk, kit):
    assert f"stand-in from {kit.folder}." in desk.choose(EMPTY, "genie")["sdk"].details[0]
