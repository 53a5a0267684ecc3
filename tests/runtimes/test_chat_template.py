import pytest

from workbench.artifacts.source import HostFile
from workbench.errors import BadInput
from workbench.job import Job
from workbench.running.generate import generate
from workbench.runtimes import chat_template
from workbench.runtimes.chat_template import CHATML, ChatTemplate
from workbench.runtimes.events import Message
from workbench.simulator.builders import write_gguf

TURNS = [Message("system", "Be {{ brief }}."), Message("user", "Grüße\n")]


def test_what_users_write_stays_text():
    assert CHATML.apply(TURNS) == (
        "<|im_start|>system\nBe {{ brief }}.<|im_end|>\n<|im_start|>user\nGrüße\n<|im_end|>\n<|im_start|>assistant\n"
    )


@pytest.mark.parametrize(("adds_bos", "expected"), [(True, "|t2"), (False, "t1|t2")])
def test_the_first_token_is_written_only_if_the_tokenizer_does_not_add_it(tmp_path, adds_bos, expected):
    keys = {"bos_token_id": 1, "eos_token_id": 2, "add_bos_token": adds_bos}
    metadata = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    write_gguf(tmp_path / "m.gguf", metadata=metadata | {"tokenizer.chat_template": "{{ bos_token }}|{{ eos_token }}"})
    assert ChatTemplate.of_gguf(HostFile(tmp_path / "m.gguf")).apply(TURNS) == expected


@pytest.mark.parametrize(
    ("jinja", "reason"),
    [
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{% include 'pyproject.toml' %}", "no loader"),
        ("{{ raise_exception('No system role') }}", "No system role"),
        ("{% if %}", "Expected an expression"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "runs for more than"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{{ messages }}{% endfor %}{% endfor %}", "of memory"),
    ],
)
def test_a_template_cannot_reach_out_or_run_without_end(jinja, reason, monkeypatch):
    monkeypatch.setattr(chat_template, "MOST_CPU_SECONDS", 1 if "runs" in reason else 20)
    monkeypatch.setattr(chat_template, "MOST_MEMORY", 60_000_000)
    with pytest.raises(BadInput, match=reason):
        ChatTemplate(jinja).apply(TURNS)


def test_run_gives_powerserve_the_template_unless_the_prompt_is_raw(phone, setups, monkeypatch):
    sent, send = [], phone.send

    def note(path, chunks, **options):
        if "/prompts/" in path:
            sent.extend(chunks)
        return send(path, chunks, **options)

    monkeypatch.setattr(phone, "send", note)
    question = "What is the capital of France?"
    for raw in (False, True):
        outcome = generate(phone, setups["phone-powerserve"], question, Job(), raw=raw)
        assert outcome.text == "The capital of France is Paris."
    assert sent == [f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant".encode(), question.encode()]
