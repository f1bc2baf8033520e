"""`etcdblob doctor`, against real etcds that each have a fault."""

import json
import subprocess
from datetime import datetime, timedelta, timezone

import pytest
from mount_fixtures import require_fuse
from support import MIB, free_port, random_bytes, require_tool, wait_until

pytestmark = pytest.mark.each_etcd


class Report:
    def __init__(self, runner, *words):
        self.whole = runner.json("doctor", "--no-mount", *words, status=None)
        findings = self.whole["findings"]
        assert self.whole["faults"] == sum(each["status"] == "fault" for each in findings)
        assert all(each["remedy"] for each in findings if each["status"] in ("warning", "fault"))

    def of(self, check, status):
        """The messages and remedies of these findings, as one text."""
        return "\n".join(
            f"{each['message']}; {each['remedy']}"
            for each in self.whole["findings"]
            if (each["check"], each["status"]) == (check, status)
        )

    @property
    def faulty(self):
        return [each["check"] for each in self.whole["findings"] if each["status"] == "fault"]


def test_a_sound_setup_passes_and_nothing_changes(offline, make_etcd):
    require_fuse()
    etcd = make_etcd()
    eb = offline.on(etcd)
    assert "does not exist yet" in Report(eb).of("namespace", "skipped")
    assert etcd.revision() == 1
    eb.put("f", b"content")
    eb.put("f", b"changed")
    before = etcd.revision_at_rest()
    report = eb.json("doctor")
    assert etcd.revision() == before
    checks = "fuse endpoint version rights limits namespace headroom compaction"
    assert [each["check"] for each in report["findings"]] == checks.split()
    assert report["faults"] == 0
    assert "quota of 2.0 GiB" in eb("doctor").text

    assert "--auto-compaction-retention" in Report(eb).of("compaction", "warning")
    etcd.ctl("compact", before - 1)
    assert f"revision {before - 1} of {before}" in Report(eb).of("compaction", "ok")


def test_a_host_without_fuse_is_told_what_to_do(eb):
    def without_device(*words):
        hide = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
        line = [*hide, 'mount -t tmpfs none /dev && exec "$@"', "sh", *words]
        return subprocess.run(line, env=eb.env, capture_output=True, text=True, timeout=120)

    if without_device("true").returncode != 0:
        pytest.skip("no mount namespace can be made")
    done = without_device(eb.program, "doctor")
    assert done.returncode == 1
    assert "-> run 'modprobe fuse'" in done.stdout
    assert without_device(eb.program, "doctor", "--no-mount").returncode == 0


def test_a_container_that_may_not_mount_is_told_what_to_do(eb):
    require_fuse()
    confine = ["unshare", "--map-root-user", require_tool("setpriv"), "--bounding-set=-sys_admin"]
    if subprocess.run([*confine, "true"], capture_output=True).returncode != 0:
        pytest.skip("no user namespace can be made")
    line = [*confine, eb.program, "doctor"]
    done = subprocess.run(line, env=eb.env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "-> give the container --cap-add SYS_ADMIN" in done.stdout


def test_each_endpoint_is_judged(eb, etcd, make_etcd):
    eb.put("f", b"so that it is not taken for a member that lost its data")
    dead = f"127.0.0.1:{free_port()}"
    report = Report(eb, "--endpoints", f"{dead},{etcd.endpoints}")
    assert report.faulty == ["endpoint"]
    assert dead in report.of("endpoint", "fault")
    assert etcd.endpoints in report.of("endpoint", "ok")
    assert report.of("rights", "ok")
    assert len(Report(eb, "--endpoints", dead).whole["findings"]) == 1
    eb("doctor", "--no-mount", "--endpoints", dead, status=1)
    eb.fails(2, "doctor", "--endpoints", "ftp://nowhere")

    other = make_etcd(flags=["--max-txn-ops=32"])
    mixed = Report(eb, "--endpoints", f"{etcd.endpoints},{other.endpoints}")
    assert "different clusters" in mixed.of("endpoint", "fault")
    assert "--max-txn-ops" in Report(eb.on(other)).of("limits", "fault")


def test_a_cluster_without_a_majority(offline, make_etcd):
    etcd = make_etcd(members=2, flags=["--heartbeat-interval=20", "--election-timeout=200"])
    etcd.kill(0)
    wait_until(lambda: "has no leader" in Report(offline.on(etcd)).of("endpoint", "fault"))


def test_a_missing_wrong_or_exposed_key(eb):
    eb("keygen", "right.key")
    eb("keygen", "wrong.key")
    assert "absent.key" in Report(eb, "--key-file=absent.key").of("namespace", "fault")
    assert Report(eb, "--key-file=right.key").faulty == []
    eb.put("f", b"secret", "--key-file=right.key")
    assert "--key-file" in Report(eb).of("namespace", "fault")
    assert Report(eb, "--key-file=wrong.key").faulty == ["namespace"]
    assert "with this key" in Report(eb, "--key-file=right.key").of("namespace", "ok")
    (eb.cwd / "right.key").chmod(0o644)
    assert "chmod 600" in Report(eb, "--key-file=right.key").of("namespace", "fault")


def test_headroom_shrinks_to_a_warning_then_a_fault_then_the_alarm(offline, make_etcd):
    etcd = make_etcd()
    eb = offline.on(etcd)
    for number in range(8):
        etcd.put(f"filler{number}", random_bytes(MIB))

    def restart_with(quota_for):
        etcd.stop()  # which writes out what is pending, so the sizes hold still
        etcd.start()
        (member,) = json.loads(etcd.ctl("endpoint", "status", "-w", "json"))
        quota = quota_for(member["Status"]["dbSize"], member["Status"]["dbSizeInUse"])
        etcd.flags = [f"--quota-backend-bytes={int(quota)}"]
        etcd.restart()

    assert "saves may add" in Report(eb).of("headroom", "ok")
    restart_with(lambda file, used: max(file / 0.8, used / 0.65))
    assert "--defrag" in Report(eb).of("headroom", "warning")
    restart_with(lambda file, used: file * 1.05)
    assert "saves are refused" in Report(eb).of("headroom", "fault")
    wait_until(lambda: not etcd.ctl("put", "more", input=random_bytes(MIB), check=False), "a refusal")
    wait_until(lambda: "the space alarm is up" in Report(eb).of("headroom", "fault"), "the alarm")
    report = Report(eb)
    assert report.faulty == ["headroom"]
    assert "gc --compact --defrag" in report.of("headroom", "fault")


def test_rights_are_tried_without_writing(offline, make_etcd):
    etcd = make_etcd(flags=["--bcrypt-cost=4"])
    for user, permission in (("root", None), ("writer", "readwrite"), ("reader", "read")):
        etcd.ctl("user", "add", f"{user}:secret")
        etcd.ctl("role", "add", user)
        etcd.ctl("user", "grant-role", user, user)
        if permission:
            etcd.ctl("role", "grant-permission", user, "--prefix", permission, f"{offline.prefix}/default/")
    etcd.ctl("auth", "enable")
    etcd.ctl_flags.append("--user=root:secret")
    eb = offline.on(etcd)

    assert Report(eb, "--user=writer:secret").faulty == []
    assert "may not write" in Report(eb, "--user=reader:secret").of("rights", "fault")
    assert Report(eb, "--user=reader:secret", "--read-only").faulty == []
    elsewhere = Report(eb, "--user=writer:secret", "-n", "other").of("rights", "fault")
    assert f"--prefix readwrite {offline.prefix}/other/" in elsewhere
    assert "--user" in Report(eb).of("rights", "fault") + Report(eb).of("endpoint", "fault")
    assert "wrong user name or password" in Report(eb, "--user=writer:no").of("endpoint", "fault")
    assert etcd.revision() == 1


def certify(folder, name, issuer, first_day, last_day):
    """NAME.pem and NAME.key, valid between two days that count from today."""

    def openssl(line, *words):
        command = [require_tool("openssl"), *line.split(), *words]
        subprocess.run(command, cwd=folder, capture_output=True, check=True)

    def date(days):
        return (datetime.now(timezone.utc) + timedelta(days)).strftime("%y%m%d%H%M%SZ")

    (folder / "index").write_text("")
    (folder / "ca.conf").write_text(
        "[ca]\ndefault_ca=own\n[own]\ndatabase=index\nserial=serial\nnew_certs_dir=.\npolicy=any\n"
        "default_md=sha256\ncopy_extensions=copy\n[any]\ncommonName=supplied\n"
    )
    extension = "basicConstraints=CA:TRUE" if name == issuer else "subjectAltName=IP:127.0.0.1"
    openssl(
        f"req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key "
        f"-subj /CN={name} -addext {extension} -out request"
    )
    openssl(
        f"ca -batch -notext -config ca.conf -rand_serial -in request -out {name}.pem "
        f"-keyfile {issuer}.key -startdate {date(first_day)} -enddate {date(last_day)}",
        *(["-selfsign"] if name == issuer else ["-cert", f"{issuer}.pem"]),
    )


def test_certificates(offline, make_etcd):
    folder = offline.cwd
    certify(folder, "ca", "ca", -400, 400)
    certify(folder, "other", "other", -400, 400)
    certify(folder, "server", "ca", -360, 5)
    certify(folder, "brief", "ca", -1, 5)
    certify(folder, "expired", "ca", -30, -1)
    files = {"cert-file": "server.pem", "key-file": "server.key", "trusted-ca-file": "ca.pem"}
    flags = [f"--{flag}={folder / name}" for flag, name in files.items()]
    etcd = make_etcd(tls=True, flags=["--client-cert-auth", *flags])
    eb = offline.on(etcd)

    def report(cert="brief", key="brief", ca="ca"):
        return Report(eb, f"--cacert={ca}.pem", f"--cert={cert}.pem", f"--key={key}.key")

    sound = report()
    assert sound.faulty == []
    assert f"{etcd.endpoints} expires soon" in sound.of("certificates", "warning")
    assert "brief.pem is valid until" in sound.of("certificates", "ok")
    assert "server.pem expires soon" in report("server", "server").of("certificates", "warning")
    assert "expired on" in report("expired", "expired").of("certificates", "fault")
    assert "does not match" in report(key="server").of("certificates", "fault")
    assert "absent.pem" in report(ca="absent").of("certificates", "fault")
    assert "not trusted" in report(ca="other").of("endpoint", "fault")
    assert "give --cert and --key" in Report(eb, "--cacert=ca.pem").of("endpoint", "fault")
