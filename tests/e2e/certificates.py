"""Certificates for the tests."""

import subprocess

from support import require_tool


def issue(folder, name, ca=None, host="IP:127.0.0.1", days=2):
    def openssl(line, **options):
        words = [require_tool("openssl"), *line.split()]
        return subprocess.run(words, cwd=folder, capture_output=True, check=True, **options).stdout

    request = f"req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
    if not ca:
        openssl(f"{request} -subj /CN={name} -x509 -out {name}.pem")
        return
    openssl(
        f"x509 -req -CA {ca}.pem -CAkey {ca}.key -days {days} -copy_extensions copy -out {name}.pem",
        input=openssl(f"{request} -subj /CN={name} -addext subjectAltName={host}"),
    )
