import pytest

from otel_finish_reason.cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in the temporary folder, and return its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)  # This process's signals are pytest's.

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        return stop.value.code, *capsys.readouterr()

    return run
