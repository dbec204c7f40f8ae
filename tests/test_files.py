import pytest

from pbayes._files import atomic_write


def test_an_interrupted_write_leaves_the_old_file_and_no_draft(tmp_path):
    def interrupted():
        with atomic_write(tmp_path / "kept") as stream:
            stream.write("new")
            raise KeyboardInterrupt

    (tmp_path / "kept").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"kept": "old"}


def test_a_link_and_the_permissions_survive(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    with atomic_write(link) as stream:
        stream.write("new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )
