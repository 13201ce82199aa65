from hashlens.cli import terminal


def test_progress_is_logged_with_rate_and_remaining_time(monkeypatch, capsys):
    monkeypatch.setattr(terminal, "LOG_INTERVAL_SECONDS", 0)
    monkeypatch.setattr("rich.console.monotonic", lambda: now)
    with terminal.show_progress() as progress:
        for now in range(3):
            progress("Embedding", 10 * now, 1000)
    assert capsys.readouterr().err.splitlines()[-1] == "Embedding: 20/1000, 10.0/s, 0:01:38 left"
