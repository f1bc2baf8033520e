"""The helper that mount(8) runs, called as mount(8) calls it. packaging/check installs it."""

import os

import pytest
from mount_fixtures import detach, mount_table_line, require_fuse
from support import REPOSITORY, Etcdblob


@pytest.fixture
def helper(eb, tmp_path):
    require_fuse()
    text = (REPOSITORY / "packaging" / "mount.fuse.etcdblob.in").read_text()
    script = tmp_path / "helper"
    script.write_text(text.replace("@bindir@", os.path.dirname(eb.program)))
    script.chmod(0o755)
    (tmp_path / "my files").mkdir()
    yield Etcdblob(str(script), eb.env, tmp_path)
    detach(tmp_path / "my files")


def test_it_mounts_a_context_under_the_name_that_fstab_has(eb, etcd, helper):
    directory = eb.cwd / "my files"
    eb.put("f", b"content", "-n", "prod")
    eb.write_config(f"[work]\nendpoints = {etcd.endpoints}\n")
    options = "ro,use-context=work,_netdev,nofail"
    helper("etcdblob:prod", directory, "-fnv", "-o", options)
    assert not mount_table_line(directory)
    helper("etcdblob:prod", directory, "-n", "-o", options, "-t", "fuse.etcdblob")
    source, _, kind, flags, *_ = mount_table_line(directory)
    assert (source, kind, flags[:2]) == ("etcdblob:prod", "fuse.etcdblob", "ro")
    assert (directory / "f").read_bytes() == b"content"
    eb("umount", directory)


def test_it_fails_with_the_statuses_of_mount(helper):
    assert "use-context=NAME" in helper.fails(1, "etcdblob:prod", "my files", "-o", "rw")
    assert "no context 'nope'" in helper.fails(32, "etcdblob:prod", "my files", "-o", "use-context=nope")
    assert "usage" in helper("etcdblob:prod", status=1).stderr
    for source in ("none", "etcdblob", "etcdblob:"):
        assert "etcdblob:NAMESPACE" in helper(source, "my files", "-fo", "local", status=1).stderr
