import os
import re

from oddout.formats.job import Job
from oddout.harness.artifacts import Artifacts


def test_every_file_is_kept_under_a_name_that_github_uploads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    artifacts = Artifacts(Job("cpu", "cpu", [], out="results", artifacts=["plots"]))
    names = [f"a{character}b.png" for character in '":<>|*?\r\n\\']
    names += ["a%3Ab.png", "12:30/c.png", os.fsdecode(b"\xff.png"), ":" * 200, ":" * 201, "é.png"]
    for index, name in enumerate(names):
        path = tmp_path / "plots" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(index))

    assert list(artifacts.collect()) == []
    directory = tmp_path / "results/artifacts/plots"
    copies = {
        int(path.read_text()): str(path.relative_to(directory))
        for path in directory.rglob("*")
        if path.is_file()
    }
    assert sorted(copies) == list(range(len(names)))
    assert not re.search(r'[":<>|*?\r\n\\]', " ".join(copies.values()).encode().decode())
    assert [copies[names.index(name)] for name in ("a%3Ab.png", "12:30/c.png", "é.png")] == [
        "a%3Ab.png",
        "12%3A30/c.png",
        "é.png",
    ]
