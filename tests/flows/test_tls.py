from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lupi_flows.cluster import ClusterSettings, Tls, connect, run_all
from lupi_flows.errors import LupiError


def self_signed(folder, name):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    certificate = x509.CertificateBuilder(
        subject, subject, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1)
    ).sign(key, hashes.SHA256())
    files, pem = (folder / f"{name}.crt", folder / f"{name}.key"), serialization.Encoding.PEM
    files[0].write_bytes(certificate.public_bytes(pem))
    files[1].write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return Tls(ca_file=files[0], cert=files[0], key=files[1])


def test_only_holders_of_the_certificate_can_use_the_cluster(tmp_path):
    ours, theirs = self_signed(tmp_path, "ours"), self_signed(tmp_path, "theirs")
    with connect(ClusterSettings(workers=1, tls=ours)) as owner:
        address = owner.scheduler.address
        assert all(each.startswith("tls://127.0.0.1:") for each in [address, *owner.nthreads()])
        with connect(ClusterSettings(scheduler=address, tls=ours)) as guest:
            assert dict(run_all(guest, pow, {"cube": (2, 3)})) == {"cube": 8}

        stranger = ClusterSettings(
            scheduler=address, tls=theirs.model_copy(update={"ca_file": ours.ca_file})
        )
        with pytest.raises(LupiError, match="cannot reach a Dask scheduler"), connect(stranger):
            pass
