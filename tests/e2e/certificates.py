"""Certificates for the tests."""

import subprocess

from support import require_tool


def openssl_for(days):
    """The command, and its -days, for a certificate that ends then. OpenSSL 3.4 takes no negative."""
    if days > 0:
        return [require_tool("openssl")], days
    return [require_tool("faketime"), "-f", f"{days - 1}d", require_tool("openssl")], 1


def issue(folder, name, ca=None, host="IP:127.0.0.1", days=2):
    command, days = openssl_for(days)

    def openssl(line, **options):
        words = [*command, *line.split()]
        return subprocess.run(words, cwd=folder, capture_output=True, check=True, **options).stdout

    request = f"req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
    if not ca:
        openssl(f"{request} -subj /CN={name} -x509 -addext keyUsage=critical,keyCertSign,digitalSignature -out {name}.pem")
        return
    openssl(
        f"x509 -req -CA {ca}.pem -CAkey {ca}.key -days {days} -copy_extensions copy -out {name}.pem",
        input=openssl(f"{request} -subj /CN={name} -addext subjectAltName={host}"),
    )
