"""No name, message or file holds the secret of a URL."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pyarrow as pa
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from lupi_catalogs import (
    ArchiveUnavailable,
    CatalogError,
    CatalogSettings,
    QuerySettings,
    open_table,
    query_catalog,
)
from lupi_catalogs.urls import redact
from tests.catalogs.tap_service import TapService


@pytest.mark.parametrize(
    "text, shown",
    [
        ("https://host/t.parquet?token=SECRET&x=1", "https://host/t.parquet"),
        ("https://host/t?mail=a@SECRET#SECRET", "https://host/t"),
        ("http://a/t?q=a b&t=SECRET and http://b/t?x&t=SECRET", "http://a/t and http://b/t"),
        ("https://host:81?mail=a@SECRET", "https://host:81"),
        ("https://SECRET@host/t", "https://host/t"),
        ("ftp://me:SE/C@R#ET@host:21/t", "ftp://host:21/t"),
        ("https://me:SE?CRET@host/t", "https://host/t"),
        ("https://me@example.org:SECRET@host/t", "https://host/t"),
        ("/home/https:/me:SECRET@host/t?SECRET", "/home/https:/host/t"),
        ("zip://a?SECRET::s3://key:SECRET@b/a.zip", "zip://a::s3://b/a.zip"),
        (
            "403, url='http://[::1]:8/t?a=SECRET.SECRET', again",
            "403, url='http://[::1]:8/t', again",
        ),
        ("http://host:81/me@2x/t", "http://host:81/me@2x/t"),
        ("what? me@home/a#1.csv", "what? me@home/a#1.csv"),
    ],
)
def test_a_url_is_shown_without_its_secrets(text, shown):
    assert redact(text) == shown


def test_skyservers_password_is_in_no_file_log_or_message(sandbox, run, caplog, tmp_path):
    where = ["--skyserver", sandbox.url.replace("//", "//me:SECRET@"), "--min-interval", 0]
    build = ["catalog", "build", "--out", "a", *where, "--set", "retry_wait=0"]
    sandbox.inject("503", after=2)
    with caplog.at_level("DEBUG"):
        done = [run(*build), run("catalog", "rebuild", "a", "--out", "b", *where)]
        sandbox.inject("503", times=99)
        done += [run(*build, check=False), run("doctor", *where, check=False)]
        done.append(run(*build, "--set", f"skyserver={where[1]}?x", check=False))
    assert [each.returncode for each in done] == [0, 0, 1, 1, 1]
    written = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert "SECRET" not in str([caplog.text, [(d.stdout, d.stderr) for d in done], written])


@pytest.fixture
def untrusted(tmp_path):
    """A service behind a certificate that it signed itself, and the file of that certificate."""
    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=sandbox"), datetime.now(UTC)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = x509.CertificateBuilder(
        name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
    ).add_extension(hosts, critical=False)
    (file := tmp_path / "own.pem").write_bytes(
        certificate.sign(key, SHA256()).public_bytes(Encoding.PEM)
        + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    service = TapService({"sky.main": pa.table({"id": [1, 2]})})
    service.socket = context.wrap_socket(service.socket, server_side=True)
    with service:
        yield service.url.replace("http:", "https:"), file


def test_an_untrusted_certificate_is_named_with_a_remedy_that_works(
    untrusted, monkeypatch, caplog, tmp_path
):
    url, certificate = untrusted
    query = QuerySettings(service=url, table="sky.main", id="id", retry_wait=0)
    for settings in (query, CatalogSettings(skyserver=url, retry_wait=0, min_interval=0)):
        with pytest.raises(CatalogError, match=r"certificate.*REQUESTS_CA_BUNDLE") as failure:
            settings.build(tmp_path / "a", lambda *_: None)
        assert not isinstance(failure.value, ArchiveUnavailable)
    with pytest.raises(CatalogError, match=r"certificate.*REQUESTS_CA_BUNDLE"):
        open_table(f"{url}/table.parquet")
    assert "trying again" not in caplog.text
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
    assert query_catalog(query, tmp_path / "a").rows == 2
