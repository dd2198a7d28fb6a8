import pytest

from agmarl.errors import InputError
from agmarl.inputs.reader import read_snapshot
from tests.inputs.objects import as_bytes


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Saves text, bytes or an object as file1, file2 and so on: the names say nothing of the kind."""
    monkeypatch.chdir(tmp_path)

    def write(*contents):
        names = [f"file{number}" for number in range(1, len(contents) + 1)]
        for name, content in zip(names, contents, strict=True):
            (tmp_path / name).write_bytes(as_bytes(content))
        return names

    return write


@pytest.fixture
def read(write):
    return lambda *contents: read_snapshot(write(*contents))


@pytest.fixture
def refusal(read):
    """The message with which these files are refused."""

    def refusal(*contents):
        with pytest.raises(InputError) as caught:
            read(*contents)
        return str(caught.value)

    return refusal
