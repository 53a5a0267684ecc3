from hypothesis import given
from hypothesis import strategies as st

from tests.rig.profiles import ROOT
from workbench.staging import manifest
from workbench.staging.manifest import Manifest, Record

VERSION_1 = b'{"version":1,"files":{"setups/a/lib/x.so":{"sha256":"ab12","stamp":"7:9:1.5","origin":"cd34"}}}'


def test_version_1_is_read_and_written_as_released():
    records = {f"{ROOT}/setups/a/lib/x.so": Record("ab12", "7:9:1.5", "cd34")}
    assert manifest.parse(VERSION_1, ROOT).files == records
    assert manifest.dump(ROOT, records, {}) == VERSION_1


@given(st.dictionaries(st.text().map(f"{ROOT}/".__add__), st.builds(Record, st.text(), st.text(), st.text())))
def test_any_name_survives(records):
    assert manifest.parse(manifest.dump(ROOT, records, names := dict.fromkeys(records, "模型")), ROOT) == Manifest(
        1, records, names
    )


@given(st.integers(0, len(VERSION_1) - 1), st.binary(max_size=20))
def test_a_damaged_manifest_is_an_empty_one(length, junk):
    assert manifest.parse(VERSION_1[:length] + b"\xff" + junk, ROOT).files == {}
