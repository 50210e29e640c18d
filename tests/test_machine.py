import pytest

from fastdyna import machine
from fastdyna.errors import InputError


@pytest.mark.parametrize(
    ("line", "job", "step"),
    [
        ("0::/job/step", "job/memory.max", "job/step/memory.max"),
        ("4:memory:/job/step", "memory/job/memory.limit_in_bytes", "memory/job/step/other"),
    ],
)
def test_a_jobs_memory_limit_counts(tmp_path, monkeypatch, line, job, step):
    (tmp_path / step).parent.mkdir(parents=True)
    for name, text in {"own": line, job: "12345\n", step: "max\n"}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "GROUPS", tmp_path)
    assert machine.memory_bytes() == 12345


@pytest.mark.parametrize("text", ["soon", "-1", "nan", "inf"])
def test_a_bad_setting_is_named(monkeypatch, text):
    monkeypatch.setenv("FASTDYNA_X", text)
    with pytest.raises(InputError, match="FASTDYNA_X must be a number"):
        machine.setting("FASTDYNA_X", 1)


def test_a_package_that_is_not_installed_has_an_unknown_version():
    assert machine.version_of("no-such-package") == "unknown"
