from dataclasses import replace
from pathlib import Path

from workbench.session import Session
from workbench.setups.setup import Backend, Setup


def test_an_unnamed_setup_never_replaces_a_saved_one(own_home):
    session, setup = Session(), Setup(runtime=own_home / "pkg", model=own_home / "My Model.gguf")
    first, second = session.setups.save(setup), session.setups.save(replace(setup, threads=2))
    assert session.setups.all() == {"My-Model": first, "My-Model-2": second}


def test_practice_setups_stay_out_of_the_project(own_home):
    session = Session(simulate=True)
    session.setups.save(replace(session.setup("phone"), name="mine"))
    assert "mine" in Session(simulate=True).setups.all()
    assert Session().setups.all() == {}


def test_tuning_never_saves_one_off_changes_over_a_setup():
    session = Session()
    session.setups.save(Setup(name="demo", runtime=Path.cwd(), model=Path.cwd() / "a.gguf"))
    saved = session.setup("demo")
    assert session.setups.named_for_tuning(replace(saved, threads=2, backend=Backend.CPU)).name == "demo"
    assert session.setups.named_for_tuning(replace(saved, context=128)).name == "demo-2"
