from workbench import storage
from workbench.artifacts.cache import remembered
from workbench.artifacts.models import open_model
from workbench.artifacts.source import HostFile
from workbench.simulator.builders import write_gguf


def test_an_answer_lasts_until_a_file_changes_or_the_record_is_damaged(tmp_path):
    def ask(answer, question="how many"):
        return remembered(question, [HostFile(tmp_path / name) for name in "ab"], int, lambda: answer)

    for name in "ab":
        (tmp_path / name).write_bytes(b"old")
    assert [ask(1), ask(2), ask(3, "how few")] == [1, 1, 3]

    (tmp_path / "b").write_bytes(b"newer")
    assert [ask(4), ask(5)] == [4, 4]

    records = list((storage.cache_folder() / "answers").iterdir())
    for record in records:
        record.write_bytes(record.read_bytes()[:-1])
    assert (len(records), ask(6)) == (2, 6)


def test_a_remembered_model_is_the_same_and_a_cut_is_noticed(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", width=1024)
    first = open_model(path)
    assert any((storage.cache_folder() / "answers").iterdir())
    assert open_model(path) == first

    with path.open("r+b") as file:
        file.truncate(1 << 20)
    assert open_model(path).kind == "cut-off"
