"""No name, message or file holds the secret of a URL."""

import pytest

from lupi_catalogs.urls import redact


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
