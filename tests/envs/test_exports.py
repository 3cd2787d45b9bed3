from sonder_envs.games.recordings import write_recording


def test_a_recording_keeps_the_file_that_was_there(tmp_path, caplog):
    (tmp_path / "play.csv").write_text("mine")
    for _ in range(2):
        write_recording(tmp_path / "play.csv", "assistive-1", [])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["play.csv", "play.earlier-1.csv"]
    assert (tmp_path / "play.earlier-1.csv").read_text() == "mine"
    assert "play.earlier-1.csv" in caplog.text
