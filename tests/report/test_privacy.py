from pathlib import PurePosixPath, PureWindowsPath

import pytest

from workbench.report.privacy import Redactor, hide_settings

redact = Redactor(["R5CW21ABC", "192.168.1.7:5555", "0"], ["Plan the merger"], PurePosixPath("/root"))


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        ("Lost r5cw21abc and 192.168.1.7:5555", "Lost [serial] and [serial]"),
        ("fopen failed for testsig-0x1A2B3C4D.so", "fopen failed for testsig-[serial].so"),
        (
            "[ro.serialno]: [ZY22ABCD] androidboot.serialno=ab12",
            "[ro.serialno]: [[serial]] androidboot.serialno=[serial]",
        ),
        ("adb -s 9f8e7d6c shell ls", "adb -s [serial] shell ls"),
        ("~ada/sdk, in ~5/s", "~/sdk, in ~5/s"),
        (r"C:\Documents and Settings\Ada L\sdk", r"~\sdk"),
        ("/root/sdk and /home/ada/m.gguf:/Users/bob/x", "~/sdk and ~/m.gguf:~/x"),
        ("file:///home/ada/lib.so", "file://~/lib.so"),
        (r"C:\Users\Ada Lovelace\sdk, /mnt/c/Users/ada/m", r"~\sdk, ~/m"),
        (r'"C:\\Users\\ada\\sdk"', r'"~\\sdk"'),
        ("answering Plan the merger now", "answering [prompt] now"),
        ("-p 'it'\"'\"'s -n secret' -n 8", "-p [prompt] -n 8"),
        ("Killed ./main --system-prompt be very brief -t 4", "Killed ./main --system-prompt [prompt] -t 4"),
        ('[INFO ] prompt      : "Hi there"', "[INFO ] prompt      : [prompt]"),
        ("https_proxy=http://bob:pw@proxy:80/", "https_proxy=http://[secret]@proxy:80/"),
        ('ANDROID_SERIAL=ZY22 {"serial": "ZY22"}', 'ANDROID_SERIAL=[serial] {"serial": "[serial]"}'),
        ("adb -P 5038 -s ZY22 shell, --serial ZY22", "adb -P 5038 -s [serial] shell, --serial [serial]"),
        ("device 'ZY22' not found, serial ZY22ABCD", "device '[serial]' not found, serial [serial]"),
        ("testsig_0x1a2b3c4d.so testsig-1a2b3c4d.so", "testsig_[serial].so testsig-[serial].so"),
        ("-I/home/ada/inc /media/ada/disk /usr2/ada/sdk", "-I~/inc ~/disk ~/sdk"),
        (r"/mnt/big/home/ada/x \\wsl$\Ubuntu\home\ada\x", r"/mnt/big/home/[user]/x \\wsl$\Ubuntu\home\[user]\x"),
        ("[PROMPT]: Hi there", "[PROMPT]: [prompt]"),
        ("LLAMA_ARG_PROMPT=Hi there", "LLAMA_ARG_PROMPT=[prompt]"),
        ('{"role":"user","content":"Hi there"}', '{"role":"user","content":[prompt]'),
    ],
)
def test_private_text_is_left_out(text, shared):
    assert redact(text) == shared


@pytest.mark.parametrize(
    "text",
    [
        "/data/data/com.termux/files/home/llama.cpp",
        "/rootfs/lib and /vendor/root/x",
        "session 0 : error 0x80000406",
        "--top-p 0.9 --max-tokens 20",
        "n_tokens=5 eos_token_id=2 --keep 4",
        "The prompt does not fit",
        "error during serialize: the serial number is left out",
        "/storage/media/0 and /data/media/0/model.gguf",
    ],
)
def test_the_rest_stays(text):
    assert redact(text) == text


def test_a_windows_home_is_known_with_either_slash():
    assert Redactor([], [], PureWindowsPath(r"D:\people\ada"))(r"d:\people\ada\x D:/people/ada/y") == r"~\x ~/y"


def test_a_home_that_is_the_root_hides_nothing():
    assert Redactor([], [], PurePosixPath("/"))("a / b") == "a / b"


@pytest.mark.parametrize(
    "line",
    [
        "env DB_PWD=hunter2 ./main",
        "GH_PAT=hunter2",
        "AUTHORIZATION='Basic hunter2'",
        "anything=hunter2",
        "Authorization: Basic hunter2",
        "Authorization: hunter2",
        "./main --api-key hunter2 -t 4",
        "./main -x hunter2",
        "./main --anything=hunter2",
        """--chat-template-kwargs '{"k": "hunter2"}'""",
        'body: {"k": "a hunter2"}',
        r'body: "{\"k\": \"hunter2\"}"',
        "GET https://bucket.example/model.gguf?X-Amz-Signature=hunter2",
        "POST https://hooks.example/services/hunter2",
        "proxy http://bob:a@b/hunter2@proxy:80",
    ],
)
def test_a_quoted_value_is_hidden_whatever_its_name(line):
    shared = hide_settings(redact(line))
    assert "hunter2" not in shared and "[secret]" in shared


@pytest.mark.parametrize(
    "line",
    [
        "./main -t 4 -fa on --device HTP0,HTP1 --no-mmap -ngl 99 GGML_HEXAGON_NDEV=2",
        "LD_LIBRARY_PATH=/data/local/tmp/lib:/vendor/lib64",
        "open failed for file:///libQnnHtpV68Skel.so?qnn_skel_handle_invoke&_modver=1.0&_dom=cdsp, ret=0x80000406",
        'avc: denied { read } for name="fastrpc-cdsp" scontext=u:r:shell:s0 tclass=chr_file permissive=0',
    ],
)
def test_harmless_values_stay_in_the_evidence(line):
    assert hide_settings(redact(line)) == line


def test_a_setups_own_value_is_hidden_in_any_wording():
    assert Redactor([], [], PurePosixPath("/"), ["hunter2"])("bad key hunter2.") == "bad key [secret]."
