import re
from dataclasses import replace
from datetime import UTC, datetime
from html.parser import HTMLParser
from pathlib import Path

import msgspec
import pytest
from markdown_it import MarkdownIt

from workbench.bench import history
from workbench.bench.records import Run
from workbench.findings import Finding, Severity
from workbench.inventory.facts import Fact, Facts
from workbench.inventory.survey import Inventory
from workbench.job import Job
from workbench.report.charts import charts, headline, own_runs
from workbench.report.contents import Examined, Report, StagedFile
from workbench.report.document import make_report, render, write_report
from workbench.report.privacy import Redactor
from workbench.running.stage import stage
from workbench.simulator.hub import SimulatedHub
from workbench.simulator.kit import practice_setups

HOSTILE = '<script>alert(1)</script> <img src=x> **b** [l](http://x) | `a` ``` \x1b[31m"\n# h'
FACTS = Facts(model=Fact("Phone", "test"), soc=Fact("SM8650", "test"))


def run(speed, **fields):
    usual = {"kind": "run", "device": "Phone", "soc": "SM8650", "runtime": "llama.cpp", "model": "m", "backend": "npu"}
    return Run(time=datetime.now(UTC), decode_tps=speed, **usual | fields)


def keep(*runs):
    history.path().parent.mkdir(parents=True, exist_ok=True)
    history.path().write_bytes(b"\n".join(map(msgspec.json.encode, runs)))


def report_with(text):
    facts = Facts(model=Fact(text, text), soc=Fact("SM8650", text))
    lines = {"evidence": (text,), "consequences": (text,), "analysis": (text,)}
    finding = Finding("dsp-crash", Severity.ERROR, text, fix=text, command=text, check=text, **lines)
    return Report(
        inventory=Inventory(text, False, facts),
        examined=[Examined(text, [finding])],
        staged={text: [StagedFile(text, 1, "")]},
        headline=headline([run(10, model=text, build=text, options=text)]),
        charts=charts([run(10, device=text, model=text, build=text)]),
    )


def elements(page):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, *sorted(name for name, _ in attributes)))
    parser.feed(page)
    return [element for element in found if element not in (("br",), ("code",))]


@pytest.mark.parametrize("kind", ["html", "md"])
def test_foreign_text_adds_no_markup(kind):
    as_page = MarkdownIt().enable("table").render if kind == "md" else str
    hostile, tame = (render(report_with(text), kind, None) for text in (HOSTILE, "tame"))
    assert elements(as_page(hostile)) == elements(as_page(tame))
    assert "alert(1)" in hostile
    assert "\x1b" not in hostile


def test_commands_in_advice_are_set_as_code():
    report = report_with("Run `a <b>` now")
    assert "Run <code>a &lt;b&gt;</code> now" in render(report, "html", None)
    assert "- Fix: Run `a <b>` now" in render(report, "md", None)


@pytest.mark.parametrize("kind", ["html", "md"])
def test_a_garbled_answer_is_not_quoted_even_in_its_headline(kind, tmp_path):
    (tmp_path / "run.txt").write_text("merger " * 30)
    shared, private = (make_report(kind, None, Job(), logs=[tmp_path / "run.txt"], private=it) for it in (False, True))
    assert "garbled-output" in shared
    assert "merger" not in shared
    assert "merger" in private


def test_the_page_fetches_nothing():
    page = render(report_with("tame"), "html", None)
    assert not re.search(r"<(script|link|img|iframe)|\b(src|href)=|url\(|@import", page)


@pytest.mark.parametrize("kind", ["html", "md"])
def test_redaction_reaches_every_part(kind):
    redactor = Redactor(["R5CW_21ABC"], [], Path("/srv/ada_l"))
    text = render(report_with("R5CW_21ABC /srv/ada_l/models"), kind, redactor)
    assert "21ABC" not in text
    assert "ada" not in text.replace("adable", "")
    assert "/models" in text


def test_a_garbled_answer_is_left_out_since_it_may_echo_the_prompt():
    report = Report(examined=[Examined("log", [Finding("garbled-output", Severity.WARNING, "t", ("my plan GGG",))])])
    assert "my plan" not in render(report, "md", Redactor([], [], Path.home()))
    assert "my plan" in render(report, "md", None)


def test_bars_are_this_devices_medians_on_one_scale():
    runs = [run(10), run(20), run(90), run(5, backend="cpu"), run(70, warnings=("garbled-output",))]
    (chart,) = charts(own_runs([*runs, run(99, soc="SM8750"), run(99, device="Tablet")], FACTS))
    (bars,) = chart.groups.values()
    assert [(bar.speed, bar.runs, bar.colour) for bar in bars] == [(70, 1, "faulty"), (20, 3, "npu"), (5, 1, "cpu")]
    page = render(Report(charts=[chart]), "html", None)
    assert re.findall(r'<rect class="\w+" width="([\d.]+)%"', page) == ["100.0", "28.6", "7.1"]


@pytest.mark.parametrize("kind", ["html", "md"])
def test_a_simulated_device_is_labelled_and_has_no_speeds(kind):
    keep(run(123.4, device="Simulated SA8295P", soc="SA8295P"))
    text = make_report(kind, SimulatedHub(paced=False).open("simulated-sa8295"), Job())
    assert "Simulated SA8295P" in text
    assert "Nothing here was measured on hardware" in text
    assert "123.4" not in text


@pytest.mark.parametrize("kind", ["html", "md"])
def test_a_report_leads_with_its_setups_results_and_leaves_out_other_setups(kind):
    device, setup = SimulatedHub(paced=False).open("simulated-phone"), practice_setups()["phone"]
    device.simulated = False
    for each in (setup, replace(setup, name="unreleased")):
        stage(device, each, Job())
    here = {"device": "Simulated phone", "soc": "SM8750", "model": setup.model_name, "setup": "phone"}
    keep(
        run(31.5, kind="bench", **here),
        run(12.5, prompt_tokens=9, **here),
        run(77.7, **here | {"setup": "unreleased"}),
        run(88.8, **here | {"model": "unreleased"}),
    )
    text = make_report(kind, device, Job(), setup=setup)
    assert text.index("31.5 tokens/s") < text.index("Findings") < text.index("12.5") < text.index("Staged on")
    assert not re.search(r"unreleased|77\.7|88\.8", text)


def test_the_app_adds_what_it_has_seen(tmp_path):
    seen = Finding("dsp-ssr", Severity.ERROR, "The DSP restarted")
    write_report(tmp_path / "r.md", SimulatedHub(paced=False).open("simulated-phone"), Job(), last_run=[seen])
    assert "The DSP restarted" in (tmp_path / "r.md").read_text("utf-8")
